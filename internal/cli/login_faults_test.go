package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
)

func TestMicroversionIsNovasWordOrAnError(t *testing.T) {
	t.Parallel()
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
