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
	"sync/atomic"
	"testing"
	"time"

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
	// The pauses between tries are left out.
	mocks := t.TempDir()
	if err := os.Symlink("/bin/true", filepath.Join(mocks, "sleep")); err != nil {
		t.Fatal(err)
	}
	cmd.Env = []string{"PATH=" + mocks + ":" + os.Getenv("PATH"), "TMPDIR=" + t.TempDir(), "STATE_DIRECTORY=" + c.Dest}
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

func TestAnUpdateOfTheSystemDoesNotChangeAPinnedVersion(t *testing.T) {
	wanted := strings.Replace(binary, "1.4.3", spec.Defaults().Components.Runc.Version, 1)
	updated := strings.Replace(binary, "1.4.3", "9.9.9", 1)
	for want, served := range map[string]map[string]string{wanted: {"runc.amd64": wanted, "runc.sha256sum": sums(wanted)}, updated: nil} {
		c := mirrored(t, served)
		c.Search = []string{t.TempDir()}
		var out, installed string
		for _, shipped := range []string{wanted, updated} {
			err := os.WriteFile(filepath.Join(c.Search[0], "runc"), []byte(shipped), 0o755)
			if err == nil {
				out, installed, err = download(t, c)
			}
			if err != nil {
				t.Fatalf("%v: %s", err, out)
			}
		}
		if installed != want || !strings.Contains(out, "an update of the system") {
			t.Errorf("got %q, want %q: %s", installed, want, out)
		}
	}
}

func TestAReleaseThatIsTooOldForAProgramIsNamed(t *testing.T) {
	mocks := t.TempDir()
	const ldd = "#!/bin/sh\necho \"$1: /lib/x86_64-linux-gnu/libc.so.6: version 'GLIBC_2.34' not found (required by $1)\" >&2\n"
	if err := os.WriteFile(filepath.Join(mocks, "ldd"), []byte(ldd), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", mocks+":"+os.Getenv("PATH"))
	out, installed, err := download(t, mirrored(t, map[string]string{"runc.amd64": binary, "runc.sha256sum": sums(binary)}))
	if err == nil || installed != "" || !strings.Contains(out, "use an image of a newer release") {
		t.Errorf("%v, installed %q: %s", err, installed, out)
	}
}

func TestAFailedDownloadIsTriedAgainUnlessTheErrorIsPermanent(t *testing.T) {
	const half = len(binary) / 2
	cut := func(w http.ResponseWriter) {
		w.Header().Set("Content-Length", fmt.Sprint(len(binary)))
		fmt.Fprint(w, binary[:half])
	}
	status := func(code int) func(http.ResponseWriter) { return func(w http.ResponseWriter) { w.WriteHeader(code) } }
	for name, c := range map[string]struct {
		first     func(http.ResponseWriter)
		noRanges  bool
		requests  int32
		lastRange string
	}{
		"a cut body":               {cut, false, 2, fmt.Sprintf("bytes=%d-", half)},
		"a cut body and no ranges": {cut, true, 3, ""},
		"a closed connection":      {func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, false, 2, ""},
		"an overloaded server":     {status(http.StatusServiceUnavailable), false, 2, ""},
		"a rate limit":             {status(http.StatusTooManyRequests), false, 2, ""},
		"a missing file":           {status(http.StatusNotFound), false, 1, ""},
	} {
		var (
			requests  atomic.Int32
			lastRange atomic.Value
		)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			lastRange.Store(r.Header.Get("Range"))
			if c.noRanges {
				r.Header.Del("Range")
			}
			if requests.Add(1) == 1 {
				c.first(w)
			} else {
				http.ServeContent(w, r, "", time.Time{}, strings.NewReader(binary))
			}
		}))
		runc := mirrored(t, nil)
		runc.URL, runc.SHA256 = server.URL+"/runc", fmt.Sprintf("%x", sha256.Sum256([]byte(binary)))
		out, installed, _ := download(t, runc)
		if server.Close(); (installed == binary) != (c.requests > 1) || requests.Load() != c.requests || lastRange.Load() != c.lastRange {
			t.Errorf("%s: %d requests, the last for %q: %s", name, requests.Load(), lastRange.Load(), out)
		}
	}
}

func TestADownloadWithoutDNSFailsSoonAndNamesTheKey(t *testing.T) {
	for _, curl := range []string{"exit 6", "echo 'curl: (28) Resolving timed out after 10000 milliseconds' >&2; exit 28"} {
		runc := mirrored(t, nil)
		env := runc.env(distro.OS{})
		env["STATE_DIRECTORY"], env["TMPDIR"] = runc.Dest, runc.Dest
		calls, err := runWith(t, `PATH=$PATH:/usr/bin:/bin; set -- runc`+"\n"+downloadScript, env, map[string]string{"curl": curl, "sleep": ""})
		if err == nil || strings.Count(calls, "curl --fail") != 5 || !strings.Contains(calls, "set network.dns") {
			t.Errorf("%v:\n%s", err, calls)
		}
	}
}

// Ubuntu's AppArmor profile for curl refuses writes to the directories that hold programs.
func TestCurlWritesOnlyToTheTemporaryDirectory(t *testing.T) {
	runc, temporary := mirrored(t, nil), t.TempDir()
	env := runc.env(distro.OS{})
	env["STATE_DIRECTORY"], env["TMPDIR"] = runc.Dest, temporary
	calls, _ := runWith(t, `PATH=$PATH:/usr/bin:/bin; set -- runc`+"\n"+downloadScript, env, map[string]string{"curl": "exit 3"})
	if !strings.Contains(calls, "--output "+temporary+"/") || strings.Contains(calls, runc.Dest) {
		t.Errorf("curl had to write below %s:\n%s", temporary, calls)
	}
}
