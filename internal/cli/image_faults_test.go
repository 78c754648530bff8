package cli

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/testkit/disktest"
)

func TestImportSurvivesAFaultAtEachWrite(t *testing.T) {
	t.Parallel()
	faults := map[string]interceptor{
		"reply lost": func(_ http.ResponseWriter, r *http.Request, cloud http.Handler) {
			cloud.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		},
		"request lost": func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) },
		"busy": func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			rw.WriteHeader(http.StatusServiceUnavailable)
		},
		"token expired": func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { rw.WriteHeader(http.StatusUnauthorized) },
	}
	for name, fault := range faults {
		for _, method := range []string{http.MethodPost, http.MethodPut} {
			t.Run(name+" "+method, func(t *testing.T) {
				w := newImageWorld(t)
				var struck atomic.Bool
				w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
					if isWrite(r) && r.Method == method && !struck.Swap(true) {
						fault(rw, r, cloud)
						return
					}
					cloud.ServeHTTP(rw, r)
				})
				w.importing(w.good).is(t, 0)
				if w.holdsOnly(w.data); !struck.Load() {
					t.Error("the fault never struck")
				}
			})
		}
	}
}

func TestAFailedUploadLeavesNothing(t *testing.T) {
	w := newImageWorld(t)
	w.onUpload(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		r.Body = io.NopCloser(bytes.NewReader(disktest.With(w.data, len(w.data)-1, "x")))
		cloud.ServeHTTP(rw, r)
	})
	w.importing(w.good).is(t, 1, "does not show the size and hash of what was sent")
	w.holds(0)

	w.onUpload(func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(rw, "Image storage media is full", http.StatusRequestEntityTooLarge)
	})
	w.importing(w.good).is(t, 1, "media is full", "more quota")
	w.holds(0)

	saving := w.stallUploads()
	go func() {
		<-saving
		w.signals <- os.Interrupt
	}()
	w.importing(w.good).is(t, 130, "interrupted")
	w.holds(0)
}

func TestAnImageThatCouldNotBeRemovedGoesWithTheNextImport(t *testing.T) {
	t.Parallel()
	for _, status := range []images.ImageStatus{"queued", "active"} {
		t.Run(string(status), func(t *testing.T) {
			w := newImageWorld(t)
			w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
				if isImageUpload(r) && status == "queued" || r.Method == http.MethodDelete {
					rw.WriteHeader(http.StatusForbidden)
					return
				}
				if isImageUpload(r) {
					r.Body = io.NopCloser(bytes.NewReader(w.data[:1000]))
				}
				cloud.ServeHTTP(rw, r)
			})
			failed, left := w.importing(w.good, "--name", "first"), w.own()[0]
			failed.is(t, 1, "image "+left.ID+" may be left", "openstack image delete "+left.ID)
			if left.Status != status {
				t.Fatalf("it is %s", left.Status)
			}
			w.interceptWith(nil)
			w.importing(w.good).is(t, 0, "- image first")
			w.holdsOnly(w.data)
		})
	}
}

func TestImportLeavesOthersImagesAlone(t *testing.T) {
	const id = "6f1c1b0e-3a55-4c0b-9d5e-0d8a3f1f7c21"
	w := newImageWorld(t)
	w.upload(images.CreateOpts{Name: "by-hand", DiskFormat: "qcow2"}, nil)
	w.upload(images.CreateOpts{Name: "elsewhere", ID: id, DiskFormat: "qcow2", Properties: map[string]string{"kcl_import": id}}, nil)
	w.importing(w.good, "--name", "by-hand").is(t, 3, "another image named", "is queued")
	w.importing(w.good, "--name", "elsewhere").is(t, 3, "another kcl is importing", id)
	w.holds(2)

	// This one appears while kcl downloads.
	w.site.HandleFunc("/late", func(rw http.ResponseWriter, _ *http.Request) {
		w.upload(images.CreateOpts{Name: "late", DiskFormat: "raw"}, nil)
		_, _ = rw.Write(w.data)
	})
	w.importing(w.publisher.URL+"/late", "--checksum", imageSum(w.data)).is(t, 3, "another image named")
	if all := fmt.Sprint(w.holds(3)); strings.Count(all, "kcl_import") != 1 {
		t.Errorf("kcl withdrew the wrong one: %s", all)
	}
}
