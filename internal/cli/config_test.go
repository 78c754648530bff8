package cli

import (
	"net/http"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

func TestConfigPrintsAFileThatChangesNothingAndHoldsNoSecret(t *testing.T) {
	const secret = "correct-horse-battery"
	w := newWorld(t, api.Options{})
	w.create(minimal+"workers: [{name: a, count: 1}]\nfiles: [{path: /etc/token, secret: true, content: "+secret+"}, {path: /etc/copy, content: is "+secret+"}]").is(t, 0)
	w.takeWrites()
	for _, format := range []string{"text", "json"} {
		printed := w.kcl("config", "demo", "-o", format).is(t, 0, "--show-secrets", "m1.medium").stdout
		if strings.Contains(printed, secret) || strings.Contains(printed, "components") {
			t.Errorf("it printed\n%s", printed)
		}
		w.create(printed).is(t, 0)
		w.create(strings.Replace(printed, "demo", "other", 1)).is(t, 2, "`kcl config` left out")
		if writes := w.takeWrites(); len(writes) > 0 {
			t.Errorf("the cloud was sent %q", writes)
		}
	}
	w.answersWith("/", http.StatusServiceUnavailable)
	w.kcl("config", "--show-secrets").is(t, 0, "content: "+secret, "content: is "+secret)
	w.kcl("config", "nothing").is(t, 2)
}
