package cli

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

func TestTypedPasswordAndCachedTokenAreKeptOutOfABundle(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.create(minimal, "--until", "preflight").is(t, 0)
	c.use(demoUser + ", client_secret: " + ssoSecret)
	c.env["OS_ACCESS_TOKEN"] = ssoBearer
	session := c.mustConnect("PASSWORD")
	if !slices.Contains(session.Secrets(), c.password) {
		t.Error("the typed password is not known as a secret")
	}
	secrets := []string{session.Identity.Token(), ssoSecret, ssoBearer}
	c.interceptWith(func(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/servers/detail") {
			cloud.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusBadRequest)
		_ = json.NewEncoder(w).Encode(map[string]string{"message": "Heard " + strings.Join(secrets, " and ")})
	})
	text := c.bundleText()
	if want := "Heard [redacted] and [redacted] and [redacted]"; !strings.Contains(text, want) {
		t.Errorf("want %q in %s", want, text)
	}
}

// bundleText is every file of a new bundle, run together.
func (c *campus) bundleText() string {
	path := filepath.Join(c.TempDir(), "bundle.tar.gz")
	c.kcl("bundle", "--file", path).is(c.T, 0)
	file, err := os.Open(path)
	c.check(err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	c.check(err)
	var text strings.Builder
	for archive := tar.NewReader(unzipped); ; {
		if _, err := archive.Next(); err != nil {
			return text.String()
		}
		_, err = io.Copy(&text, archive)
		c.check(err)
	}
}
