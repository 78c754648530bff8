package nova_test

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"example.com/kcl/internal/sandbox/api/glance"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/nova"
	"example.com/kcl/internal/sandbox/api/rest"
)

const raw, sparse = "00000000-0000-4000-8000-000000000001", "00000000-0000-4000-8000-000000000002"

// largeImages stands for Keystone and for a Glance whose images, unlike the stock one, do not fit an m1.small.
type largeImages struct{}

func (largeImages) Authenticate(*http.Request, rest.Endpoint) (rest.Caller, error) {
	return rest.Caller{UserID: "user", ProjectID: "project"}, nil
}

func (largeImages) Lookup(_ rest.Caller, id string) (glance.Image, bool) {
	return glance.Image{ID: id, Name: id, Status: glance.Active, VirtualSize: 30 << 30, Size: map[string]int64{raw: 30 << 30, sparse: 1 << 30}[id]}, true
}

func TestFlavorTooSmallForImage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		service := nova.New(nova.Config{
			Auth: largeImages{}, Images: largeImages{}, Network: neutron.New(neutron.Config{}), Log: slog.New(slog.DiscardHandler),
			Zones: []string{"nova"}, HostsPerZone: 1, Microversion: "2.93", PageSize: 10,
		})
		defer service.Close()
		expect := func(method, path, body string, status int, text string) {
			t.Helper()
			reply := httptest.NewRecorder()
			service.ServeHTTP(reply, httptest.NewRequest(method, "/compute/v2.1/"+path, strings.NewReader(body)))
			if reply.Code != status || !strings.Contains(reply.Body.String(), text) {
				t.Errorf("%s %s: want %d with %q, got %d %s", method, path, status, text, reply.Code, reply.Body)
			}
			synctest.Wait()
		}
		const tooSmall = "Flavor's disk is too small for requested image. Flavor disk is 21474836480 bytes, image is 32212254720 bytes."
		expect("POST", "servers", `{"server": {"name": "a", "flavorRef": "2", "imageRef": "`+raw+`"}}`, 400, tooSmall)
		expect("POST", "servers", `{"server": {"name": "small", "flavorRef": "2", "imageRef": "`+sparse+`"}}`, 202, "id")
		expect("POST", "servers", `{"server": {"name": "medium", "flavorRef": "3", "imageRef": "`+sparse+`"}}`, 202, "id")
		expect("GET", "servers/detail?name=small&status=ERROR", "", 200, "aborted: "+tooSmall)
		expect("GET", "servers/detail?name=medium", "", 200, `"ACTIVE"`)
	})
}
