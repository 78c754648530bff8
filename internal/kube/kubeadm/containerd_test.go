//go:build unix

package kubeadm

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

func TestOnlyAnUnknownReleaseAsksKubeadmForThePauseImage(t *testing.T) {
	const own = `containerd: {plugins: {io.containerd.cri.v1.images: {pinned_images: {sandbox: "own.test/pause:1"}}}}`
	for lines, want := range map[string]struct {
		image   string
		imports []any
	}{
		"version: 1.36": {image: "registry.k8s.io/pause:3.10.2"},
		"version: 1.99": {imports: []any{"/run/kcl-pause/*.toml"}},
		"version: 1.99\ncontainerd: {imports: [/etc/own.toml]}": {imports: []any{"/etc/own.toml", "/run/kcl-pause/*.toml"}},
		"version: 1.99\ncomponents: {pause: {version: 4.1}}":    {image: "registry.k8s.io/pause:4.1"},
		"version: 1.99\n" + own:                                 {image: "own.test/pause:1"},
	} {
		config, err := containerd(clusterOfRelease(t, lines), nil)
		if err != nil {
			t.Fatal(err)
		}
		var settings object
		asks := false
		for _, f := range config.Files {
			if f.Path == RuntimeConfigFile {
				err = toml.Unmarshal([]byte(f.Content), &settings)
			}
			asks = asks || strings.Contains(f.Content, "ExecStartPre=/opt/kcl/bin/kcl-pause-image")
		}
		if err != nil || pinnedSandbox(settings) != want.image || !slices.Equal(setting[[]any](settings, "imports"), want.imports) || asks != (want.image == "") {
			t.Errorf("%q: asks %t, settings %v, error %v", lines, asks, settings, err)
		}
	}
}

func pinnedSandbox(settings object) string {
	return setting[string](settings, "plugins", "io.containerd.cri.v1.images", "pinned_images", "sandbox")
}

func TestPauseScriptWritesTheImageThatKubeadmNames(t *testing.T) {
	dir := t.TempDir()
	run := func(list string) (string, error) {
		kubeadm := filepath.Join(dir, "kubeadm")
		script := "#!/bin/sh\ncase $* in 'version -o short') echo v1.99.0;; 'config images list --kubernetes-version v1.99.0') printf '" + list + "';; esac\n"
		if err := os.WriteFile(kubeadm, []byte(script), 0o700); err != nil {
			t.Fatal(err)
		}
		out, err := exec.CommandContext(t.Context(), "sh", "-c", pauseImageScript, "sh", kubeadm, filepath.Join(dir, "imports")).CombinedOutput()
		return string(out), err
	}
	if out, err := run(`registry.k8s.io/etcd:3.9.0-0\n`); err == nil || !strings.Contains(out, "components.pause.version") {
		t.Errorf("with no pause image: %q, %v", out, err)
	}
	if out, err := run(`registry.k8s.io/pause:4.0\nregistry.k8s.io/etcd:3.9.0-0\n`); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	var settings object
	text, err := os.ReadFile(filepath.Join(dir, "imports", "pause.toml"))
	if err != nil || toml.Unmarshal(text, &settings) != nil || pinnedSandbox(settings) != "registry.k8s.io/pause:4.0" {
		t.Errorf("%s, %v", text, err)
	}
}
