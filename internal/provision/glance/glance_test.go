package glance

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/diskimage"
)

// The sandbox's Glance is active the moment that it has the data, and always hashes with sha512.
func TestUploadWaitsForActiveAndVerifiesByAnyHash(t *testing.T) {
	for after, want := range map[string]string{
		`"status": "active", "size": 0, "checksum": "aa"`:                                                  "",
		`"status": "active", "size": 0, "os_hash_algo": "sha256", "os_hash_value": "bb"`:                   "",
		`"status": "active", "size": 0, "os_hash_algo": "sha384", "os_hash_value": "cc", "checksum": "aa"`: "",
		`"status": "active", "size": 0, "os_hash_algo": "sha256", "os_hash_value": "cc", "checksum": "aa"`: "does not show the size and hash",
		`"status": "active", "size": 1, "checksum": "aa"`:                                                  "does not show the size and hash",
		`"status": "active", "size": 0`:                                                                    "does not show the size and hash",
		`"status": "killed"`:                                                                               "set it to killed",
		`"status": "saving"`:                                                                               "still saving, not active",
	} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			switch requests.Add(1) {
			case 1:
				fmt.Fprint(w, `{"status": "queued"}`)
			case 2:
				w.WriteHeader(http.StatusNoContent)
			case 3:
				fmt.Fprint(w, `{"status": "saving"}`)
			default:
				fmt.Fprint(w, "{"+after+"}")
			}
		}))
		client := &gophercloud.ServiceClient{ProviderClient: &gophercloud.ProviderClient{}, Endpoint: server.URL + "/"}
		store := Store{client: client, pause: time.Millisecond, activeLimit: time.Minute}
		if strings.Contains(after, "saving") {
			store.activeLimit = 20 * time.Millisecond
		}
		_, err := store.Upload(t.Context(), NewImage{ID: "x", File: &diskimage.File{Hashes: diskimage.Hashes{"md5": "aa", "sha256": "bb"}}}, nil)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v", after, err)
		}
		server.Close()
	}
}

func TestADoubtfulImageGetsAWarningAndNoFault(t *testing.T) {
	for _, c := range []struct {
		image images.Image
		want  string
	}{
		{images.Image{DiskFormat: "qcow2", SizeBytes: 1 << 20, VirtualSize: 1 << 30}, ""},
		{images.Image{DiskFormat: "qcow2", Properties: map[string]any{"block_device_mapping": "[]"}}, ""},
		{images.Image{DiskFormat: "qcow2", SizeBytes: 1 << 20}, "no virtual size"},
		{images.Image{DiskFormat: "raw", SizeBytes: 1<<20 + 1, ID: "x"}, "truncated. `kcl image check x` reads it."},
	} {
		c.image.Status = images.ImageStatusActive
		if got, err := Warning(c.image), Fault(c.image); err != nil || (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %q and %v", c.image, got, err)
		}
	}
}
