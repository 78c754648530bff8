//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"sync"

	"example.com/kcl/internal/sandbox/machine/loop"
)

// drive is a block device of a server.
type drive struct {
	file     string
	readOnly bool
	// name is the device's name in /dev, and link is the path under /dev that udev would give it.
	name, link string
	// device is nil between boots.
	device *loop.Device
}

// drives holds a server's block devices, which may change whether or not it runs.
type drives struct {
	mu   sync.Mutex
	byID map[string]*drive
	// dev is the server's /dev. It is nil between boots.
	dev *os.Root
}

// plugInto gives a new boot its devices.
func (d *drives) plugInto(pid int) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	root, err := os.OpenRoot(fmt.Sprintf("/proc/%d/root", pid))
	if err != nil {
		return err
	}
	defer root.Close()
	if d.dev, err = root.OpenRoot("dev"); err != nil {
		return err
	}
	for _, each := range d.byID {
		if err := d.plug(each); err != nil {
			return err
		}
	}
	return nil
}

func (d *drives) plug(each *drive) (err error) {
	// An earlier boot may have been slow to unmount it.
	if err := d.unplug(context.Background(), each); err != nil {
		return err
	}
	if each.device, err = loop.Attach(each.file, each.readOnly, d.dev, each.name); err != nil {
		return err
	}
	return errors.Join(d.dev.MkdirAll(path.Dir(each.link), 0o755), d.dev.Symlink("../../"+each.name, each.link))
}

func (d *drives) unplug(ctx context.Context, each *drive) error {
	if each.device == nil {
		return nil
	}
	if err := each.device.Detach(ctx); err != nil {
		return err
	}
	if each.device = nil; d.dev == nil {
		return nil
	}
	for _, name := range []string{each.link, each.name} {
		if err := d.dev.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// unplugAll ends a boot.
func (d *drives) unplugAll() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.dev == nil {
		return nil
	}
	var errs []error
	for _, each := range d.byID {
		errs = append(errs, d.unplug(context.Background(), each))
	}
	errs = append(errs, d.dev.Close())
	d.dev = nil
	return errors.Join(errs...)
}

// add plugs in a new drive, or shows the server that the file of a known one has grown.
func (d *drives) add(id string, added drive) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	each, known := d.byID[id]
	if !known {
		each = &added
		d.byID[id] = each
	}
	switch {
	case d.dev == nil:
		return nil
	case each.device != nil:
		return each.device.Grow()
	}
	return d.plug(each)
}

func (d *drives) remove(ctx context.Context, id string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if each, known := d.byID[id]; known {
		if err := d.unplug(ctx, each); err != nil {
			return err
		}
	}
	delete(d.byID, id)
	return nil
}
