package oci

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
)

// Registry is a read-only mirror of every registry that its images name. It
// answers the pull half of the OCI distribution API, under /v2/.
type Registry struct {
	images []taggedImage
	blobs  map[string]string // digest to file
}

// NewRegistry serves the OCI layouts in dirs. If two have the same tag, the
// later one wins.
func NewRegistry(dirs ...string) (*Registry, error) {
	r := &Registry{blobs: map[string]string{}}
	for _, dir := range dirs {
		if err := r.add(dir); err != nil {
			return nil, fmt.Errorf("reading the images in %s: %w", dir, err)
		}
	}
	return r, nil
}

func (r *Registry) add(dir string) error {
	images, err := readIndex(dir)
	if err != nil {
		return err
	}
	r.images = append(r.images, images...)
	blobs, err := os.ReadDir(blobDir(dir))
	for _, blob := range blobs {
		r.blobs["sha256:"+blob.Name()] = filepath.Join(blobDir(dir), blob.Name())
	}
	return err
}

// ServeHTTP answers GET and HEAD; the caller refuses other methods.
func (r *Registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
	route := strings.TrimPrefix(request.URL.Path, "/v2/")
	reference, kind, repository := path.Base(route), path.Base(path.Dir(route)), path.Dir(path.Dir(route))
	switch {
	case route == "":
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintln(w, "{}")
	case kind == "manifests":
		r.serveManifest(w, request, r.resolve(request.URL.Query().Get("ns"), repository, reference))
	case kind == "blobs":
		r.serveBlob(w, request, reference)
	default:
		notFound(w, "UNSUPPORTED", "this registry serves only manifests and blobs")
	}
}

// resolve returns the digest that reference stands for, or "". containerd
// names the mirrored registry in ns; other clients get a match from any.
func (r *Registry) resolve(ns, repository, reference string) string {
	if strings.HasPrefix(reference, "sha256:") {
		return reference
	}
	if ns == "docker.io" {
		ns = name.DefaultRegistry
	}
	for _, image := range slices.Backward(r.images) {
		if tag := image.tag; tag.RepositoryStr() == repository && tag.TagStr() == reference && (ns == "" || ns == tag.RegistryStr()) {
			return image.digest.String()
		}
	}
	return ""
}

func (r *Registry) serveManifest(w http.ResponseWriter, request *http.Request, digest string) {
	manifest, raw, err := readManifest(r.blobs[digest])
	if err != nil {
		notFound(w, "MANIFEST_UNKNOWN", "the sandbox has no such image; add it with `kcl sandbox up --load FILE`")
		return
	}
	w.Header().Set("Content-Type", string(manifest.MediaType))
	w.Header().Set("Docker-Content-Digest", digest)
	http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(raw))
}

func (r *Registry) serveBlob(w http.ResponseWriter, request *http.Request, digest string) {
	file, ok := r.blobs[digest]
	if !ok {
		notFound(w, "BLOB_UNKNOWN", "the sandbox has no such blob")
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Docker-Content-Digest", digest)
	http.ServeFile(w, request, file)
}

func notFound(w http.ResponseWriter, code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusNotFound)
	// A failed write means that the client has gone.
	_ = json.NewEncoder(w).Encode(map[string]any{"errors": []map[string]string{{"code": code, "message": message}}})
}
