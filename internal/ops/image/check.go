// Package image implements `kcl image import`, which uploads a disk image to Glance, and `kcl image check`.
package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/glance"
	"example.com/kcl/internal/session"
)

// readTimeout bounds the reading of an image's headers from Glance.
const readTimeout = 2 * time.Minute

// Facts describes an image in Glance or in a file. An empty field is unknown.
type Facts struct {
	ID     string `json:"id,omitempty"`
	Name   string `json:"name"`
	Status string `json:"status,omitempty"`
	Format string `json:"format,omitempty"`
	// Size and VirtualSize are in bytes.
	Size           int64  `json:"size,omitempty"`
	VirtualSize    int64  `json:"virtualSize,omitempty"`
	PartitionTable string `json:"partitionTable,omitempty"`
	Platform
	MinDisk int `json:"minDiskGB"`
	MinRAM  int `json:"minRamMB"`
}

func factsOf(image glance.Image) Facts {
	f := Facts{ID: image.ID, Name: image.Name, Status: image.Status, MinDisk: image.MinDisk, MinRAM: image.MinRAM}
	f.setDisk(diskimage.Disk{Format: image.Format, Size: image.Size, VirtualSize: image.VirtualSize})
	arch := distro.ArchitectureOfImage(image.Properties, image.Name)
	f.Platform = Platform{distro.Detect(image.Properties["os_distro"], image.Name), image.Properties["os_version"], cmp.Or(glanceArchitecture(arch), arch)}
	return f
}

func (f *Facts) setDisk(disk diskimage.Disk) {
	f.Format, f.Size, f.VirtualSize, f.PartitionTable = disk.Format, disk.Size, disk.VirtualSize, disk.Table
	f.MinDisk = max(f.MinDisk, int((disk.VirtualSize+1<<30-1)>>30))
}

// releaseFault says why `kcl create` would refuse the image's release.
func (f *Facts) releaseFault() error {
	system, _ := distro.Lookup(f.OS) // An unknown OS has no release that is too old.
	if version := system.Version(f.OSVersion, f.Name); system.Releases.IsTooOld(version) {
		return failure.Refuse("Use an image of "+system.Title+" "+system.Releases.Name(system.Releases.Oldest)+" or later.", "it holds %s %s, which is too old", system.Title, version)
	}
	return nil
}

// Verdict says whether an image can boot a node.
type Verdict struct {
	Facts
	Usable bool `json:"usable"`
	// ContentRead is false if the verdict rests only on Glance's record.
	ContentRead bool     `json:"contentRead"`
	Warnings    []string `json:"warnings,omitempty"`
	// Fault is why it is not usable.
	Fault error `json:"-"`
}

// Check examines a local file or, if there is none of that name, an image in Glance.
// Its error means that there is no verdict.
func Check(ctx context.Context, env session.Env, wanted string, progress diskimage.Progress) (v Verdict, err error) {
	switch {
	case download.IsURL(wanted):
		err = failure.New(failure.BadInput, "this command does not accept a URL").WithFix("Use `kcl image import --dry-run URL`.")
	case isImageFile(wanted):
		err = v.checkFile(ctx, wanted, diskimage.Options{TempDir: env.Getenv("TMPDIR"), Progress: progress})
	default:
		err = v.checkStored(ctx, env, wanted)
	}
	if err != nil {
		return v, err
	}
	if v.Fault == nil && v.ContentRead && v.PartitionTable == "" {
		v.Fault = v.about(noPartitionTable())
	}
	v.Fault = cmp.Or(v.Fault, v.about(v.fault()), v.about(v.releaseFault()))
	if v.Usable = v.Fault == nil; v.Usable && v.OS == "" {
		v.Warnings = append(v.Warnings, "The image does not state its operating system, so a cluster file will have to set `os`.")
	}
	return v, nil
}

func isImageFile(name string) bool {
	info, err := os.Stat(name)
	return err == nil && !info.IsDir() || filepath.IsAbs(name) || strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../")
}

func noPartitionTable() error {
	return failure.New(failure.Refused, "it has no partition table, so nothing shows that it is a bootable disk").WithFix("Use a cloud image of a whole disk.")
}

func (v *Verdict) about(fault error) error {
	if fault == nil {
		return nil
	}
	return fmt.Errorf("image %q: %w", v.Name, fault)
}

func (v *Verdict) checkFile(ctx context.Context, path string, o diskimage.Options) error {
	source, err := download.ParseSource(path)
	if err != nil {
		return err
	}
	v.Name, v.Platform, v.ContentRead = source.FileName(), v.orFromName(source.FileName()), true
	file, err := diskimage.Fetch(ctx, source, o)
	if failure.Is(err, failure.Refused) {
		v.Fault = err
		return nil
	} else if err != nil {
		return err
	}
	v.setDisk(file.Disk)
	return file.Close()
}

func (v *Verdict) checkStored(ctx context.Context, env session.Env, wanted string) error {
	project, err := env.LogIn(ctx)
	if err != nil {
		return err
	}
	store := glance.NewStore(project.Cloud)
	image, err := store.Find(ctx, wanted)
	if err != nil {
		return err
	}
	v.Facts, v.Fault = factsOf(image), image.Fault
	switch {
	case v.Fault != nil: // The record is enough.
	case image.Size == 0:
		v.Warnings = append(v.Warnings, "Its content was not checked: it is a volume's snapshot.")
	case image.Format != diskimage.QCOW2 && image.Format != diskimage.Raw && image.Format != "gpt":
		v.Warnings = append(v.Warnings, fmt.Sprintf("Its content was not checked: kcl does not read the format %s.", image.Format))
	default:
		v.checkContent(ctx, store, image)
	}
	return ctx.Err()
}

// checkContent only warns if it cannot read: many clouds let nobody download their images.
func (v *Verdict) checkContent(ctx context.Context, store glance.Store, image glance.Image) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	disk, err := diskimage.Inspect(store.Content(ctx, image.ID), image.Size)
	if odd := diskimage.OddMBR(""); errors.As(err, &odd) && image.Properties[mbrProperty] == diskimage.KeepMBR {
		v.Warnings, err = append(v.Warnings, keptMBR(odd)), nil
	}
	v.ContentRead = err == nil || failure.Is(err, failure.Refused)
	switch {
	case !v.ContentRead:
		v.Warnings = append(v.Warnings, fmt.Sprintf("Its content was not checked: %v.", err))
		if image.Warning != "" {
			v.Warnings = append(v.Warnings, image.Warning)
		}
	case err != nil:
		v.Fault = v.about(err)
	// Newer clouds call a raw disk with a partition table "gpt".
	case (disk.Format == diskimage.QCOW2) != (image.Format == diskimage.QCOW2):
		v.Fault = v.about(failure.New(failure.Refused, "it is declared %s but reads as %s, which Nova refuses", image.Format, disk.Format).
			WithFix("Upload it again with `kcl image import`, which detects the format from the content."))
	default:
		disk.Format = image.Format
		v.setDisk(disk)
	}
}
