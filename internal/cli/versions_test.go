package cli

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

// on runs a command on a date, with a file on standard input.
func (w *world) on(date, file, command string) result {
	now := func() time.Time { return sure(time.Parse(time.DateOnly, date)) }
	return runWith(Process{Args: strings.Fields(command), Stdin: strings.NewReader(file), Now: now}, w.env)
}

func TestVersionsListsReleasesAndWhatAClusterCanMoveTo(t *testing.T) {
	const today = "2026-12-31"
	w := newWorld(t, api.Options{})
	words := func(r result) result {
		r.stdout = strings.Join(strings.Fields(r.stdout), " ")
		return r
	}
	words(w.on(today, "", "versions")).is(t, 0, "2026-10-27 end-of-life 1.35 1.35.12 2027-02-28 supported", "1.37.3 2027-10-28 supported, default").lacks(t, "Cluster")
	w.on(today, "", "versions -o json").is(t, 0, `{"release":"1.36","newestPatch":"1.36.8","endOfLife":"2027-06-28","supported":true}`).lacks(t, `"cluster"`)
	w.on(today, "", "versions demo").is(t, 2)

	w.create(minimal+"version: 1.35.2\n").is(t, 0)
	words(w.on(today, "", "versions")).is(t, 0, "Cluster demo has Kubernetes 1.35.2", "THROUGH 1.35.12 - 1.36.8 - 1.37.3 1.36.8")
	w.on(today, "", "versions -o json").is(t, 0, `{"version":"1.37.3","through":["1.36.8"]}`)

	w.editRecord(func(c *state.Cluster) { c.Spec.Components.Containerd.Version = "1.7.28" })
	w.on(today, "", "versions").is(t, 0, "The upgrade to 1.36.8 needs a change first").lacks(t, "The upgrade to 1.35.12")

	w.create(strings.Replace(minimal, "demo", "second", 1)).is(t, 0)
	w.on(today, "", "versions").is(t, 0, "1.37.3", "No cluster is selected")
	w.on(today, "", "versions second").is(t, 0, "knows no newer version")
}

func TestEndOfLifeIsToldAndChangesNoExitCode(t *testing.T) {
	const (
		file, notice  = minimal + "version: 1.35\n", "Kubernetes 1.35 has been end-of-life since 2027-02-28"
		before, after = "2027-02-28", "2027-03-01"
	)
	w := newWorld(t, api.Options{})
	w.on(before, file, "create -f - --dry-run").is(t, 0, "1.35.12").lacks(t, "end-of-life")
	w.on(after, file, "create -f - --dry-run").is(t, 0, notice, "write `version: 1.37`")
	w.on("2030-01-01", file, "create -f - --dry-run").is(t, 0, notice, "get a newer kcl")
	w.on("2030-01-01", minimal+"engine: swarm\n", "create -f - --dry-run").is(t, 0).lacks(t, "end-of-life")
	w.on("2030-01-01", minimal+"version: 1.40\n", "create -f - --dry-run").is(t, 0, "1.40.0", "newer than 1.37").lacks(t, "end-of-life")

	w.create(file, "--until", "network").is(t, 0)
	for _, command := range []string{"status", "doctor"} {
		supported := w.on(before, "", command)
		supported.lacks(t, "end-of-life")
		w.on(after, "", command).is(t, supported.exit, notice, "kcl upgrade --version 1.37")
	}
}

func TestMirrorAsksKubeadmForTheImagesOfAnUnknownRelease(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the test's kubeadm is a shell script")
	}
	dir := t.TempDir()
	kubeadm := filepath.Join(dir, "kubeadm")
	const script = "#!/bin/sh\ncase $1 in version) echo v1.40.1;; *) printf 'registry.k8s.io/coredns/coredns:v1.20.0\\nregistry.k8s.io/pause:4.0\\n';; esac\n"
	if err := os.WriteFile(kubeadm, []byte(script), 0o700); err != nil {
		t.Fatal(err)
	}
	list := func(lines string) result {
		process := Process{Args: []string{"mirror", "list", "-f", "-", "--kubeadm", kubeadm}, Stdin: strings.NewReader(minimal + lines)}
		return runWith(process, map[string]string{"KCL_HOME": dir, "OS_CLIENT_CONFIG_FILE": filepath.Join(dir, "none")})
	}
	list("version: 1.40.1").is(t, 0, "coredns/coredns:v1.20.0", "pause:4.0", "kube-apiserver:v1.40.1").lacks(t, "incomplete")
	list("version: 1.41").is(t, 0, "The list is incomplete", "is version v1.40.1", "kube-apiserver:v1.41.0").lacks(t, "coredns:", "pause:")
	list("version: 1.41\ncomponents: {coredns: {version: 1.21.0}, pause: {version: 4.1}}").is(t, 0, "coredns:v1.21.0", "pause:4.1").lacks(t, "incomplete")
}
