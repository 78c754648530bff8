package cli

import (
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/testkit/ptytest"
)

func (w *imageWorld) process(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(w.Context(), "kcl", append([]string{"image", "import"}, args...)...)
	for name, value := range w.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func TestAKilledImportIsTidiedAndARunningOneIsNot(t *testing.T) {
	w := newImageWorld(t)
	saving := w.stallUploads()
	first := w.process("--yes", w.publish(imageFile, w.data), "--checksum", imageSum(w.data))
	w.check(first.Start())
	select {
	case <-saving:
	case <-time.After(patience):
		t.Fatal("no upload began")
	}
	w.interceptWith(nil)
	running := w.own()[0].ID

	w.importing(w.good).is(t, 3, "another kcl is importing")
	w.importing(w.good, "--name", "beside").is(t, 0)
	w.kcl("image", "check", running).is(t, 3, "saving, not active")

	w.check(first.Process.Kill())
	_ = first.Wait() // It reports the kill.
	w.importing(w.good, "--dry-run").is(t, 0, running, "left incomplete")
	w.kcl("image", "check", running).is(t, 3, "saving, not active")
	w.importing(w.good).is(t, 0, running)
	for _, image := range w.holds(2) {
		if image.ID == running || image.Status != "active" {
			t.Errorf("left: %+v", image)
		}
	}
}

func TestImportOverHTTPSOnATerminal(t *testing.T) {
	w := newImageWorld(t)
	secure := httptest.NewTLSServer(w.site)
	defer secure.Close()
	w.site.Handle("/down", http.RedirectHandler(w.publish(imageFile, w.data), http.StatusFound))
	w.importing(secure.URL+"/"+imageFile).is(t, 3, "trust store")
	w.env["SSL_CERT_FILE"] = w.file("ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}))
	if out, err := w.process("--yes", secure.URL+"/down").CombinedOutput(); err == nil || !strings.Contains(string(out), "redirects to plain HTTP") {
		t.Errorf("got %v: %s", err, out)
	}

	terminal := ptytest.Start(t, w.process(secure.URL+"/"+imageFile), ptytest.Options{Width: 140, Height: 40})
	terminal.Await(patience, "download [####", "#] 100%", "No checksum was given", imageSum(w.data), "[y/N]")
	w.holds(0)
	terminal.Type("y\r")
	terminal.Await(patience, "upload   [####", "is active")
	if exit := terminal.Wait(patience); exit != 0 {
		t.Errorf("exit %d", exit)
	}
	w.holdsOnly(w.data)
}
