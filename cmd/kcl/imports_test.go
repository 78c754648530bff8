package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// floors lists the packages from the ground up, as docs/architecture.md does.
// A package imports only from lower floors.
func floors() [][]string {
	return [][]string{
		{"failure", "backoff", "pki", "bootstrap", "redact", "homedir", "cloudconf", "releases"},
		{"engine", "health", "yamlfile", "download", "vault", "sandbox"},
		{"spec", "distro", "diskimage", "mirror"},
		{"state", "cloud", "install", "netcfg", "etcd"},
		{"node", "provision", "addons", "kubeconfig"},
		{"kube", "swarm", "doctor", "snapshot"},
		{"lifecycle"},
		{"report"},
		{"tui"},
		{"cli"},
		{"kcl"},
	}
}

// area names the top package that a path of this module belongs to.
func area(path string) (name string, ours bool) {
	rest, ours := strings.CutPrefix(path, "example.com/kcl/")
	if ours {
		name = strings.Split(rest, "/")[1]
	}
	return name, ours
}

func floorOf(name string) int {
	return slices.IndexFunc(floors(), func(floor []string) bool { return slices.Contains(floor, name) })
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
		if floorOf(from) < 0 {
			t.Errorf("%s has no floor", paths[0])
		}
		for _, path := range paths[1:] {
			if !mayImport(from, path) {
				t.Errorf("%s must not import %s", paths[0], path)
			}
		}
	}
}

func mayImport(from, path string) bool {
	switch to, ours := area(path); {
	case strings.Contains(path, "gophercloud"):
		return from == "cloud" || from == "provision"
	case strings.Contains(path, "charm"):
		return from == "tui"
	case !ours, to == from:
		return true
	case to == "sandbox":
		return from == "cli"
	default:
		return floorOf(to) < floorOf(from)
	}
}
