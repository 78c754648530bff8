package mirror

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The keys under which tools look for an image's name, and kcl's own for the
// digest that the publisher gives it.
const (
	nameKey           = "org.opencontainers.image.ref.name"
	containerdNameKey = "io.containerd.image.name"
	publishedKey      = "kcl.published.digest"
)

const indexFile = ImagesDir + "/index.json"

func blobPath(digest v1.Hash) string {
	return ImagesDir + "/blobs/" + digest.Algorithm + "/" + digest.Hex
}

// entries lists the layout's images. A damaged index lists none, and is rewritten.
func (f store) entries() ([]v1.Descriptor, error) {
	text, err := f.read(indexFile)
	if index, damage := v1.ParseIndexManifest(bytes.NewReader(text)); damage == nil {
		return index.Manifests, err
	}
	return nil, err
}

func named(image Image) func(v1.Descriptor) bool {
	return func(entry v1.Descriptor) bool { return entry.Annotations[nameKey] == image.Name }
}

// entry returns a zero descriptor for an image that the layout lacks.
func (f store) entry(image Image) (v1.Descriptor, error) {
	entries, err := f.entries()
	if i := slices.IndexFunc(entries, named(image)); i >= 0 {
		return entries[i], nil
	}
	return v1.Descriptor{}, err
}

// addEntry adds an image, all of whose blobs are saved, to the layout's index.
func (f store) addEntry(image Image, entry v1.Descriptor) error {
	entries, err := f.entries()
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(entries, named(image)); i >= 0 {
		entries[i] = entry
	} else {
		entries = append(entries, entry)
	}
	text, err := indexOf(entries)
	if err == nil {
		err = f.write(ImagesDir+"/oci-layout", `{"imageLayoutVersion":"1.0.0"}`)
	}
	if err != nil {
		return err
	}
	return f.write(indexFile, string(text))
}

func indexOf(manifests []v1.Descriptor) ([]byte, error) {
	return json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: manifests})
}

func (f store) holds(ctx context.Context, blob v1.Descriptor) bool {
	sum, _ := f.hash(ctx, blobPath(blob.Digest))
	return sum != "" && sum == blob.Digest.Hex
}

// parts lists what a saved manifest or index refers to. Any other blob has none.
func (f store) parts(blob v1.Descriptor) ([]v1.Descriptor, error) {
	if !isManifest(blob) {
		return nil, nil
	}
	text, err := f.read(blobPath(blob.Digest))
	if err != nil {
		return nil, err
	}
	var manifest struct {
		Manifests, Layers []v1.Descriptor
		Config            v1.Descriptor
	}
	if err := json.Unmarshal(text, &manifest); err != nil {
		return nil, refuse(checkImage, "its manifest is malformed: %w", err)
	}
	// Windows' base layers may not be copied.
	return slices.DeleteFunc(slices.Concat(manifest.Manifests, manifest.Layers, []v1.Descriptor{manifest.Config}), func(part v1.Descriptor) bool {
		return part.Digest.Hex == "" || !part.MediaType.IsDistributable()
	}), nil
}

func isManifest(blob v1.Descriptor) bool { return blob.MediaType.IsIndex() || blob.MediaType.IsImage() }

// walk checks a blob and all that it refers to, calls repair for each that is missing or
// damaged, and returns their total size.
func (f store) walk(ctx context.Context, blob v1.Descriptor, repair func(v1.Descriptor) error) (int64, error) {
	if !f.holds(ctx, blob) {
		if err := repair(blob); err != nil {
			return 0, err
		}
	}
	parts, err := f.parts(blob)
	total := blob.Size
	for _, part := range parts {
		size, err := f.walk(ctx, part, repair)
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, err
}
