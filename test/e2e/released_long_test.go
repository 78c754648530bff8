//go:build linux && e2e && long

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"sigs.k8s.io/yaml"
)

// releasedCommit is the last release, which made clusters of Kubernetes 1.34.3 with none of the security and reliability features.
const releasedCommit = "6748640c42c3bf14abaa1aa3a100df39aa6da351"

// releasedBinary builds the last release from the repository's history, unless KCL_TEST_RELEASED_BINARY names a build of it.
func releasedBinary(t *testing.T) string {
	t.Helper()
	if binary := os.Getenv("KCL_TEST_RELEASED_BINARY"); binary != "" {
		return binary
	}
	dir := t.TempDir()
	for _, args := range [][]string{
		{"git", "-C", "../..", "archive", "--output", filepath.Join(dir, "source.tar"), releasedCommit},
		{"tar", "-C", dir, "-xf", filepath.Join(dir, "source.tar")},
		{"go", "-C", dir, "build", "-trimpath", "-o", "kcl", "./cmd/kcl"},
	} {
		if out, err := exec.CommandContext(t.Context(), args[0], args[1:]...).CombinedOutput(); err != nil {
			t.Fatalf("%q: %v\n%s\nThis needs the commit in the clone and its modules in Go's cache, or a build of it in KCL_TEST_RELEASED_BINARY.", args, err, out)
		}
	}
	return filepath.Join(dir, "kcl")
}

// releasedKcl runs the last release on the lab's state, with site defaults that it can read.
func (l *lab) releasedKcl(t *testing.T, binary string, args ...string) result {
	t.Helper()
	var file map[string]any
	if err := yaml.Unmarshal(must(os.ReadFile(l.path("sandbox/kcl-run/clouds.yaml"))), &file); err != nil {
		t.Fatal(err)
	}
	for name := range section(file, "clouds") {
		site := section(section(section(file, "clouds"), name), "kcl")
		for parent, keys := range map[string][]string{"components": {"crictl", "kubeRouter", "metricsServer"}, "addons": {"networkPolicy", "metricsServer"}} {
			for _, key := range keys {
				delete(section(site, parent), key)
			}
		}
		for _, key := range []string{"version", "security", "reliability"} {
			delete(site, key)
		}
	}
	clouds := l.write(t, "released-clouds.yaml", string(must(yaml.Marshal(file))))
	old := &lab{dir: l.dir, env: append(slices.Clone(l.env), "OS_CLIENT_CONFIG_FILE="+clouds)}
	return old.run(t, "", binary, args...)
}

// section returns the mapping under a key, or nil.
func section(mapping map[string]any, key string) map[string]any {
	inner, _ := mapping[key].(map[string]any)
	return inner
}
