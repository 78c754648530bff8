package oci

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

type taggedImage struct {
	tag    name.Tag
	digest v1.Hash
}

func blobDir(layoutDir string) string {
	return filepath.Join(layoutDir, "blobs", "sha256")
}

// readIndex returns those images of a layout that have a name and a tag.
func readIndex(dir string) ([]taggedImage, error) {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	var images []taggedImage
	for _, entry := range manifest.Manifests {
		reference := entry.Annotations[containerdNameKey]
		// Some tools put the whole reference under refNameKey, others just the tag.
		if other := entry.Annotations[refNameKey]; reference == "" && strings.ContainsAny(other, "/:") {
			reference = other
		}
		if tag, err := name.NewTag(reference); err == nil {
			images = append(images, taggedImage{tag, entry.Digest})
		}
	}
	return images, nil
}

// readManifest reads an image manifest or an index, and fills in the media
// type, which OCI lets them leave out.
func readManifest(path string) (manifest v1.Manifest, raw []byte, err error) {
	if raw, err = os.ReadFile(path); err != nil {
		return manifest, nil, err
	}
	if err := json.Unmarshal(raw, &manifest); err != nil || manifest.SchemaVersion != 2 {
		return manifest, nil, errors.New(filepath.Base(path) + " is not a manifest")
	}
	switch {
	case manifest.MediaType != "":
	case manifest.Config.Size == 0:
		manifest.MediaType = types.OCIImageIndex
	default:
		manifest.MediaType = types.OCIManifestSchema1
	}
	return manifest, raw, nil
}
