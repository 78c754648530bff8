//go:build linux && e2e

package machine

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/compute"
)

func TestAVolumeKeepsItsData(t *testing.T) {
	const byID = "/dev/disk/by-id/virtio-5d1c0e0a-93b4-4c1e-8"
	dir := t.TempDir()
	h, g := openHost(t, dir), newGuest(t)
	volume := compute.Volume{ID: "5d1c0e0a-93b4-4c1e-8f55-0a6a3b1c9d22", Device: "/dev/vdb", Bytes: 64 << 20}
	must(t, h.Start(t.Context(), g.spec))
	first := g.awaitBoot("")
	g.expect("blkid -p /dev/disk/by-label/config-2", `LABEL="config-2"`)
	g.expect("grep -ac "+serverID+" /dev/disk/by-label/config-2", "1")

	must(t, h.Attach(serverID, volume))
	// The image has no mkfs.ext4, as the CSI driver brings its own.
	file, err := h.volumeFile(volume.ID)
	must(t, errors.Join(err, exec.Command("mkfs.ext4", "-q", file).Run()))
	g.expect("mount "+byID+" /mnt && echo written >/mnt/file && sync && findmnt -no SOURCE /mnt", "/dev/vdb")
	volume.Bytes *= 2
	must(t, h.Attach(serverID, volume))
	g.expect("blockdev --getsize64 /dev/vdb", "134217728")
	briefly, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if err := h.Detach(briefly, serverID, volume.ID); err == nil {
		t.Fatal("a mounted volume was detached")
	}

	must(t, h.Stop(t.Context(), serverID))
	must(t, h.Start(t.Context(), g.spec))
	g.awaitBoot(first)
	g.expect("mount "+byID+" /mnt && cat /mnt/file && umount /mnt", "written")
	must(t, h.Detach(t.Context(), serverID, volume.ID))
	g.expect("test -e /dev/vdb || test -L "+byID+" || echo gone", "gone")

	clone := compute.Volume{ID: "clone", Device: "/dev/vdb", Bytes: volume.Bytes}
	must(t, h.Copy(t.Context(), volume.ID, clone.ID))
	must(t, h.Erase(volume.ID))
	must(t, h.Attach(serverID, clone))
	g.expect("mount /dev/vdb /mnt && cat /mnt/file", "written")

	must(t, h.Close())
	assertNothingLeft(t, dir, h.claim)
	files, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, file := range files {
		if path, _ := os.ReadFile(file); strings.Contains(string(path), h.claim.Name) {
			t.Errorf("a loop device is left for %s", path)
		}
	}
}
