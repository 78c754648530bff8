package cli

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

// flakyFront fails a fifth of all requests. Half of the 503s and resets come after the work is done.
func flakyFront(seed uint64, faults *int) interceptor {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
		mu.Lock()
		kind, late := random.IntN(20), random.IntN(2) == 0
		if kind < 4 {
			*faults++
		}
		mu.Unlock()
		if late && (kind == 1 || kind == 2) {
			cloud.ServeHTTP(httptest.NewRecorder(), r)
		}
		switch kind {
		case 0:
			w.WriteHeader(http.StatusTooManyRequests)
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		case 3:
			revokeToken(cloud, r.Header.Get("X-Auth-Token"))
			fallthrough
		default:
			cloud.ServeHTTP(w, r)
		}
	}
}

func TestTransportCarriesCreateAndDeleteThroughAFifthOfRequestsFailing(t *testing.T) {
	for seed, identity := range []string{"{}", "{mode: application-credential}"} {
		t.Run(identity, func(t *testing.T) {
			w, faults := newWorld(t, api.Options{}), 0
			w.interceptWith(flakyFront(uint64(seed), &faults))
			w.create(minimal+"identity: "+identity).is(t, 0)
			for kind, want := range map[string]int{"server": 3, "network": 1, "router": 1, "security_group": 2, "floatingip": 1} {
				if got := w.added(kind); len(got) != want {
					t.Errorf("want %d of %s, got %v", want, kind, got)
				}
			}
			if w.state().Cluster().Credential.NoAccessRules {
				t.Error("a fault was taken for a cloud without access rules")
			}
			w.kcl("delete", "demo", "--yes").is(t, 0)
			w.hasOnly(w.empty)
			if w.server.Close(); faults < 10 {
				t.Errorf("only %d faults", faults)
			}
		})
	}
}

func TestMicroversionIsNovasWordOrAnError(t *testing.T) {
	for status, want := range map[int]string{http.StatusNotFound: "2.52", http.StatusForbidden: "2.52", http.StatusServiceUnavailable: ""} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			c := newCampus(t, api.Options{})
			c.interceptWith(func(w http.ResponseWriter, r *http.Request, cloud http.Handler) {
				if r.URL.Path != "/compute/v2.1/" {
					cloud.ServeHTTP(w, r)
					return
				}
				w.Header().Set("Retry-After", "3600")
				w.WriteHeader(status)
			})
			session, err := c.connect()
			if want == "" && (err == nil || !strings.Contains(err.Error(), "compute service")) || want != "" && (err != nil || session.Compute.Microversion != want) {
				t.Errorf("got %v, %v", session, err)
			}
		})
	}
}

func TestOptionalServicesThatAreDownStopNoLogin(t *testing.T) {
	c := newCampus(t, api.Options{})
	gone := httptest.NewServer(nil)
	gone.Close()
	c.use(demoUser + ", password: PASSWORD, volume_endpoint: " + gone.URL + ", load_balancer_endpoint_override: " + gone.URL)
	if session := c.mustConnect(); session.Volume == nil || session.LoadBalancer == nil {
		t.Error("a service that is down was taken for absent")
	}
	c.create(minimal).is(t, 0)
}

func TestRefusedConnectionIsNamed(t *testing.T) {
	c := newCampus(t, api.Options{})
	c.server.Close()
	c.create(minimal).is(t, 1, "could not log in", "refused", "Check auth_url")
}
