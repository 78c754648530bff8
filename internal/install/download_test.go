//go:build linux

package install

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/spec"
)

const binary = "#!/bin/sh\necho runc version 1.4.3\n"

// mirrored returns runc as a mirror with these files would serve it.
func mirrored(t *testing.T, files map[string]string) Component {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, ok := files[path.Base(r.URL.Path)]
		if !ok {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, content)
	}))
	t.Cleanup(server.Close)
	cluster := spec.Defaults()
	cluster.Mirrors.Files = server.URL
	c := Catalog{Cluster: cluster, Arch: "amd64"}.Runc()
	c.Dest, c.Search = t.TempDir(), nil
	return c
}

// download runs the node's script, and returns its output and what it installed.
func download(t *testing.T, c Component) (output, installed string, err error) {
	t.Helper()
	cmd := exec.Command("sh", "-c", downloadScript, "kcl-download", c.Name)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "STATE_DIRECTORY=" + c.Dest}
	for name, value := range c.env(distro.OS{}) {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	out, err := cmd.CombinedOutput()
	content, _ := os.ReadFile(filepath.Join(c.Dest, "runc"))
	return string(out), string(content), err
}

func sums(content string) string {
	return fmt.Sprintf("%x  runc.arm64\n%x *runc.amd64\n", sha256.Sum256(nil), sha256.Sum256([]byte(content)))
}

func TestVerifiedDownloadIsInstalledOnce(t *testing.T) {
	c := mirrored(t, map[string]string{"runc.amd64": binary, "runc.sha256sum": sums(binary)})
	if out, installed, err := download(t, c); err != nil || installed != binary {
		t.Fatalf("%v: %s", err, out)
	}
	if out, _, err := download(t, c); err != nil || out != "" {
		t.Errorf("the second run did something: %v: %s", err, out)
	}
}

func TestBadDownloadFailsAndInstallsNothing(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"wrong checksum":     {"runc.amd64": "<html>sorry</html>", "runc.sha256sum": sums(binary)},
		"error: 404":         {"runc.sha256sum": sums("")},
		"could not download": {"runc.amd64": binary},
		"has no checksum":    {"runc.amd64": binary, "runc.sha256sum": "<html>sorry</html>"},
	} {
		if out, installed, err := download(t, mirrored(t, files)); err == nil || installed != "" || !strings.Contains(out, want) {
			t.Errorf("want %q, got %v: %s", want, err, out)
		}
	}
}

func TestPinnedHashWinsOverThePublishers(t *testing.T) {
	c := mirrored(t, map[string]string{"runc.amd64": binary, "runc.sha256sum": sums(binary)})
	c.SHA256 = strings.Repeat("0", 64)
	if out, installed, err := download(t, c); err == nil || installed != "" {
		t.Errorf("installed against the pin: %s", out)
	}
}

func TestImagesBinaryIsUsedOnlyAtTheRightVersion(t *testing.T) {
	wanted := spec.Defaults().Components.Runc.Version
	for version, used := range map[string]bool{wanted: true, wanted + "0": false, "1" + wanted: false} {
		c := mirrored(t, nil)
		c.Search = []string{t.TempDir()}
		if err := os.WriteFile(filepath.Join(c.Search[0], "runc"), []byte(strings.Replace(binary, "1.4.3", version, 1)), 0o755); err != nil {
			t.Fatal(err)
		}
		if out, installed, _ := download(t, c); (installed != "") != used {
			t.Errorf("version %s: %s", version, out)
		}
	}
}
