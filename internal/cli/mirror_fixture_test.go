package cli

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/kcl/internal/mirror"
	"example.com/kcl/internal/pki"
)

// mirrorWorld is a source of all that a cluster needs, on loopback, and a directory to fetch it into.
type mirrorWorld struct {
	*testing.T
	env          map[string]string
	signals      chan os.Signal
	certificate  tls.Certificate
	source       *httptest.Server
	registry     http.Handler
	cluster, dir string
	// files and images are what the source has, by their paths.
	files  map[string]string
	images map[string]v1.ImageIndex

	mu        sync.Mutex
	requests  []string
	intercept func(http.ResponseWriter, *http.Request) bool
}

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *mirrorWorld) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func newRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

// serveTLS starts a server whose certificate is the same as the source's.
func (w *mirrorWorld) serveTLS(handler http.Handler) *httptest.Server {
	server := httptest.NewUnstartedServer(handler)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{w.certificate}}
	server.StartTLS()
	w.Cleanup(server.Close)
	return server
}

func newMirrorWorld(t *testing.T) *mirrorWorld {
	home := t.TempDir()
	w := &mirrorWorld{
		T: t, env: map[string]string{"KCL_HOME": home, "OS_CLIENT_CONFIG_FILE": filepath.Join(home, "none")}, signals: make(chan os.Signal, 2),
		registry: newRegistry(), cluster: filepath.Join(home, "cluster.yaml"), dir: filepath.Join(home, "saved"),
		files: map[string]string{}, images: map[string]v1.ImageIndex{},
	}
	// The key of httptest's own certificate is an RSA key, whose handshakes are very slow under the race detector.
	w.certificate = sure(sure(sure(pki.NewCA("source")).Issue(pki.Request{Name: "source", Hosts: []string{"127.0.0.1"}})).TLS())
	w.source = w.serveTLS(w)
	w.setFile("")
	list := w.list("--arch", "amd64,arm64")
	for _, file := range list.Files {
		if !file.IsChecksums {
			w.files[file.Path] = "\x7fELF\x00" + strings.Repeat(file.Path, 100)
		}
		if file.Checksums != "" {
			w.files[file.Checksums] += imageSum([]byte(w.files[file.Path])) + "  " + filepath.Base(file.Path) + "\n"
		}
	}
	for _, image := range list.Images {
		w.images[image.Path] = indexFor("amd64", "arm64", "s390x")
		w.publish(image.Path, w.images[image.Path])
	}
	w.asked()
	return w
}

// indexFor returns an image in Docker's formats, as Kubernetes publishes them.
func indexFor(architectures ...string) v1.ImageIndex {
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, arch := range architectures {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: imageFor(arch), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}}})
	}
	return index
}

func imageFor(arch string) v1.Image {
	image := sure(random.Image(2048, 1))
	config := sure(image.ConfigFile()).DeepCopy()
	config.OS, config.Architecture = "linux", arch
	return sure(mutate.ConfigFile(image, config))
}

func at(server *httptest.Server, path string) name.Reference {
	return sure(name.ParseReference(server.Listener.Addr().String() + "/" + path))
}

func (w *mirrorWorld) publish(path string, image remote.Taggable) {
	w.check(remote.Push(at(w.source, path), image, remote.WithTransport(w.source.Client().Transport)))
}

func (w *mirrorWorld) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	if r.URL.Path != "/v2/" {
		w.requests = append(w.requests, r.URL.Path)
	}
	intercept := w.intercept
	w.mu.Unlock()
	switch text, ok := w.files[strings.TrimPrefix(r.URL.Path, "/files/")]; {
	case intercept != nil && intercept(rw, r):
	case ok:
		fmt.Fprint(rw, text)
	default:
		w.registry.ServeHTTP(rw, r)
	}
}

// on lets handle answer each request whose path ends so. A nil handle ends that.
func (w *mirrorWorld) on(suffix string, handle http.HandlerFunc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.intercept = func(rw http.ResponseWriter, r *http.Request) bool {
		taken := handle != nil && strings.HasSuffix(r.URL.Path, suffix)
		if taken {
			handle(rw, r)
		}
		return taken
	}
}

// asked returns the paths that were requested since the last call.
func (w *mirrorWorld) asked() (paths []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	paths, w.requests = w.requests, nil
	return paths
}

// setFile names a mirror that is still empty, as the file of an air-gapped site does.
func (w *mirrorWorld) setFile(rest string) {
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: w.source.Certificate().Raw})
	w.check(os.WriteFile(w.cluster, fmt.Appendf(nil, "%smirrors: {files: '%s/empty', ca: %q}\n%s", minimal, w.source.URL, ca, rest), 0o600))
}

func (w *mirrorWorld) kcl(command string, args ...string) result {
	return runWith(Process{Args: append([]string{"mirror", command, "-f", w.cluster}, args...), Signals: w.signals}, w.env)
}

func (w *mirrorWorld) list(flags ...string) (list mirror.List) {
	w.Helper()
	w.check(json.Unmarshal([]byte(w.kcl("list", append(flags, "-o", "json")...).is(w.T, 0).stdout), &list))
	return list
}

// fetch always names the source, so that no test asks a publisher.
func (w *mirrorWorld) fetch(flags ...string) result {
	return w.kcl("fetch", append([]string{w.dir, "--from-files", w.source.URL + "/files/", "--from-registry", w.source.URL}, flags...)...)
}

// pathOf finds a file of the source by the end of its path.
func (w *mirrorWorld) pathOf(suffix string) string {
	for path := range w.files {
		if strings.HasSuffix(path, suffix) {
			return path
		}
	}
	w.Fatalf("no file ends in %s", suffix)
	return ""
}

func (w *mirrorWorld) saved(suffix string) string {
	return filepath.Join(w.dir, "files", w.pathOf(suffix))
}

// layer is the amd64 layer of an image of the source.
func (w *mirrorWorld) layer(path string) v1.Hash {
	index := w.images[path]
	return sure(sure(index.Image(sure(index.IndexManifest()).Manifests[0].Digest)).Manifest()).Layers[0].Digest
}

func (w *mirrorWorld) blob(digest v1.Hash) string {
	return filepath.Join(w.dir, "images", "blobs", "sha256", digest.Hex)
}

// lacks demands that neither the path nor a part of a download is there.
func (w *mirrorWorld) lacks(path string) {
	w.Helper()
	for _, path := range []string{path, filepath.Join(w.dir, ".kcl", "partial")} {
		if _, err := os.Stat(path); err == nil {
			w.Fatalf("%s is there", path)
		}
	}
}
