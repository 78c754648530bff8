package image

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/glance"
)

// gracePeriod limits a request that must finish despite an interrupt or --timeout.
const gracePeriod = time.Minute

// Run uploads the image, and removes it again if anything fails or ctx ends.
// Cancelling abort gives up that removal too, and leaves it to the next import.
func (im *Import) Run(ctx, abort context.Context, progress diskimage.Progress) error {
	if err := im.removeLeftovers(ctx); err != nil || !im.Report.Upload {
		return err
	}
	r := &im.Report
	image := glance.NewImage{ID: uuid.NewString(), Name: r.Name, MinDisk: r.MinDisk, Properties: r.Properties, File: im.file}
	release, err := im.markers.begin(image.ID)
	if err != nil {
		return err
	}
	// A create that is cut off may still take effect, after the removal has found nothing.
	err = withGrace(abort, func(ctx context.Context) error { return im.store.Create(ctx, image) })
	settled := err == nil || failure.Is(err, failure.Failed) && !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded)
	if err == nil {
		err = im.upload(ctx, image, progress)
	}
	if err != nil {
		if undo := withGrace(abort, func(ctx context.Context) error { return im.store.Remove(ctx, image.ID) }); undo != nil {
			settled, err = false, notRemoved(image.ID, err, undo)
		}
	}
	if release(); settled {
		im.markers.forget(image.ID)
	}
	return err
}

func (im *Import) removeLeftovers(ctx context.Context) error {
	for _, leftover := range im.Report.Removes {
		// Glance may have finished with it since the plan.
		image, err := im.store.Get(ctx, leftover.ID)
		if err == nil && image != nil && image.IsIncomplete() {
			err = im.store.Remove(ctx, leftover.ID)
		}
		if err != nil {
			return fmt.Errorf("remove the incomplete image %s: %w", leftover.ID, err)
		}
	}
	for _, id := range im.abandoned {
		im.markers.forget(id)
	}
	return nil
}

func (im *Import) upload(ctx context.Context, image glance.NewImage, progress diskimage.Progress) error {
	// Glance allows duplicate names. Of two concurrent imports, at least one sees the other here.
	named, err := im.store.Named(ctx, image.Name)
	if err != nil {
		return err
	}
	if named = slices.DeleteFunc(named, func(i glance.Image) bool { return i.ID == image.ID }); len(named) > 0 {
		return nameTaken(named)
	}
	stored, err := im.store.Upload(ctx, image, progress)
	if err == nil {
		im.Report.ID, im.Report.Status = stored.ID, stored.Status
	}
	return err
}

// withGrace runs work until abort is cancelled, but ignores abort's deadline.
func withGrace(abort context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(abort), gracePeriod)
	defer cancel()
	defer context.AfterFunc(abort, func() {
		if errors.Is(abort.Err(), context.Canceled) {
			cancel()
		}
	})()
	return work(ctx)
}

// notRemoved does not wrap an interrupt, which would be shown as that one word.
func notRemoved(id string, cause, undo error) error {
	class := failure.Failed
	if errors.Is(cause, context.Canceled) {
		class, cause = failure.Interrupted, errors.New("interrupted")
	}
	return failure.New(class, "%w\nimage %s may be left in the cloud: %s", cause, id, undo.Error()).
		WithFix("Run `openstack image delete %s`. If the image is incomplete, the next import from this machine removes it too.", id)
}
