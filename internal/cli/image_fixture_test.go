package cli

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/imagedata"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/disktest"
)

const (
	imageName = "debian-13-generic-arm64"
	imageFile = imageName + ".qcow2"
)

// imageWorld is a world with a publisher's web server, and a look into Glance.
type imageWorld struct {
	*world
	site      *http.ServeMux
	publisher *httptest.Server
	// good is the path of a sound image, and data its content.
	good string
	data []byte
}

func newImageWorld(t *testing.T) *imageWorld {
	w := &imageWorld{world: newWorld(t, api.Options{PageSize: 2}), site: http.NewServeMux(), data: disktest.QCOW2(disktest.GPT())}
	w.publisher = httptest.NewServer(w.site)
	t.Cleanup(w.publisher.Close)
	w.env["TMPDIR"], w.good = t.TempDir(), w.file(imageFile, w.data)
	return w
}

func imageSum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func (w *imageWorld) file(name string, data []byte) string {
	path := filepath.Join(w.TempDir(), name)
	w.check(os.WriteFile(path, data, 0o600))
	return path
}

func (w *imageWorld) publish(name string, data []byte) string {
	w.site.HandleFunc("/"+name, func(rw http.ResponseWriter, r *http.Request) {
		http.ServeContent(rw, r, "", time.Time{}, bytes.NewReader(data))
	})
	return w.publisher.URL + "/" + name
}

func (w *imageWorld) importing(source string, flags ...string) result {
	return runWith(Process{Args: append([]string{"image", "import", "--yes", source}, flags...), Signals: w.signals}, w.env)
}

// own lists the project's images.
func (w *imageWorld) own() []images.Image {
	s := w.session(api.MemberCloud)
	pages, err := images.List(s.Image, images.ListOpts{Owner: s.Project.ID}).AllPages(w.Context())
	w.check(err)
	found, err := images.ExtractImages(pages)
	w.check(err)
	return found
}

// holds demands that many images in the project, no temporary file, and no note of an import.
func (w *imageWorld) holds(count int) []images.Image {
	w.Helper()
	found := w.own()
	temporary, _ := os.ReadDir(w.env["TMPDIR"])
	notes, _ := filepath.Glob(filepath.Join(w.env["KCL_HOME"], "imports", "*", "*"))
	if len(found) != count || len(temporary)+len(notes) > 0 {
		w.Fatalf("want %d images and no files, got %+v, %v and %v", count, found, temporary, notes)
	}
	return found
}

func (w *imageWorld) holdsOnly(data []byte) images.Image {
	w.Helper()
	image := w.holds(1)[0]
	body, err := imagedata.Download(w.Context(), w.session(api.MemberCloud).Image, image.ID).Extract()
	w.check(err)
	defer body.Close()
	if got, _ := io.ReadAll(body); !bytes.Equal(got, data) || image.Status != images.ImageStatusActive {
		w.Fatalf("the image has other data, or is not active: %+v", image)
	}
	return image
}

// upload makes an image as a tool with no checks would. Without data it stays queued.
func (w *imageWorld) upload(opts images.CreateOpts, data []byte) string {
	client := w.session(api.MemberCloud).Image
	opts.ContainerFormat = "bare"
	image, err := images.Create(w.Context(), client, opts).Extract()
	w.check(err)
	if data != nil {
		w.check(imagedata.Upload(w.Context(), client, image.ID, bytes.NewReader(data)).Err)
	}
	return image.ID
}

func isImageUpload(r *http.Request) bool {
	return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/file")
}

// onUpload lets handle answer each upload in the cloud's place.
func (w *imageWorld) onUpload(handle interceptor) {
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if isImageUpload(r) {
			handle(rw, r, cloud)
		} else {
			cloud.ServeHTTP(rw, r)
		}
	})
}

type imageBodyFunc func([]byte) (int, error)

func (f imageBodyFunc) Read(p []byte) (int, error) { return f(p) }

// stallUploads keeps each image saving until the test ends, and tells when one is.
func (w *imageWorld) stallUploads() <-chan struct{} {
	saving := make(chan struct{}, 10)
	w.onUpload(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		r.Body = io.NopCloser(imageBodyFunc(func([]byte) (int, error) {
			saving <- struct{}{}
			<-w.Context().Done()
			return 0, io.ErrUnexpectedEOF
		}))
		cloud.ServeHTTP(rw, r)
	})
	return saving
}
