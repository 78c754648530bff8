//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"example.com/kcl/internal/sandbox/compute"
)

// virtioSerialLength is how much of a volume's ID fits in the serial number of a virtio disk.
const virtioSerialLength = 20

// Attach gives a server a volume, whose data is in a sparse file.
func (h *Host) Attach(serverID string, volume compute.Volume) error {
	file, err := h.volumeFile(volume.ID)
	if err != nil {
		return err
	}
	if err := resize(file, volume.Bytes); err != nil {
		return fmt.Errorf("create the file of volume %s: %w", volume.ID, err)
	}
	link := "disk/by-id/virtio-" + volume.ID[:min(len(volume.ID), virtioSerialLength)]
	return h.drivesOf(serverID).add(volume.ID, drive{file: file, name: path.Base(volume.Device), link: link})
}

func resize(path string, bytes int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(file.Truncate(bytes), file.Close())
}

// Detach takes a volume from a server, once the server has unmounted it.
func (h *Host) Detach(ctx context.Context, serverID, volumeID string) error {
	return h.drivesOf(serverID).remove(ctx, volumeID)
}

// Copy gives a new volume or snapshot the data of another.
func (h *Host) Copy(ctx context.Context, fromID, toID string) error {
	from, fromErr := h.volumeFile(fromID)
	to, toErr := h.volumeFile(toID)
	if err := errors.Join(fromErr, toErr); err != nil {
		return err
	}
	if _, err := os.Stat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if output, err := exec.CommandContext(ctx, "cp", "--sparse=always", from, to).CombinedOutput(); err != nil {
		return fmt.Errorf("copy the data of %s: %w: %s", fromID, err, output)
	}
	return nil
}

// Erase removes the data of a volume or snapshot.
func (h *Host) Erase(id string) error {
	file, err := h.volumeFile(id)
	if err != nil {
		return err
	}
	return os.RemoveAll(file)
}

func (h *Host) volumeFile(id string) (string, error) {
	if !isPlainName(id) {
		return "", fmt.Errorf("%q is not a volume ID", id)
	}
	return filepath.Join(h.claim.disks(h.store.dir), id+".volume"), nil
}

func (h *Host) drivesOf(serverID string) *drives {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.drives[serverID] == nil {
		h.drives[serverID] = &drives{byID: map[string]*drive{}}
	}
	return h.drives[serverID]
}
