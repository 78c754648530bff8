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
