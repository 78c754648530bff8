package glance

import (
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/failure"
)

// Fault says why an image cannot be a bootable disk, judging only by Glance's record.
func Fault(image images.Image) error {
	const replace = "Use another image, or upload it again with `kcl image import`, which checks the file."
	switch {
	case image.Status != images.ImageStatusActive:
		return failure.Refuse(statusFix(image.Status), "image %q is %s, not active", image.Name, image.Status)
	case isVolumeSnapshot(image):
		return nil
	case !isDiskFormat(image.DiskFormat):
		return failure.Refuse("Use a cloud image in qcow2 or raw form.", "image %q has the format %q, which is not a whole disk", image.Name, image.DiskFormat)
	case image.SizeBytes < diskimage.MinSize:
		return failure.Refuse(replace, "image %q holds only %d bytes, too few for an operating system: it may be the error page of a failed download", image.Name, image.SizeBytes)
	}
	return nil
}

// Warning says what is doubtful about an image that has no fault, or is empty.
func Warning(image images.Image) string {
	if doubt := imageDoubt(image); doubt != "" {
		return fmt.Sprintf("%s `kcl image check %s` reads it.", doubt, image.ID)
	}
	return ""
}

func imageDoubt(image images.Image) string {
	switch {
	case isVolumeSnapshot(image):
		return ""
	case image.DiskFormat == diskimage.QCOW2 && image.VirtualSize == 0:
		return fmt.Sprintf("Glance shows no virtual size for image %q: its content may not be qcow2, or the upload is old.", image.Name)
	case image.DiskFormat == diskimage.Raw && image.SizeBytes%512 != 0:
		return fmt.Sprintf("Image %q is declared raw but is not a whole number of sectors: it may be compressed or truncated.", image.Name)
	}
	return ""
}

// isVolumeSnapshot reports whether the image's data is in Cinder.
func isVolumeSnapshot(image images.Image) bool {
	return image.SizeBytes == 0 && image.Properties["block_device_mapping"] != nil
}

// isDiskFormat leaves out installers (iso), kernels (aki) and ramdisks (ari).
func isDiskFormat(format string) bool {
	return format != "" && !slices.Contains([]string{"iso", "aki", "ari"}, format)
}

func statusFix(status images.ImageStatus) string {
	switch status {
	case images.ImageStatusQueued:
		return "The image has no data yet. Wait for its upload, or use another image."
	case images.ImageStatusSaving, images.ImageStatusImporting, "uploading":
		return "Wait until the image is active, or use another image."
	}
	return "Use another."
}
