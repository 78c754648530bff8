package cli

import (
	"compress/gzip"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"

	"example.com/kcl/internal/sandbox/api"
)

// These clusters stop after the trust phase, so there is no address to dial.

func TestDoctorFindsADeadApplicationCredentialAndChangesNothing(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"identity: {mode: application-credential}", "--until", "trust").is(t, 0)
	w.kcl("doctor", "-o", "json").is(t, 1, `"check":"credential","outcome":"ok"`, "need to create network")
	session := w.session(api.MemberCloud)
	w.check(applicationcredentials.Delete(t.Context(), session.Identity, session.User.ID, w.state().Cluster().Credential.ID).Err)
	w.takeWrites()
	w.kcl("doctor").is(t, 1, "credential (application-credential) no longer works")
	if writes := w.takeWrites(); len(writes) > 0 {
		t.Errorf("sent %q", writes)
	}
}

func TestBundleListsWhatIsMissingAndHoldsNoSecret(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"files: [{path: /etc/mine, content: my-own-words}]\nkubelet: {podLogsDir: my-own-setting}", "--until", "trust").is(t, 0)
	var logins atomic.Int32
	w.interceptWith(func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
		logins.Add(1)
		http.Error(rw, "no", http.StatusUnauthorized)
	})
	path := filepath.Join(t.TempDir(), "b.tar.gz")
	w.kcl("bundle", "-f", path).is(t, 0, "Not collected: nodes/node-2/journal.log", "Wrote")
	if logins.Load() != 1 {
		t.Errorf("a rejected password was sent %d times", logins.Load())
	}
	w.kcl("bundle", "-f", path).is(t, 3, "exists")

	file, err := os.Open(path)
	w.check(err)
	defer file.Close()
	if info, _ := file.Stat(); runtime.GOOS != "windows" && info.Mode() != 0o600 {
		t.Errorf("the mode is %s", info.Mode())
	}
	unzipped, err := gzip.NewReader(file)
	w.check(err)
	content, err := io.ReadAll(unzipped)
	w.check(err)
	for _, want := range []string{"inventory/resources.json: could not log in", "/etc/mine", "podLogsDir", "run.finished", runtime.Version()} {
		if !strings.Contains(string(content), want) {
			t.Errorf("%q is not in the bundle", want)
		}
	}
	for _, secret := range append(w.lastingSecrets(), "my-own-words", "my-own-setting") {
		if strings.Contains(string(content), secret) {
			t.Errorf("%q is in the bundle", secret)
		}
	}
}
