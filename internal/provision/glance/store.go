// Package glance looks up, checks and uploads the images that nodes boot from.
package glance

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// importProperty is the owner tag of an image that kcl imported. Its value is the image's own ID, because an
// image that is taken from a server inherits the properties.
const importProperty = "kcl_import"

// sizeProperty holds the number of bytes that kcl intended to upload.
const sizeProperty = "kcl_size"

// Store is Glance, as one project sees it.
type Store struct {
	client *gophercloud.ServiceClient
	// pause is the first delay between two tries, and activeLimit bounds the wait after an upload.
	pause, activeLimit time.Duration
}

// NewStore makes no request.
func NewStore(s *cloud.Session) Store {
	return Store{client: s.Image, pause: 250 * time.Millisecond, activeLimit: 10 * time.Minute}
}

// Image is Glance's record of an image.
type Image struct {
	ID, Name, Status, Format string
	// Size and VirtualSize are in bytes, and 0 where Glance shows none.
	Size, VirtualSize int64
	// MinDisk is in GB, and MinRAM in MB.
	MinDisk, MinRAM int
	Properties      map[string]string
	// Fault says why it cannot be a bootable disk, and Warning what is doubtful.
	Fault   error
	Warning string

	md5 string
}

func storedImage(raw images.Image) Image {
	image := Image{
		ID: raw.ID, Name: raw.Name, Status: string(raw.Status), Format: raw.DiskFormat, Size: raw.SizeBytes, VirtualSize: raw.VirtualSize,
		MinDisk: raw.MinDiskGigabytes, MinRAM: raw.MinRAMMegabytes, Properties: map[string]string{},
		Fault: Fault(raw), Warning: imageDoubt(raw), md5: raw.Checksum,
	}
	for key, value := range raw.Properties {
		if text, ok := value.(string); ok {
			image.Properties[key] = text
		}
	}
	return image
}

// IsActive reports whether the image has its data and may be used.
func (i Image) IsActive() bool { return i.Status == string(images.ImageStatusActive) }

// IsImported reports whether kcl created the image.
func (i Image) IsImported() bool { return i.Properties[importProperty] == i.ID }

// IsIncomplete reports whether kcl created the image and its upload has not succeeded. That includes an image
// that is active because Glance took a truncated upload for a complete one.
func (i Image) IsIncomplete() bool {
	sent, _ := strconv.ParseInt(i.Properties[sizeProperty], 10, 64) // Without the property, no size counts as too small.
	return i.IsImported() && (slices.Contains([]string{"queued", "saving", "killed"}, i.Status) || i.IsActive() && i.Size < sent)
}

// Hash returns the strongest hash that Glance shows and that kcl can also calculate. The value may be empty.
func (i Image) Hash() (algorithm, value string) {
	algorithm, value = strings.ToLower(i.Properties["os_hash_algo"]), i.Properties["os_hash_value"]
	if value != "" && (algorithm == "sha256" || algorithm == "sha512") {
		return algorithm, value
	}
	return "md5", i.md5
}

// Matches reports whether Glance's own size and hash are the file's.
func (i Image) Matches(file *diskimage.File) bool {
	algorithm, value := i.Hash()
	return i.Size == file.Size && strings.EqualFold(value, file.Hashes[algorithm])
}

// retry repeats work while its error is transient.
func (s Store) retry(ctx context.Context, work func() error) error {
	const tries = 6
	for try := 1; ; try++ {
		err := cloud.Explain(work())
		if !failure.Is(err, failure.Transient) || try == tries {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w, after: %w", ctx.Err(), err)
		case <-time.After(min(max(s.pause<<(try-1), failure.Describe(err).RetryAfter), time.Minute)):
		}
	}
}

// get makes one request. It returns nil if there is no such image.
func (s Store) get(ctx context.Context, id string) (*Image, error) {
	raw, err := Get(ctx, s.client, id)
	switch {
	case cloud.Status(err) == http.StatusNotFound:
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("look up image %s: %w", id, cloud.Explain(err))
	}
	return new(storedImage(*raw)), nil
}

// Get returns nil if there is no such image.
func (s Store) Get(ctx context.Context, id string) (image *Image, err error) {
	err = s.retry(ctx, func() (err error) {
		image, err = s.get(ctx, id)
		return err
	})
	return image, err
}

func (s Store) list(ctx context.Context) (all []Image, err error) {
	var found []images.Image
	err = s.retry(ctx, func() (err error) {
		found, err = List(ctx, s.client, images.ListOpts{Limit: 1000})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list images: %w", err)
	}
	for _, raw := range found {
		all = append(all, storedImage(raw))
	}
	return all, nil
}

// Named lists the images that have exactly that name. It does not use Glance's filter, which interprets operators in a name.
func (s Store) Named(ctx context.Context, name string) ([]Image, error) {
	all, err := s.list(ctx)
	return slices.DeleteFunc(all, func(i Image) bool { return i.Name != name }), err
}

// Find returns the one image that has this ID or name.
func (s Store) Find(ctx context.Context, wanted string) (Image, error) {
	if uuid.Validate(wanted) == nil {
		if image, err := s.Get(ctx, wanted); err != nil {
			return Image{}, err
		} else if image != nil {
			return *image, nil
		}
	}
	all, err := s.list(ctx)
	if err != nil {
		return Image{}, err
	}
	return resource.FindNamed("image", wanted, all, func(i Image) state.Named { return state.Named{ID: i.ID, Name: i.Name} })
}

// Remove deletes an image if it exists and kcl imported it.
func (s Store) Remove(ctx context.Context, id string) error {
	return s.retry(ctx, func() error {
		image, err := s.get(ctx, id)
		if err != nil || image == nil || !image.IsImported() {
			return err
		}
		if err := images.Delete(ctx, s.client, id).ExtractErr(); cloud.Status(err) != http.StatusNotFound {
			return err
		}
		return nil
	})
}

// Content reads parts of an image's data, for as long as ctx lasts.
func (s Store) Content(ctx context.Context, id string) io.ReaderAt {
	return imageContent{ctx, s, id}
}

type imageContent struct {
	ctx   context.Context
	store Store
	id    string
}

func (c imageContent) ReadAt(p []byte, offset int64) (int, error) {
	if err := c.store.retry(c.ctx, func() error { return c.read(p, offset) }); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (c imageContent) read(p []byte, offset int64) error {
	client := c.store.client
	response, err := client.Get(c.ctx, client.ServiceURL("images", c.id, "file"), nil, &gophercloud.RequestOpts{
		MoreHeaders:      map[string]string{"Range": fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(p))-1)},
		OkCodes:          []int{http.StatusOK, http.StatusPartialContent, http.StatusNoContent},
		KeepResponseBody: true,
	})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNoContent:
		return errors.New("the image service has no data for it")
	case response.StatusCode == http.StatusOK && offset > 0:
		return errors.New("the image service serves only whole images")
	}
	if _, err = io.ReadFull(response.Body, p); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF // A truncated reply does not mean that the image is truncated.
	}
	return err
}
