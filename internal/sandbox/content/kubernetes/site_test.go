package kubernetes

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/content/cache"
)

// fetchFrom fetches from a site where each binary holds its own name, and
// where broken answers for the file that it is keyed by.
func fetchFrom(t *testing.T, broken map[string]http.HandlerFunc) (string, error) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		dir, file := path.Split(r.URL.Path)
		binary, isSum := strings.CutSuffix(file, ".sha256")
		switch {
		case dir != "/release/v1.34.3/bin/linux/"+runtime.GOARCH+"/":
			http.NotFound(w, r)
		case broken[file] != nil:
			broken[file](w, r)
		case isSum:
			fmt.Fprintf(w, "%x\n", sha256.Sum256([]byte(binary)))
		default:
			fmt.Fprint(w, binary)
		}
	}))
	defer site.Close()
	job := &cache.Job{Out: t.TempDir(), Log: io.Discard}
	return job.Out, fromReleaseSite(t.Context(), site.URL, Prebuilt, job)
}

func TestReleaseSite(t *testing.T) {
	dir, err := fetchFrom(t, nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range allBinaries() {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != name {
			t.Errorf("%s holds %q: %v", name, got, err)
		}
	}
}

func TestReleaseSiteFailures(t *testing.T) {
	altered := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "altered") }
	cutShort := func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "100") }
	for want, broken := range map[string]map[string]http.HandlerFunc{
		"kubelet has the checksum":    {"kubelet": altered},
		"kubeadm.sha256 answered 404": {"kubeadm.sha256": http.NotFound},
		"kubectl: unexpected EOF":     {"kubectl": cutShort},
	} {
		if _, err := fetchFrom(t, broken); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
