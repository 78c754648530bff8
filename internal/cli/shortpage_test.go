package cli

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/api"
)

func TestNewServerThatAListingOmitsIsNotRequestedAgain(t *testing.T) {
	w := newWorld(t, api.Options{BuildTime: time.Second})
	var requests, omissions atomic.Int32
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		switch {
		case r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/servers"):
			requests.Add(1)
		case requests.Load() == 0:
		case strings.HasSuffix(r.URL.Path, "/servers/detail") && omissions.Add(1) <= 2:
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprint(rw, `{"servers": []}`)
			return
		case strings.HasSuffix(r.URL.Path, "/ports") && omissions.Load() <= 2:
			// Real Nova takes a server's port only once the server has a host.
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprint(rw, `{"ports": []}`)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create(minimal+"workers: []").is(t, 0)
	if requests.Load() != 1 {
		t.Errorf("the server was requested %d times", requests.Load())
	}
}

func TestServerThatAListingOmitsMidwayIsStillDeleted(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	var deletes atomic.Int32
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		switch {
		case r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/servers/") && deletes.Add(1) == 1:
			rw.WriteHeader(http.StatusBadGateway)
		case strings.HasSuffix(r.URL.Path, "/servers/detail") && deletes.Load() > 0 && deletes.Load() <= 3:
			rw.Header().Set("Content-Type", "application/json")
			fmt.Fprint(rw, `{"servers": []}`)
		default:
			cloud.ServeHTTP(rw, r)
		}
	})
	if r := w.kcl("delete", "demo", "--yes"); deletes.Load() != 4 {
		t.Errorf("%d deletes were sent: %s", deletes.Load(), r)
	}
}

func TestListWhoseMarkerIsDeletedIsReadAgain(t *testing.T) {
	w := newWorld(t, api.Options{PageSize: 2})
	w.create(onVolumes).is(t, 0)
	var hit sync.Map
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if query := r.URL.Query(); query.Has("marker") {
			if _, again := hit.LoadOrStore(r.URL.Path, true); !again {
				query.Set("marker", "00000000-0000-4000-8000-000000000000")
				r.URL.RawQuery = query.Encode()
			}
		}
		cloud.ServeHTTP(rw, r)
	})
	w.env["KCL_HOME"] = t.TempDir()
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(w.empty)
}
