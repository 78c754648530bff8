package cloud

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/failure"
)

func TestRepliesAreClassedByMoreThanTheirStatus(t *testing.T) {
	for _, c := range []struct {
		method    string
		status    int
		body      string
		transient bool
		ending    string
	}{
		{"POST", 409, `{"NeutronError": {"type": "OverQuota", "message": "Over."}}`, false, "409: Over."},
		{"DELETE", 409, `{"NeutronError": {"type": "SubnetInUse", "message": "In use."}}`, true, "409: In use."},
		{"POST", 409, `{"NeutronError": {"type": "PortInUse", "message": "In use."}}`, false, "409: In use."},
		{"GET", 503, "<html><h1>Down</h1>\n for now</html>", true, "503: Down for now"},
		{"GET", 429, "", true, "429: Too Many Requests"},
		{"POST", 400, `{"badRequest": {"message": "Invalid user_data. Value: c2VjcmV0. 'c2VjcmV0' is too long"}}`, false, "400: Invalid user_data. It is too long."},
		{"POST", 400, `{"user": {"password": "hunter2"}}`, false, "400: Bad Request"},
	} {
		err := Explain(gophercloud.ErrUnexpectedResponseCode{
			Method: c.method, URL: "https://cloud/path", Actual: c.status, Body: []byte(c.body),
			ResponseHeader: http.Header{"Retry-After": {"7"}, "X-Openstack-Request-Id": {"req-1"}},
		})
		got := failure.Describe(err)
		if (got.Class == failure.Transient && got.RetryAfter == 7*time.Second) != c.transient ||
			!strings.HasSuffix(err.Error(), c.ending+" (request req-1)") || Status(err) != c.status {
			t.Errorf("%s gave class %d: %v", c.body, got.Class, err)
		}
	}
}

func TestOverQuotaIsKnownByEachServicesWords(t *testing.T) {
	for body, status := range map[string]int{
		`{"forbidden": {"message": "Quota exceeded for cores: Requested 8, but already used 16 of 20 cores"}}`:                   403,
		`{"forbidden": {"message": "Maximum number of ports exceeded"}}`:                                                         403,
		`{"NeutronError": {"type": "OverQuota", "message": "Quota exceeded for resources: ['router']."}}`:                        409,
		`{"overLimit": {"message": "Maximum number of volumes allowed (10) exceeded for quota 'volumes'.", "retryAfter": "0"}}`:  413,
		`{"overLimit": {"message": "Requested volume or snapshot exceeds allowed gigabytes quota.", "retryAfter": "0"}}`:         413,
		`{"faultcode": "Client", "faultstring": "Quota has been met for resources: Load Balancer"}`:                              403,
		`{"error": {"message": "Unable to create additional application credentials, maximum of 2 already exceeded for user."}}`: 403,
	} {
		err := Explain(gophercloud.ErrUnexpectedResponseCode{Actual: status, Body: []byte(body), ResponseHeader: http.Header{"Retry-After": {"1"}}})
		if got := failure.Describe(err); got.Class != failure.Failed || !strings.Contains(got.Fix, "Free some quota") {
			t.Errorf("%s gave %+v", body, got)
		}
	}
}

func TestKeystonesRefusalToDelegateIsExplained(t *testing.T) {
	for path, explained := range map[string]bool{"/v3/OS-TRUST/trusts": true, "/v3/users/u/application_credentials": true, "/v3/users": false} {
		err := Explain(gophercloud.ErrUnexpectedResponseCode{Method: "POST", URL: path, Actual: 404, Body: []byte(`{"error": {"message": "Could not find role: 1."}}`)})
		if fix := failure.Describe(err).Fix; strings.Contains(fix, "federated") != explained {
			t.Errorf("%s: %s", path, fix)
		}
	}
}
