package main

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// layers lists the packages from the bottom up, as docs/contributing/architecture.md does.
// A package imports only those that come before it.
func layers() []string {
	return strings.Fields(`
		failure backoff history textfile pki bootstrap redact homedir cloudconf releases parallel
		openssh engine health yamlfile download executable vault distro sandbox
		spec diskimage mirror etcd
		state cloud install netcfg
		node provision addons doctor kubeconfig snapshot kube swarm
		plan encryption inventory rollout nodeconfig
		keygen infra orchestrator connect
		session secrets statesync existing observe tails snapshots status
		operation removal monitor preflight converge maintenance reconcile
		ops agent report tui cli kcl`)
}

// area names the top package that a path of this module belongs to.
func area(path string) (name string, ours bool) {
	rest, ours := strings.CutPrefix(path, "example.com/kcl/")
	if ours {
		name = strings.Split(rest, "/")[1]
	}
	return name, ours
}

func TestImportsRunDownward(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		from, ours := area(paths[0])
		if !ours {
			continue
		}
		if !slices.Contains(layers(), from) {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, path := range paths[1:] {
			if !mayImport(from, path) {
				t.Errorf("%s must not import %s", paths[0], path)
			}
		}
	}
}

// Each of these packages adds megabytes to the binary, and its initialization slows down every command.
func TestHeavyPackagesStayOutOfTheBinary(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	heavy := regexp.MustCompile(`^(k8s\.io/client-go/(kubernetes|applyconfigurations|informers|listers|discovery|restmapper|gentype|testing|tools/leaderelection)|` +
		`k8s\.io/kube-openapi/pkg/validation|github\.com/google/gnostic-models)(/|$)`)
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		if i := slices.IndexFunc(paths, heavy.MatchString); i > 0 {
			t.Errorf("%s must not import %s; add what is needed to internal/kube/kubeapi instead", paths[0], paths[i])
		}
	}
}

func mayImport(from, path string) bool {
	switch to, ours := area(path); {
	case strings.Contains(path, "gophercloud"):
		return from == "cloud" || from == "provision"
	case strings.Contains(path, "charm"):
		return from == "tui"
	case !ours:
		return true
	case to == from:
		// Each command is a leaf.
		return from != "ops"
	case to == "sandbox":
		return from == "cli"
	default:
		return to != "testkit" && slices.Index(layers(), to) < slices.Index(layers(), from)
	}
}
