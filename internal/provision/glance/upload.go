package glance

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/imagedata"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/failure"
)

// NewImage describes an image to create.
type NewImage struct {
	// ID is chosen by kcl, so that a repeated request never creates a second image.
	ID, Name string
	// MinDisk is in GB.
	MinDisk    int
	Properties map[string]string
	File       *diskimage.File
}

// Create creates the image's record, with the owner tag and without data.
func (s Store) Create(ctx context.Context, image NewImage) error {
	opts := images.CreateOpts{
		ID: image.ID, Name: image.Name, DiskFormat: image.File.Format, ContainerFormat: "bare", MinDisk: image.MinDisk,
		Properties: map[string]string{importProperty: image.ID, sizeProperty: fmt.Sprint(image.File.Size)},
	}
	maps.Copy(opts.Properties, image.Properties)
	err := s.retry(ctx, func() error {
		err := cloud.Explain(images.Create(ctx, s.client, opts).Err)
		if err == nil {
			return nil
		}
		// This try or an earlier one may have succeeded although its reply was lost.
		if stored, _ := s.Get(ctx, image.ID); stored != nil && stored.IsImported() {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("create image %q: %w", image.Name, err)
	}
	return nil
}

// Upload sends the data, waits until the image is active, and compares Glance's size and hash with the file's.
func (s Store) Upload(ctx context.Context, image NewImage, progress diskimage.Progress) (Image, error) {
	var stored Image
	sent := false
	err := s.retry(ctx, func() (err error) {
		// After an interrupted upload, Glance either resets the image to queued or turns out to have all the data.
		if stored, err = s.awaitSettled(ctx, image.ID, sent); err != nil || stored.IsActive() {
			return err
		}
		data := progress.Watch("upload", io.NewSectionReader(image.File, 0, image.File.Size), image.File.Size)
		if err := imagedata.Upload(ctx, s.client, image.ID, oneWayBody{data}).ExtractErr(); err != nil {
			return explainUpload(err)
		}
		sent = true
		stored, err = s.awaitSettled(ctx, image.ID, sent)
		return err
	})
	if err == nil {
		err = verifyUpload(stored, image.File)
	}
	if err != nil {
		return stored, fmt.Errorf("upload image %q: %w", image.Name, err)
	}
	return stored, nil
}

// oneWayBody keeps gophercloud from sending a body again by itself, while the
// first request may still be reading from it.
type oneWayBody struct{ io.Reader }

func (oneWayBody) Seek(int64, int) (int64, error) {
	return 0, failure.New(failure.Transient, "the login expired during the upload")
}

func explainUpload(err error) error {
	switch err = cloud.Explain(err); cloud.Status(err) {
	case http.StatusRequestEntityTooLarge:
		return failure.New(failure.Failed, "%w", err).WithFix("Delete images that you no longer need, or ask the cloud's operator for more quota.")
	case http.StatusUnsupportedMediaType:
		return failure.New(failure.Failed, "%w", err).WithFix("Ask the cloud's operator which disk formats the cloud accepts.")
	}
	return err
}

// awaitSettled waits until the image is active or, unless its data was sent, queued.
func (s Store) awaitSettled(ctx context.Context, id string, sent bool) (Image, error) {
	const fix = "Run the same command again. If that fails too, ask the cloud's operator."
	for start := time.Now(); ; {
		image, err := s.Get(ctx, id)
		switch {
		case err != nil:
			// Get has already retried, so the error must not count as transient.
			return Image{}, failure.New(failure.Failed, "%w", err)
		case image == nil:
			return Image{}, failure.New(failure.Failed, "someone deleted it meanwhile").WithFix("Run the same command again.")
		case image.IsActive(), image.Status == "queued" && !sent:
			return *image, nil
		case image.Status == "killed", image.Status == "deactivated":
			return *image, failure.New(failure.Failed, "Glance has set it to %s", image.Status).WithFix(fix)
		case time.Since(start) > s.activeLimit:
			return *image, failure.New(failure.Failed, "it is still %s, not active, after %s", image.Status, s.activeLimit).WithFix(fix)
		}
		select {
		case <-ctx.Done():
			return *image, fmt.Errorf("it is still %s, not active: %w", image.Status, ctx.Err())
		case <-time.After(min(s.pause+time.Since(start)/10, 5*time.Second)):
		}
	}
}

func verifyUpload(stored Image, file *diskimage.File) error {
	if stored.Matches(file) {
		return nil
	}
	algorithm, value := stored.Hash()
	return failure.New(failure.Failed, "Glance does not show the size and hash of what was sent").
		WithEvidence([]string{
			fmt.Sprintf("sent   %d bytes, %s %s", file.Size, algorithm, file.Hashes[algorithm]),
			fmt.Sprintf("stored %d bytes, %s %s", stored.Size, algorithm, cmp.Or(value, "none")),
		}).
		WithFix("Check that nothing is writing to the file, and run the same command again.")
}
