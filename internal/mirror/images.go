package mirror

import (
	"bytes"
	"context"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

const checkImage = "Check the image's name and tag, and that the source has it for each --arch. Then run the same command again."

// pull is the fetching of one image.
type pull struct {
	*fetcher
	image  Image
	from   name.Reference
	puller *remote.Puller
	// transferred is set if any part had to be downloaded.
	transferred bool
}

// image resolves the tag only if the directory lacks an architecture of the image.
// Any other missing or damaged part is downloaded by digest.
func (f *fetcher) image(ctx context.Context, image Image) (err error) {
	p := &pull{fetcher: f, image: image}
	if p.from, err = f.source.reference(image.Source); err != nil {
		return err
	}
	if p.puller, err = remote.NewPuller(f.source.options(ctx)...); err != nil {
		return err
	}
	entry, err := f.store.entry(image)
	if err != nil {
		return err
	}
	if !f.store.covers(ctx, image, entry, f.list.Architectures) {
		if entry, err = p.resolve(ctx, f.store.architectures(ctx, entry)); err != nil {
			return explainRegistry(err, checkImage)
		}
	}
	size, err := f.store.walk(ctx, entry, func(blob v1.Descriptor) error { return p.blob(ctx, blob) })
	if err != nil {
		return explainRegistry(err, checkImage)
	}
	if f.source.plainHTTP && p.transferred && !image.pinned() {
		f.warn("Images came over plain HTTP, so their digests protect against corruption but not against tampering.")
	}
	f.result.Images = append(f.result.Images, imageItem(image, entry, size, p.transferred))
	return f.store.addEntry(image, entry)
}

func imageItem(image Image, entry v1.Descriptor, size int64, transferred bool) Item {
	item := Item{Name: image.Name, Digest: entry.Annotations[publishedKey], Size: size, VerifiedBy: ByDigest, Transferred: transferred}
	if image.pinned() {
		item.VerifiedBy = ByPin
	}
	return item
}

// covers reports whether an entry is intact and has each architecture.
func (f store) covers(ctx context.Context, image Image, entry v1.Descriptor, wanted []string) bool {
	if image.pinned() {
		return strings.HasSuffix(image.Name, "@"+entry.Digest.String())
	}
	return lacking(f.architectures(ctx, entry), wanted) == ""
}

func (f store) architectures(ctx context.Context, entry v1.Descriptor) []string {
	if !f.holds(ctx, entry) {
		return nil
	}
	manifests, _ := f.parts(entry) // An unreadable index has no architectures.
	return architecturesOf(manifests)
}

func architecturesOf(manifests []v1.Descriptor) (architectures []string) {
	for _, manifest := range manifests {
		if platform := manifest.Platform; platform != nil && platform.OS == "linux" {
			architectures = append(architectures, platform.Architecture)
		}
	}
	return architectures
}

func lacking(have, wanted []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(wanted), func(arch string) bool { return slices.Contains(have, arch) }), " or ")
}

// resolve saves an index of the wanted architectures and of those to keep. kcl builds that
// index itself, because registries refuse an index that lists a platform which they
// lack. An image that is pinned by digest must keep its index, and so every platform.
func (p *pull) resolve(ctx context.Context, keep []string) (v1.Descriptor, error) {
	found, err := p.puller.Get(ctx, p.from)
	if err != nil {
		return v1.Descriptor{}, err
	}
	manifests, err := platforms(found)
	if err != nil {
		return v1.Descriptor{}, err
	}
	if missing := lacking(architecturesOf(manifests), p.list.Architectures); missing != "" {
		return v1.Descriptor{}, refuse(checkImage, "it has no build for Linux on %s", missing)
	}
	entry, text := v1.Descriptor{MediaType: found.MediaType}, found.Manifest
	if !p.image.pinned() {
		keep = append(keep, p.list.Architectures...)
		entry.MediaType = types.OCIImageIndex
		if text, err = indexOf(slices.DeleteFunc(manifests, func(m v1.Descriptor) bool {
			return m.Platform == nil || m.Platform.OS != "linux" || !slices.Contains(keep, m.Platform.Architecture)
		})); err != nil {
			return entry, err
		}
	}
	entry.Annotations = map[string]string{nameKey: p.image.Name, containerdNameKey: p.image.Name, publishedKey: found.Digest.String()}
	entry.Digest, entry.Size = v1.Hash{Algorithm: "sha256", Hex: hashOf(string(text))}, int64(len(text))
	return entry, p.save(entry, bytes.NewReader(text))
}

// platforms lists an index's images, or the one image that stands in its place.
func platforms(found *remote.Descriptor) ([]v1.Descriptor, error) {
	switch {
	case found.MediaType.IsIndex():
		index, err := v1.ParseIndexManifest(bytes.NewReader(found.Manifest))
		if err != nil {
			return nil, err
		}
		return index.Manifests, nil
	case !found.MediaType.IsImage():
		return nil, refuse(checkImage, "it is of the type %q, not an image", found.MediaType)
	}
	image, err := found.Image()
	if err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	return []v1.Descriptor{{MediaType: found.MediaType, Digest: found.Digest, Size: found.Size, Platform: config.Platform()}}, nil
}

func (p *pull) blob(ctx context.Context, blob v1.Descriptor) error {
	from := p.from.Context().Digest(blob.Digest.String())
	if isManifest(blob) {
		found, err := p.puller.Get(ctx, from)
		if err != nil {
			return err
		}
		return p.save(blob, bytes.NewReader(found.Manifest))
	}
	layer, err := p.puller.Layer(ctx, from)
	if err != nil {
		return err
	}
	body, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer body.Close()
	content := io.LimitReader(body, blob.Size)
	if !blob.MediaType.IsConfig() {
		content = p.Progress.Watch(path.Base(p.from.Context().Name())+"@"+blob.Digest.Hex[:8], content, blob.Size)
	}
	return p.save(blob, content)
}

func (p *pull) save(blob v1.Descriptor, content io.Reader) error {
	p.transferred = true
	return p.store.save(blobPath(blob.Digest), content, func(sum string, _ int64) error {
		if sum != blob.Digest.Hex {
			return refuse(mismatchFix(File{}), "its blob %s has the wrong digest sha256:%s", blob.Digest, sum)
		}
		return nil
	})
}
