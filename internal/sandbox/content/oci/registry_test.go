package oci

import (
	"archive/tar"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, layouts ...string) *httptest.Server {
	t.Helper()
	registry, err := NewRegistry(layouts...)
	must(t, err)
	server := httptest.NewServer(registry)
	t.Cleanup(server.Close)
	return server
}

func pull(t *testing.T, server *httptest.Server, image string) v1.Image {
	t.Helper()
	reference, err := name.ParseReference(server.Listener.Addr().String()+"/"+image, name.Insecure)
	must(t, err)
	pulled, err := remote.Image(reference, remote.WithContext(t.Context()))
	must(t, err)
	return pulled
}

func layoutOf(t *testing.T, images ...Image) string {
	t.Helper()
	dir := t.TempDir()
	must(t, Write(dir, images...))
	return dir
}

func TestPulledImageHoldsWhatWasWritten(t *testing.T) {
	tree := t.TempDir()
	must(t, os.Mkdir(filepath.Join(tree, "doc"), 0o755))
	for _, file := range []string{"dns", "doc/manual"} {
		must(t, os.WriteFile(filepath.Join(tree, file), []byte(file), 0o644))
	}
	below := Layer{"tmp": Directory(0o1777)}
	must(t, below.AddTree(tree, func(dir string) bool { return dir == "doc" }))
	top := Layer{"usr/bin/dns": Binary(filepath.Join(tree, "dns")).WithLowPorts(), "usr/bin/alias": Symlink("dns")}
	server := serve(t, layoutOf(t, Image{Name: "example.com/a/dns:v1", User: "53", Layers: []Layer{below, top}}))

	image := pull(t, server, "a/dns:v1")
	if config, err := image.ConfigFile(); err != nil || config.Config.User != "53" || len(config.RootFS.DiffIDs) != 2 {
		t.Errorf("got the config %+v: %v", config, err)
	}
	files := headers(t, image)
	if files["dns"].Size != 3 || files["doc/manual"].Name != "" || files["tmp"].Mode != 0o1777 ||
		files["usr"].Typeflag != tar.TypeDir || files["usr/bin/alias"].Linkname != "dns" {
		t.Errorf("got the files %+v", files)
	}
	binary := files["usr/bin/dns"]
	wantCapability := "\x01\x00\x00\x02\x00\x04" + strings.Repeat("\x00", 14)
	if binary.Mode != 0o755 || binary.PAXRecords["SCHILY.xattr.security.capability"] != wantCapability {
		t.Errorf("got the program %+v", binary)
	}
}

func headers(t *testing.T, image v1.Image) map[string]tar.Header {
	t.Helper()
	flat := mutate.Extract(image)
	defer flat.Close()
	files := map[string]tar.Header{}
	for archive := tar.NewReader(flat); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return files
		}
		must(t, err)
		files[header.Name] = *header
	}
}

func TestRegistryRoutes(t *testing.T) {
	server := serve(t, layoutOf(t, Image{Name: "registry.k8s.io/pause:1"}, Image{Name: "docker.io/library/busybox:1"}))
	absent := "sha256:" + strings.Repeat("0", 64)
	for route, want := range map[string]int{
		"":                                     http.StatusOK,
		"pause/manifests/1?ns=registry.k8s.io": http.StatusOK,
		"library/busybox/manifests/1?ns=docker.io": http.StatusOK,
		"pause/manifests/1?ns=docker.io":           http.StatusNotFound,
		"pause/manifests/2?ns=registry.k8s.io":     http.StatusNotFound,
		"pause/manifests/" + absent:                http.StatusNotFound,
		"pause/blobs/" + absent:                    http.StatusNotFound,
		"pause/tags/list":                          http.StatusNotFound,
	} {
		response, err := server.Client().Head(server.URL + "/v2/" + route)
		must(t, err)
		response.Body.Close()
		if response.StatusCode != want {
			t.Errorf("%s: got %s, want %d", route, response.Status, want)
		}
	}
}

func TestLaterLayoutWins(t *testing.T) {
	server := serve(t, layoutOf(t, Image{Name: "example.com/app:1", User: "old"}), layoutOf(t, Image{Name: "example.com/app:1", User: "new"}))
	if config, err := pull(t, server, "app:1").ConfigFile(); err != nil || config.Config.User != "new" {
		t.Errorf("got the config %+v: %v", config, err)
	}
}
