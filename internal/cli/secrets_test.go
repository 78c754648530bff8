package cli

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/distrotest"
)

func (w *world) state() *state.Store {
	stores, err := state.Home(w.env["KCL_HOME"]).List("demo")
	w.check(err)
	return stores[0]
}

// lastingSecrets returns a telling part of each password and private key.
func (w *world) lastingSecrets() []string {
	store := w.state()
	c := store.Cluster()
	keys := []string{c.SSHKey.Private}
	for _, pair := range c.Keys {
		keys = append(keys, pair.Key)
	}
	for _, node := range c.Spec.Nodes() {
		for _, pair := range store.Node(node.Name).Keys {
			keys = append(keys, pair.Key)
		}
	}
	secrets := []string{c.Credential.Secret}
	for _, key := range keys {
		lines := strings.Split(key, "\n")
		// The first lines are the same in every key of a type.
		secrets = append(secrets, lines[len(lines)/2])
	}
	for _, match := range regexp.MustCompile(`password: (\w+)`).FindAllStringSubmatch(w.clouds(), -1) {
		secrets = append(secrets, match[1])
	}
	return secrets
}

// sentUserData decodes the user-data of each server that was requested.
func (w *world) sentUserData() (all []string) {
	for _, write := range w.takeWrites() {
		if body, ok := strings.CutPrefix(write, "POST /compute/v2.1/servers "); ok {
			var request struct {
				Server struct {
					UserData []byte `json:"user_data"`
				}
			}
			w.check(json.Unmarshal([]byte(body), &request))
			all = append(all, distrotest.Unpack(w.T, request.Server.UserData))
		}
	}
	return all
}

func TestNoLastingSecretReachesUserDataOutputOrRunLogs(t *testing.T) {
	w := newWorld(t, api.Options{})
	shown := w.create(minimal, "--debug").is(t, 0, "level=DEBUG").String() + w.kcl("status", "-o", "json").String()
	logs, _ := filepath.Glob(filepath.Join(w.state().Dir(), "runs", "*"))
	log, err := os.ReadFile(logs[0])
	w.check(err)
	userData, secrets := w.sentUserData(), w.lastingSecrets()
	if len(userData) != 3 || len(secrets) < 15 || !strings.Contains(string(log), "create server") {
		t.Fatalf("%d user-data, %d secrets, run log %s", len(userData), len(secrets), log)
	}
	for _, text := range userData {
		if strings.Contains(text, "encoding:") || strings.Count(text, "PRIVATE KEY-----") != 2 {
			t.Errorf("user-data hides a file, or holds more than the one-time key:\n%s", text)
		}
	}
	for _, text := range append(userData, shown, string(log)) {
		for _, secret := range secrets {
			if strings.Contains(text, secret) {
				t.Errorf("%q is in:\n%s", secret, text)
			}
		}
	}
}

func TestErrorThatEchoesUserDataIsRedacted(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if !isWrite(r) || !strings.HasSuffix(r.URL.Path, "/servers") {
			cloud.ServeHTTP(rw, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		rw.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(rw, `{"badRequest": {"message": %q}}`, "Bad \n"+string(body))
	})
	start := base64.StdEncoding.EncodeToString([]byte("#cloud-confi"))
	if r := w.create(minimal, "--debug").is(t, 1, "answered 400: Bad"); strings.Contains(r.String(), start) || !strings.Contains(r.stderr, "[redacted]") {
		t.Errorf("user-data was shown: %s", r)
	}
}

func TestApplicationCredentialCannotMakeNetworks(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"identity: {mode: application-credential}", "--until", "trust").is(t, 0)
	session, saved := w.session(api.MemberCloud), w.state().Cluster().Credential
	login, err := session.As(t.Context(), gophercloud.AuthOptions{ApplicationCredentialID: saved.ID, ApplicationCredentialSecret: saved.Secret})
	w.check(err)
	w.check(session.Try(t.Context(), login))
	neutron := *session.Network
	neutron.ProviderClient = login.Identity.ProviderClient
	if err := networks.Create(t.Context(), &neutron, networks.CreateOpts{}).Err; !gophercloud.ResponseCodeIs(err, http.StatusUnauthorized) {
		t.Errorf("making a network gave %v", err)
	}
}

func TestLoginThatCannotDelegateNeverFallsToNoCredential(t *testing.T) {
	w := newWorld(t, api.Options{})
	session := w.session(api.MemberCloud)
	saved, err := applicationcredentials.Create(t.Context(), session.Identity, session.User.ID, applicationcredentials.CreateOpts{Name: "mine"}).Extract()
	w.check(err)
	w.editClouds(func(string) string {
		return fmt.Sprintf("clouds: {sandbox: {auth: {auth_url: %q, application_credential_id: %s, application_credential_secret: %s}}}",
			session.AuthURL(), saved.ID, saved.Secret)
	})
	w.create(minimal).is(t, 3, "cannot give the cluster a credential", "identity.mode to none")
	w.create(minimal+"identity: {credential: sandbox}").is(t, 0, "supplied, this login cannot delegate")
}

func TestAccessRulesAreDroppedWhereTheCloudDoesNotHonourThem(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		// Only the credential's test asks for one item.
		if r.URL.RawQuery == "limit=1" && !w.state().Cluster().Credential.NoAccessRules {
			rw.WriteHeader(http.StatusUnauthorized)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create(minimal+"identity: {mode: application-credential}", "--until", "trust").is(t, 0, "does not honour access rules")
	writes := w.takeWrites()
	if len(w.added("application_credential")) != 1 || len(writes) != 3 || strings.Contains(writes[2], "access_rules") {
		t.Errorf("sent %q", writes)
	}
}
