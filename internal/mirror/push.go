package mirror

import (
	"context"
	"io"
	"net/http"
	"path"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"example.com/kcl/internal/download"
)

// Pushed is the result of a push.
type Pushed struct {
	Registry string `json:"registry"`
	Images   []Item `json:"images"`
}

// Push copies the list's images from dir to a registry, after checking them all.
// It does not write to dir, which may be on a medium that is read-only.
func Push(ctx context.Context, list List, dir, address string, transport download.Transport, progress download.Progress) (Pushed, error) {
	to, err := newRegistry("the address to push to", address, transport)
	if err != nil {
		return Pushed{}, err
	}
	pushed := Pushed{Registry: to.host, Images: []Item{}}
	var jobs []job
	for _, image := range list.Images {
		entry, size, err := store(dir).check(ctx, image, list.Architectures)
		if err != nil {
			return pushed, err
		}
		jobs = append(jobs, job{to.locate(image.Name), func(ctx context.Context) error {
			transferred, err := store(dir).push(ctx, image, entry, to, progress)
			if err == nil {
				pushed.Images = append(pushed.Images, imageItem(image, entry, size, transferred))
			}
			return explainRegistry(err, "Check that the registry accepts pushes to that path, and OCI indexes. Then run the same command again.")
		}})
	}
	err = runAll(ctx, jobs)
	return pushed, err
}

func (f store) check(ctx context.Context, image Image, architectures []string) (entry v1.Descriptor, size int64, err error) {
	const fix = "Run `kcl mirror fetch` into that directory, with the same cluster file and --arch."
	if entry, _ = f.entry(image); f.covers(ctx, image, entry, architectures) {
		size, err = f.walk(ctx, entry, func(blob v1.Descriptor) error {
			return refuse(fix, "%s, a part of %s, is missing or damaged", f.path(blobPath(blob.Digest)), image.Name)
		})
	} else {
		err = refuse(fix, "%s does not hold %s for %s", f, image.Name, lacking(f.architectures(ctx, entry), architectures))
	}
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	return entry, size, err
}

func (f store) push(ctx context.Context, image Image, entry v1.Descriptor, to registry, progress download.Progress) (transferred bool, err error) {
	reference, err := to.reference(image.Name)
	if err != nil {
		return false, err
	}
	// If this request fails, the push reports the reason.
	if there, err := remote.Head(reference, to.options(ctx)...); err == nil && there.Digest == entry.Digest {
		return false, nil
	}
	content, err := f.open(entry)
	if err != nil {
		return false, err
	}
	sent := &uploadCounter{RoundTripper: to, stage: path.Base(image.Name), progress: progress}
	if err := remote.Push(reference, content, append(to.options(ctx), remote.WithTransport(sent))...); err != nil {
		return false, err
	}
	sent.end()
	return true, nil
}

func (f store) open(entry v1.Descriptor) (remote.Taggable, error) {
	index, err := layout.ImageIndexFromPath(f.path(ImagesDir))
	switch {
	case err != nil:
		return nil, err
	case entry.MediaType.IsIndex():
		return index.ImageIndex(entry.Digest)
	}
	return index.Image(entry.Digest)
}

// uploadCounter reports the bytes that are sent through it. The total is not known before the end,
// because blobs that the registry already has are not sent.
type uploadCounter struct {
	http.RoundTripper
	stage    string
	progress download.Progress

	mu   sync.Mutex
	done int64
}

func (t *uploadCounter) RoundTrip(request *http.Request) (*http.Response, error) {
	if body := request.Body; body != nil && body != http.NoBody && t.progress != nil {
		request = request.WithContext(request.Context())
		request.Body = struct {
			io.Reader
			io.Closer
		}{io.TeeReader(body, t), body}
	}
	return t.RoundTripper.RoundTrip(request)
}

func (t *uploadCounter) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done += int64(len(p))
	t.progress(t.stage, t.done, -1)
	return len(p), nil
}

func (t *uploadCounter) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.progress != nil {
		t.progress(t.stage, t.done, t.done)
	}
}
