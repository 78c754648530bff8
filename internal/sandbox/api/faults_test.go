package api_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/sandbox/api"
)

// outcome is an error's status, or else "ok" or "cut".
func outcome(err error) string {
	if refusal, ok := errors.AsType[gophercloud.ErrUnexpectedResponseCode](err); ok {
		return fmt.Sprint(refusal.Actual)
	}
	if err != nil {
		return "cut"
	}
	return "ok"
}

func TestWhatEachFaultDoesToARequest(t *testing.T) {
	for kind, want := range map[string]struct {
		first, second string
		handled       bool
	}{
		api.Fault429: {"429", "ok", false}, api.Fault500: {"500", "ok", false}, api.Fault503: {"503", "ok", false},
		api.FaultReset: {"cut", "ok", false}, api.FaultLostReply: {"cut", "ok", true},
		api.FaultExpiredToken: {"401", "401", false},
	} {
		for _, secure := range []bool{false, true} {
			t.Run(fmt.Sprint(kind, " TLS ", secure), func(t *testing.T) {
				c := newCloud(t, api.Options{PrivateCA: secure})
				check(t, c.Inject(api.Fault{Kind: kind, Service: "network", Method: "post", Path: "/networks$", Times: 1}))
				s := c.as(api.MemberCloud)
				must(s.neutronGet("networks"))
				must(s.neutronPost("router", object{}))
				equal(t, "the first try", outcome(errorOf(s.neutronPost("network", object{"name": "hit"}))), want.first)
				equal(t, "was handled", slices.ContainsFunc(c.Resources(), func(r api.Resource) bool { return r.Name == "hit" }), want.handled)
				equal(t, "the second try", outcome(errorOf(s.neutronPost("network", object{}))), want.second)
				must(c.as(api.MemberCloud).neutronPost("network", object{}))
				equal(t, "fired", c.Faults()[0].Fired, 1)
			})
		}
	}
}

func TestASeedRepeatsItsFaults(t *testing.T) {
	c := newCloud(t, api.Options{})
	run := func(seed uint64) (outcomes []string, fault api.InjectedFault) {
		check(t, c.Inject(api.Fault{Kind: api.FaultMixed, Path: "/networks", Rate: 0.2, Seed: seed}))
		defer c.ClearFaults()
		s := c.as(api.MemberCloud)
		for range 150 {
			got := outcome(errorOf(s.neutronGet("networks")))
			if outcomes = append(outcomes, got); got == "401" {
				s = c.as(api.MemberCloud)
			}
		}
		return outcomes, c.Faults()[0]
	}
	first, fault := run(1)
	again, _ := run(1)
	other, _ := run(2)
	equal(t, "the same seed", again, first)
	equal(t, "another seed is the same", slices.Equal(other, first), false)
	seen := map[string]int{}
	for _, got := range first {
		seen[got]++
	}
	equal(t, "counts", fault.FiredAs, map[string]int{"429": seen["429"], "503": seen["503"], "reset": seen["cut"], "expired-token": seen["401"]})
	if fault.Fired != 150-seen["ok"] || fault.Fired < 15 || fault.Fired > 45 {
		t.Errorf("fired %d times, and the client saw %v", fault.Fired, seen)
	}
}

func TestServerError(t *testing.T) {
	c := newCloud(t, api.Options{})
	s := c.as(api.MemberCloud)
	check(t, c.Inject(api.Fault{Kind: api.FaultServerError, Name: "worker", Times: 1}))
	s.await(must(s.boot(s.serverOpts("master-0"))), "ACTIVE")
	if fault := s.await(must(s.boot(s.serverOpts("worker-0"))), "ERROR").Fault.Message; !strings.Contains(fault, api.ServerFault) {
		t.Errorf("the fault is %q", fault)
	}
	s.await(must(s.boot(s.serverOpts("worker-0"))), "ACTIVE")
}

func TestBadFaultsAreRefused(t *testing.T) {
	c := newCloud(t, api.Options{})
	for text, fault := range map[string]api.Fault{
		"no fault":           {Kind: "404"},
		"no service":         {Kind: api.Fault503, Service: "manila"},
		"no method":          {Kind: api.Fault503, Method: "FETCH"},
		"regular expression": {Kind: api.Fault503, Path: "("},
		"-1 times":           {Kind: api.Fault503, Times: -1},
		"no chance":          {Kind: api.Fault503, Rate: math.NaN()},
		"have a delay":       {Kind: api.Fault503, Delay: time.Second},
		"out of range":       {Kind: api.FaultSlow, Delay: time.Hour},
		"only server-error":  {Kind: api.Fault503, Name: "worker"},
		"hits no requests":   {Kind: api.FaultServerError, Path: "/servers"},
	} {
		if err := c.Inject(fault); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%+v: got %v, want an error with %q", fault, err, text)
		}
	}
	equal(t, "faults", len(c.Faults()), 0)
}

// ask needs no socket, and so works with a fake clock.
func ask(cloud *api.Cloud, path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	cloud.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply
}

func TestDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := api.New(api.Options{})
		defer cloud.Close()
		check(t, cloud.Inject(api.Fault{Kind: api.FaultSlow, Delay: time.Minute, Times: 1}))
		check(t, cloud.Inject(api.Fault{Kind: api.Fault429, Delay: 3 * time.Second}))
		start := time.Now()
		equal(t, "the slow request's status", ask(cloud, "/network/").Code, 200)
		equal(t, "Retry-After", ask(cloud, "/network/").Header().Get("Retry-After"), "3")
		equal(t, "the time taken", time.Since(start), time.Minute)
	})
}

func TestRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := api.New(must(api.Profile("rate-limit", "regions")))
		defer cloud.Close()
		admitted := func(path string, tries int) (count int) {
			for range tries {
				if ask(cloud, path).Code == http.StatusOK {
					count++
				}
			}
			return count
		}
		equal(t, "at first", admitted("/network/", 5), 5)
		time.Sleep(900 * time.Millisecond)
		equal(t, "in the same second", admitted("/network/", 20), 15)
		equal(t, "Retry-After", ask(cloud, "/network/").Header().Get("Retry-After"), "1")
		equal(t, "by another service", admitted("/compute/", 20), 20)
		equal(t, "by another region", admitted("/region-two/network/", 20), 20)
		time.Sleep(100 * time.Millisecond)
		equal(t, "a second after the first five", admitted("/network/", 20), 5)
		equal(t, "refusals", cloud.Throttled(), 21)
	})
}
