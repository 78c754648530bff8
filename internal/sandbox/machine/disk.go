//go:build linux

package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// What a server's directory holds.
const (
	imageLink       = "image" // the overlay's lower layer
	upperDir        = "upper" // what the server has changed
	workDir         = "work"  // the overlay's scratch space
	rootDir         = "root"  // where the server mounts the overlay
	volumesDir      = "volumes"
	privateDir      = "private" // stand-ins for files in /proc
	configDriveDir  = "config-drive"
	configDriveFile = "config-drive.iso"
	consoleFile     = "console.log"
)

// disk is the directory that holds a server's files from one boot to the next.
type disk string

// volumes are the directories of /var/lib that hold overlays of their own,
// whose upper layers the kernel does not allow on the server's overlay.
func volumes() []string { return []string{"containerd", "docker", "kubelet"} }

func (d disk) path(names ...string) string {
	return filepath.Join(string(d), filepath.Join(names...))
}

// create makes what is missing, and keeps what an earlier boot wrote.
func (d disk) create(image string) error {
	image, err := realPath(image)
	if err != nil {
		return fmt.Errorf("find the image: %w", err)
	}
	// Only root may enter: a disk holds keys and set-user-ID binaries.
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	dirs := []string{upperDir, rootDir, privateDir}
	for _, name := range volumes() {
		dirs = append(dirs, filepath.Join(volumesDir, name))
	}
	for _, dir := range dirs {
		// The server sees these modes, so they must not depend on our umask.
		if err := errors.Join(os.MkdirAll(d.path(dir), 0o755), os.Chmod(d.path(dir), 0o755)); err != nil {
			return err
		}
	}
	if err := os.Symlink(image, d.path(imageLink)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func (d disk) remove() error {
	if err := os.RemoveAll(string(d)); err != nil {
		return fmt.Errorf("remove a server's disk: %w", err)
	}
	return nil
}
