package api_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"example.com/kcl/internal/sandbox/api"
)

// stagedCloud is a cloud on a clock that only the test advances, so that every transient status can be seen.
type stagedCloud struct{ *testCloud }

func staged(t *testing.T, options api.Options, test func(*testing.T, stagedCloud)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		options.BuildTime, options.DeleteTime = 2*time.Second, 2*time.Second
		cloud := api.New(options)
		defer cloud.Close()
		test(t, stagedCloud{&testCloud{Cloud: cloud, t: t, url: "http://cloud.invalid"}})
	})
}

// RoundTrip does without a socket, which would hold the clock still.
func (c stagedCloud) RoundTrip(r *http.Request) (*http.Response, error) {
	served := httptest.NewRequestWithContext(r.Context(), r.Method, r.URL.String(), r.Body)
	served.Header = r.Header
	recorder := httptest.NewRecorder()
	c.ServeHTTP(recorder, served)
	response := recorder.Result()
	response.Request = r
	return response, nil
}

func (c stagedCloud) as(entry string) *session {
	provider := must(openstack.NewClient(c.url + "/identity"))
	provider.HTTPClient.Transport = c
	check(c.t, openstack.Authenticate(c.t.Context(), provider, c.entry(entry)))
	where := gophercloud.EndpointOpts{}
	s := &session{
		t: c.t, ctx: c.t.Context(), compute: must(openstack.NewComputeV2(provider, where)),
		network: must(openstack.NewNetworkV2(provider, where)), image: must(openstack.NewImageV2(provider, where)),
	}
	s.compute.Microversion = "2.52"
	return s
}

// statusesOf lets ten seconds pass, and lists what status said meanwhile, without repeats.
func statusesOf(status func() string) []string {
	seen := []string{status()}
	for range 20 {
		time.Sleep(500 * time.Millisecond)
		synctest.Wait()
		seen = append(seen, status())
	}
	return slices.Compact(seen)
}

// settle lets whatever a staged cloud has begun come to its end.
func settle() { time.Sleep(10 * time.Second) }

// countOf counts the resources of one kind in the project "demo".
func (c *testCloud) countOf(kind string) int {
	return len(slices.DeleteFunc(c.Resources(), func(r api.Resource) bool { return r.Kind != kind || r.Project != "demo" }))
}
