package cli

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

const protected = minimal + plainCluster + "deletionProtection: true\n"

func TestProtectionStopsAColleagueWhoHasNoState(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	w.create(protected).is(t, 0)
	w.create(strings.Replace(protected, "demo", "demo-2", 1)).is(t, 0)
	w.takeWrites()
	w.kcl("delete", "demo", "--yes").is(t, 3, "is protected", "deletionProtection: false", "kcl unprotect demo")

	w.loseState()
	w.env["OS_CLOUD"] = api.ColleagueCloud
	w.kcl("delete", "demo", "--yes", "--delete-volumes").is(t, 3, "nothing was removed")
	w.kcl("delete", "demo", "--dry-run").is(t, 3, "is protected")
	w.kcl("unprotect", "demo").is(t, 2, "Pass --yes")
	w.kcl("unprotect", "demo", "--dry-run").is(t, 0, "turn off the deletion protection")
	w.kcl("unprotect", "dem", "--yes").is(t, 2, "no cluster named dem")
	w.isUntouched()

	w.kcl("unprotect", "demo", "--yes").is(t, 0, "is not protected")
	w.kcl("delete", "demo-2", "--yes").is(t, 3, "is protected")
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.counts(map[string]int{"server": 2, "network": 1})
}

func TestCreateAgainTurnsProtectionOnAndOff(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	w.create(minimal+plainCluster).is(t, 0)
	w.create(protected).is(t, 0)
	w.kcl("unprotect", "demo", "--yes").is(t, 0, "protects it again")
	w.create(protected).is(t, 0)
	w.kcl("delete", "demo", "--yes").is(t, 3, "is protected")
	w.create(minimal+plainCluster).is(t, 3, "the deletion protection is turned off", "--allow-destroy")
	w.kcl("delete", "demo", "--yes").is(t, 3, "is protected")
	w.create(minimal+plainCluster, "--allow-destroy").is(t, 0)
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(w.empty)
}

func TestProtectionIsRefusedWhereNeutronHasNoTags(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/extensions") {
			cloud.ServeHTTP(rw, r)
			return
		}
		reply := httptest.NewRecorder()
		cloud.ServeHTTP(reply, r)
		rw.Header().Set("Content-Type", "application/json")
		_, _ = rw.Write(bytes.ReplaceAll(reply.Body.Bytes(), []byte("standard-attr-tag"), []byte("other")))
	})
	w.create(protected).is(t, 3, "Neutron has no tags")
	w.create(minimal+plainCluster).is(t, 0)
}
