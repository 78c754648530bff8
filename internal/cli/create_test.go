package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/sandbox/api"
)

func TestCreateTwiceThenDeleteInEveryIdentityMode(t *testing.T) {
	t.Parallel()
	for identity, want := range map[string][3]int{
		"{}": {1, 1, 0},
		"{mode: trust, trustee: sandbox-trustee}": {1, 0, 0},
		"{trusteeAdmin: ''}":                      {0, 0, 1},
		"{mode: application-credential}":          {0, 0, 1},
		"{mode: supplied, credential: sandbox}":   {0, 0, 0},
		"{mode: none}":                            {0, 0, 0},
	} {
		t.Run(identity, func(t *testing.T) {
			w, file := newWorld(t, api.Options{PageSize: 2}), minimal+"identity: "+identity
			w.create(file).is(t, 0, "has passed the servers phase")
			got := [3]int{len(w.added("trust")), len(w.added("user")), len(w.added("application_credential"))}
			if got != want || len(w.added("server")) != 3 {
				t.Errorf("trusts, users and application credentials: %v, want %v; servers: %v", got, want, w.added("server"))
			}

			w.takeWrites()
			w.create(file).is(t, 0, "Nothing to change")
			if writes := w.takeWrites(); len(writes) > 0 {
				t.Errorf("the second create sent %q", writes)
			}

			w.kcl("delete", "demo", "--yes").is(t, 0, "is deleted")
			w.hasOnly(w.empty)
			w.kcl("delete", "demo", "--yes").is(t, 0, "has no resources of")
		})
	}
}

func TestBadInputGivesOneClearErrorAndCreatesNothing(t *testing.T) {
	t.Parallel()
	wrongPassword := func(w *world) {
		w.editClouds(func(s string) string {
			return regexp.MustCompile(`password: .*`).ReplaceAllString(s, "password: hunter2")
		})
	}
	for name, c := range map[string]struct {
		file       string
		prepare    func(*world)
		exit       int
		cause, fix string
	}{
		"bad file":          {minimal + "wokers: []", nil, 2, "standard input:4:1: wokers: unknown key", `Did you mean "workers"?`},
		"wrong password":    {minimal, wrongPassword, 2, "answered 401", "Check the user name, password"},
		"unknown cloud":     {minimal + "cloud: sandbx", nil, 2, `no entry "sandbx"`, `Did you mean "sandbox"?`},
		"unreachable cloud": {minimal, func(w *world) { w.server.Close() }, 1, "connection refused", "Check auth_url"},
		"missing image":     {strings.Replace(minimal, "-12", "-13", 1), nil, 3, `:2:8: image: the cloud has no image "debian-13"`, `Did you mean "debian-12"?`},
		"missing flavor":    {minimal + "workers: [{flavor: huge}]", nil, 3, `workers[0].flavor: the cloud has no flavor "huge"`, "m1.large"},
		"small flavor":      {minimal + "controlPlane: {flavor: m1.small}", nil, 3, "a control-plane node needs 2", "a larger one"},
		"missing network":   {minimal + "network: {external: pubic}", nil, 3, "no external network", `Did you mean "public"?`},
		"foreign login":     {minimal + "identity: {mode: supplied, credential: sandbox-other}", nil, 3, `project "other"`, "Name an entry"},
		"clashing file":     {minimal + "files: [{path: /etc/sysconfig/flanneld}]", nil, 2, "would be written twice", "that kcl does not write itself"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			if c.prepare != nil {
				c.prepare(w)
			}
			r := w.create(c.file).is(t, c.exit, c.cause, c.fix)
			if r.stdout != "" || !regexp.MustCompile(`^Error: .+\n(.+\n)?Error code: [a-z-]+\n$`).MatchString(r.stderr) || strings.Contains(r.stderr, "hunter2") {
				t.Errorf("not one clear error: %s", r)
			}
			w.isUntouched()
		})
	}
}

func TestSilentCloudEndsAtTheTimeout(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.interceptWith(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	w.create(minimal, "--timeout", "200ms").is(t, 1, "--timeout of 200ms", "log in to cloud sandbox")
	w.isUntouched()
}

func TestNothingIsChangedWithoutConsent(t *testing.T) {
	w := newWorld(t, api.Options{})
	if r := w.create(minimal, "--dry-run").is(t, 0, "open to every address"); !strings.Contains(r.stdout, "change: create network") {
		t.Errorf("the plan is not on stdout: %s", r)
	}
	w.create(minimal, "--yes=false").is(t, 2, "Pass --yes")
	w.isUntouched()
}

func TestUntilStopsAfterItsPhase(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "trust").is(t, 0)
	if len(w.added("trust")) != 1 || len(w.added("network")) != 0 {
		t.Errorf("after trust: %v", w.cloud.Resources())
	}
	w.create(minimal, "--until", "network").is(t, 0)
	if len(w.added("port")) < 3 || len(w.added("server")) != 0 {
		t.Errorf("after network: %v", w.cloud.Resources())
	}
	w.create(minimal, "--until", "server").is(t, 2, `Did you mean "servers"?`)
	w.kcl("status").is(t, 0, "unfinished", "missing")
	w.kcl("logs", "node-0").is(t, 1, "has no server for node-0 yet")
}

func TestJSONOutputIsAnEventOnEachLine(t *testing.T) {
	w := newWorld(t, api.Options{})
	var events []engine.Event
	done := 0
	for line := range strings.Lines(w.create(minimal, "-o", "json").is(t, 0).stdout) {
		var event engine.Event
		w.check(json.Unmarshal([]byte(line), &event))
		if events = append(events, event); event.Kind == engine.StepDone {
			done++
		}
	}
	if first, last := events[0], events[len(events)-1]; first.Schema != 1 || len(first.Steps) != done || last.Kind != engine.RunFinished {
		t.Errorf("%d steps done between %+v and %+v", done, first, last)
	}
	w.create("name: Demo", "-o", "json").is(t, 2, `"kind":"error"`, `"line":1,"column":7,"field":"name"`, `"exit":2`)
}

func TestOnlyUnusedFieldsMayChange(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "network").is(t, 0)
	w.takeWrites()
	for change, field := range map[string]string{
		"network: {subnet: 10.1.0.0/24}":           "standard input:4:19: network.subnet",
		"workers: [{count: 1}]":                    "workers",
		"identity: {mode: none}":                   "identity.mode",
		"network: {dns: [192.0.2.1], external: x}": "network.external",
	} {
		w.create(minimal+change).is(t, 3, field+": the cluster was created with another value")
	}
	if writes := w.takeWrites(); len(writes) > 0 {
		t.Errorf("a refused create sent %q", writes)
	}
	larger := strings.Replace(minimal, "medium", "large", 1)
	w.create(larger+"flannel: {etcdPrefix: /later}").is(t, 0, "m1.large", "/later")
	w.create(minimal).is(t, 3, "flavor: the cluster was created with another value")
}

func TestDefaultsAreFrozenAtTheFirstRun(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.env["FLANNEL_ETCD_KEY"] = "/from/env"
	w.create(minimal, "--until", "trust").is(t, 0, "FLANNEL_ETCD_KEY is an old name", "under /from/env")

	w.env["FLANNEL_ETCD_PREFIX"] = "/changed"
	w.editClouds(func(s string) string { return strings.ReplaceAll(s, "trusteeDomain: trustees", "trusteeDomain: gone") })
	w.create(minimal).is(t, 0, "under /from/env")
}

func TestNameOfAnotherClusterIsRefused(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	w.takeWrites()
	w.env["KCL_HOME"] = t.TempDir()
	w.create(minimal).is(t, 3, "the project has a cluster named demo")
	w.isUntouched()
}

func TestLostRepliesLeaveNoDuplicateAndNoLeak(t *testing.T) {
	t.Parallel()
	for _, identity := range []string{"{}", "{mode: application-credential}", "{trustee: sandbox-trustee}"} {
		t.Run(identity, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
				if !isWrite(r) {
					cloud.ServeHTTP(rw, r)
					return
				}
				cloud.ServeHTTP(httptest.NewRecorder(), r)
				rw.WriteHeader(http.StatusBadGateway)
			})
			w.create(minimal+"identity: "+identity).is(t, 0, "try 1 failed")
			sent := map[string]bool{}
			for _, write := range w.takeWrites() {
				if sent[write] {
					t.Errorf("sent twice: %.200s", write)
				}
				sent[write] = true
			}
			w.kcl("delete", "demo", "--yes").is(t, 0)
			w.hasOnly(w.empty)
		})
	}
}

func TestInterruptedCreateResumes(t *testing.T) {
	w := newWorld(t, api.Options{})
	var once sync.Once
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/servers") {
			once.Do(func() {
				w.create(minimal).is(t, 3, "another kcl is changing cluster demo")
				w.signals <- os.Interrupt
			})
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create(minimal).is(t, 130, "Run the same command again")
	w.create(minimal).is(t, 0)
	if servers := w.added("server"); len(servers) != 3 {
		t.Errorf("servers: %v", servers)
	}
}

func TestQuotaThatPreflightMayNotReadFailsAtOnceWithTheCloudsWords(t *testing.T) {
	w := newWorld(t, api.Options{Quota: map[string]int{"instances": 2}})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/limits") {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	if r := w.create(minimal).is(t, 1, "Quota exceeded for instances", "(request req-", "Free some quota"); strings.Contains(r.stderr, "try 1") {
		t.Errorf("it was retried: %s", r)
	}
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(w.empty)
}

func TestRefusedCredentialCanBeSwappedForAnother(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/application_credentials") {
			rw.WriteHeader(http.StatusForbidden)
			fmt.Fprint(rw, `{"error": {"message": "Not for you."}}`)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create(minimal+"identity: {mode: application-credential}").is(t, 1, "Not for you.")
	if servers := w.added("server"); len(servers) > 0 {
		t.Errorf("servers were made without a credential: %v", servers)
	}
	w.create(minimal+"identity: {mode: trust}").is(t, 0)
}

func TestWrongAllowedCIDRCanBeFixedAndOthersRulesStay(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal+"access: {allowedCIDRs: [192.0.2.0/24]}").is(t, 0)
	neutron := w.session(api.MemberCloud).Network
	w.check(rules.Create(t.Context(), neutron, rules.CreateOpts{
		SecGroupID: w.added("security_group")[0].ID, Direction: rules.DirIngress, EtherType: rules.EtherType4, RemoteIPPrefix: "192.0.2.7/32",
	}).Err)
	w.create(minimal+"access: {allowedCIDRs: [198.51.100.0/24]}").is(t, 0)

	pages, err := rules.List(neutron, rules.ListOpts{}).AllPages(t.Context())
	w.check(err)
	all, err := rules.ExtractRules(pages)
	w.check(err)
	from := map[string]int{}
	for _, rule := range all {
		from[rule.RemoteIPPrefix]++
	}
	if from["192.0.2.0/24"] != 0 || from["198.51.100.0/24"] != 2 || from["192.0.2.7/32"] != 1 {
		t.Errorf("rules by range: %v", from)
	}
}

func TestServerThatAListingOmitsIsNotTakenForGone(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	before := w.state().Node("node-1")
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/servers/detail") {
			cloud.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Content-Type", "application/json")
		fmt.Fprint(rw, `{"servers": []}`)
	})
	w.create(minimal).is(t, 3, "exists, but Nova does not list it")
	if after := w.state().Node("node-1"); after.OneTimeKey != before.OneTimeKey || after.ServerID != before.ServerID {
		t.Error("the node's record was changed")
	}
}

func TestImageThatGlanceDoesNotListIsFoundByItsID(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "preflight").is(t, 0)
	id := w.state().Cluster().Choices.Images["debian-12"].ID
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if strings.HasSuffix(r.URL.Path, "/images") {
			r.URL.RawQuery = "name=nothing"
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create("name: other\nflavor: m1.medium\nimage: "+id, "--dry-run").is(t, 0, "debian-12")
}

func TestRespelledAuthURLIsNamed(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	w.editClouds(strings.NewReplacer("127.0.0.1", "localhost").Replace)
	w.create(minimal).is(t, 3, "Restore the auth_url "+w.server.URL)
	w.kcl("delete", "demo", "--yes").is(t, 3, "Restore the auth_url "+w.server.URL)
}
