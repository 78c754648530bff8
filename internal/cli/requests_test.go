package cli

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/figures"
)

func TestCreateRepeatsNoListingBeforeItsFirstServer(t *testing.T) {
	w := newWorld(t, api.Options{})
	var requests figures.Requests
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/networks") {
			time.Sleep(600 * time.Millisecond) // Preflight's listings are then too old for a poll.
		}
		requests.Around(cloud).ServeHTTP(rw, r)
	})
	w.create(minimal+"workers: []").is(t, 0)
	seen := requests.Take()
	before := strings.Join(seen[:slices.Index(seen, "POST /compute/v2.1/servers")], "\n")
	for _, listing := range []string{"GET /compute/v2.1/servers/detail", "GET /network/v2.0/security-groups"} {
		if count := strings.Count(before, listing); count != 1 {
			t.Errorf("%s was sent %d times", listing, count)
		}
	}
}

func TestDeleteAsksForAServerOnlyIfNovaMayHaveKeptIt(t *testing.T) {
	for name, seenDeleting := range map[string]bool{"seen deleting": true, "gone at once": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			w.create(minimal+"workers: []").is(t, 0)
			id := w.serverNamed("demo-node-0")
			path := "/compute/v2.1/servers/" + id
			var showDeleting atomic.Bool
			var asked atomic.Int32
			w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
				switch {
				case r.URL.Path == path && r.Method == http.MethodDelete:
					showDeleting.Store(seenDeleting)
				case r.URL.Path == path:
					asked.Add(1)
				case strings.HasSuffix(r.URL.Path, "/servers/detail") && showDeleting.Swap(false):
					rw.Header().Set("Content-Type", "application/json")
					fmt.Fprintf(rw, `{"servers": [{"id": %q, "status": "ACTIVE", "OS-EXT-STS:task_state": "deleting"}]}`, id)
					return
				}
				cloud.ServeHTTP(rw, r)
			})
			w.kcl("delete", "demo", "--yes").is(t, 0)
			if (asked.Load() == 0) != seenDeleting {
				t.Errorf("a listing showed the deletion: %t, and the server was asked for %d times", seenDeleting, asked.Load())
			}
		})
	}
}
