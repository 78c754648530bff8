package cli

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

// editReplies replaces text in the cloud's replies to the requests whose path ends in a suffix. The pairs are old and new text.
func (w *world) editReplies(suffix string, pairs ...string) {
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if !strings.HasSuffix(r.URL.Path, suffix) {
			cloud.ServeHTTP(rw, r)
			return
		}
		reply := httptest.NewRecorder()
		cloud.ServeHTTP(reply, r)
		for name, values := range reply.Header() {
			rw.Header()[name] = values
		}
		rw.Header().Del("Content-Length")
		rw.WriteHeader(reply.Code)
		_, _ = io.WriteString(rw, strings.NewReplacer(pairs...).Replace(reply.Body.String()))
	})
}

func (w *world) accessRules() int {
	session := w.session(api.MemberCloud)
	return len(sure(applicationcredentials.Get(w.Context(), session.Identity, session.User.ID, w.saved().Credential.ID).Extract()).AccessRules)
}

func TestAccessRulesAreDroppedOnlyIfAnAddonsServiceRefusesThem(t *testing.T) {
	t.Parallel()
	octavia, barbican := api.Options{RefuseAccessRules: []string{"load-balancer"}}, api.Options{RefuseAccessRules: []string{"key-manager"}}
	for name, c := range map[string]struct {
		options api.Options
		addons  string
		dropped bool
	}{
		"a usual cloud":             {api.Options{}, "{}", false},
		"Cinder refuses":            {profile(t, "kolla"), "{}", true},
		"Cinder is not needed":      {profile(t, "kolla"), "{cinderCSI: false}", false},
		"Octavia refuses":           {octavia, "{}", true},
		"load balancers are unused": {octavia, "{cloudConfig: {LoadBalancer: {enabled: false}}}", false},
		"Barbican refuses":          {barbican, "{ingress: octavia}", true},
		"Barbican is not needed":    {barbican, "{}", false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newAddonWorld(t, c.options)
			w.create(loneNode+appCredential+"addons: "+c.addons, "--until", "trust").is(t, 0)
			if rules := w.accessRules(); (rules == 0) != c.dropped {
				t.Errorf("the credential has %d access rules", rules)
			}
			w.counts(map[string]int{"application_credential": 1})
			w.kcl("doctor", "-o", "json").is(t, 1, `"check":"credential","outcome":"ok"`)
		})
	}
}

func TestAServiceThatFailsOnAccessRulesCountsAsRefusingThem(t *testing.T) {
	w := newAddonWorld(t, profile(t, "kolla"))
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		reply := httptest.NewRecorder()
		if strings.HasSuffix(r.URL.Path, "/volumes") && !isWrite(r) {
			cloud.ServeHTTP(reply, r)
		}
		if reply.Code == http.StatusUnauthorized {
			rw.WriteHeader(http.StatusInternalServerError)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create(loneNode+appCredential, "--until", "trust").is(t, 0)
	if rules := w.accessRules(); rules != 0 {
		t.Errorf("the credential has %d access rules", rules)
	}
}

func TestDoctorNamesTheServiceThatRefusesTheCredentialAndARotationFixesIt(t *testing.T) {
	w := newAddonWorld(t, profile(t, "kolla"))
	w.create(loneNode+appCredential+"addons: {cinderCSI: false}", "--until", "trust").is(t, 0)
	w.create(loneNode+appCredential+"addons: {cinderCSI: true}", "--until", "trust").is(t, 1, "Cinder refuses it", "kcl rotate credential")
	w.editRecord(func(c *state.Cluster) { c.Choices.Addons.CinderCSI = true })
	w.kcl("doctor").is(t, 1, "Cinder refuses the cluster's credential", "kcl rotate credential")
	w.rotate().is(t, 0)
	w.kcl("doctor", "-o", "json").is(t, 1, `"check":"credential","outcome":"ok"`)
	w.deleteLeaksNothing()
}

func TestASuppliedLoginThatOctaviaRefusesStopsTheCreate(t *testing.T) {
	w := newAddonWorld(t, api.Options{RefuseAccessRules: []string{"load-balancer"}})
	session := w.session(api.ColleagueCloud)
	supplied := sure(applicationcredentials.Create(t.Context(), session.Identity, session.User.ID, applicationcredentials.CreateOpts{
		Name: "theirs", AccessRules: []applicationcredentials.AccessRule{
			{Service: "compute", Method: "GET", Path: "/**"}, {Service: "network", Method: "GET", Path: "/**"}, {Service: "volumev3", Method: "GET", Path: "/**"},
		},
	}).Extract())
	w.editClouds(func(s string) string {
		return s + "  theirs: {auth_type: v3applicationcredential, auth: {auth_url: " + api.AuthURL(w.server.URL) +
			", application_credential_id: " + supplied.ID + ", application_credential_secret: '" + supplied.Secret + "'}}\n"
	})
	file := loneNode + "identity: {mode: supplied, credential: theirs}\n"
	w.create(file).is(t, 3, "Octavia refuses it", "addons.cloudConfig.LoadBalancer.enabled to false")
	w.counts(map[string]int{"server": 0})
	w.create(file+"addons: {cloudConfig: {LoadBalancer: {enabled: false}}}").is(t, 0)
}

// cinderRefusesOtherTokens lets only the first token that it sees list volumes. kcl tries the user's own before any other.
func (w *world) cinderRefusesOtherTokens() {
	var first atomic.Value
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if token := r.Header.Get("X-Auth-Token"); strings.HasSuffix(r.URL.Path, "/volumes") && !first.CompareAndSwap(nil, token) && first.Load() != token {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
}

func TestARotationKeepsTheOldCredentialIfAServiceRefusesTheNewOne(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		identity string
		exit     int
	}{
		"own trustee":   {ownTrustee, 1},
		"named trustee": {namedTrustee, 1},
		"supplied":      {"identity: {mode: supplied, credential: " + api.ColleagueCloud + "}\n", 3},
	} {
		t.Run(name, func(t *testing.T) {
			w := newAddonWorld(t, api.Options{})
			w.create(loneNode+c.identity, "--until", "trust").is(t, 0)
			old := w.saved()
			w.cinderRefusesOtherTokens()
			w.rotate().is(t, c.exit, "Cinder refuses it")
			w.interceptWith(nil)
			if now := w.saved(); now.Credential.ID != old.Credential.ID || !w.works(now) {
				t.Error("the cluster has lost its credential")
			}
			w.rotate().is(t, 0)
			w.deleteLeaksNothing()
		})
	}
}

func TestTrustsOnAKeystoneThatCannotShowTheirDescription(t *testing.T) {
	w := newWorld(t, profile(t, "keystone-27"))
	w.comesAndGoes(loneNode+ownTrustee, func() {
		w.counts(map[string]int{"trust": 1})
		writes := strings.Join(w.takeWrites(), "\n")
		if !strings.Contains(writes, `"ignore_password_expiry":true`) || !strings.Contains(writes, `"ignore_change_password_upon_first_use":true`) {
			t.Error("the trustee's password can expire")
		}
	})
	w.create(loneNode+namedTrustee).is(t, 1, "Keystone 27.0.0", "Set identity.mode to application-credential")
}

func TestACredentialThatMayLapseIsWarnedOf(t *testing.T) {
	w := newWorld(t, api.Options{})
	const federated, expiring = "You log in through an identity provider", "The password of sandbox-trustee expires at 2030-01-01"
	if r := w.create(minimal+namedTrustee, "--dry-run").is(t, 0); strings.Contains(r.String(), federated) || strings.Contains(r.String(), "expires at") {
		t.Errorf("a usual login got a warning: %s", r)
	}
	w.editReplies("/auth/tokens", `"password_expires_at":null`, `"password_expires_at":"2030-01-01T00:00:00.000000","OS-FEDERATION":{"groups":[]}`)
	w.create(minimal+namedTrustee, "--dry-run").is(t, 0, federated, expiring)
}

func TestForbiddenApplicationCredentialsPointToOtherModes(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/application_credentials") {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create(minimal+appCredential).is(t, 1, "Set identity.mode to trust, supplied or none")
}

func TestApplicationCredentialCanTagPortsAndNotDeleteThem(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+appCredential, "--until", "network").is(t, 0)
	session, saved := w.session(api.MemberCloud), w.saved().Credential
	neutron := *session.Network
	neutron.ProviderClient = sure(session.As(t.Context(), gophercloud.AuthOptions{ApplicationCredentialID: saved.ID, ApplicationCredentialSecret: saved.Secret})).Identity.ProviderClient
	port := w.added("port")[0].ID
	w.check(attributestags.Add(t.Context(), &neutron, "ports", port, "group").Err)
	w.check(attributestags.Delete(t.Context(), &neutron, "ports", port, "group").Err)
	if err := ports.Delete(t.Context(), &neutron, port).Err; !gophercloud.ResponseCodeIs(err, http.StatusUnauthorized) {
		t.Errorf("deleting a port gave %v", err)
	}
}
