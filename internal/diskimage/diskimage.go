// Package diskimage fetches disk images, and checks that they are bootable images and not other files.
package diskimage

import (
	"errors"
	"fmt"
	"io"

	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
)

// The formats that kcl reads, by Glance's names for them.
const (
	QCOW2 = "qcow2"
	Raw   = "raw"
)

// MinSize is the fewest bytes that could hold an operating system.
const MinSize = 1 << 20

const (
	useCloudImage = "Use the publisher's cloud image for OpenStack, in qcow2 or raw form."
	fetchAgain    = "Download it again, and give its checksum."
)

// Progress receives the progress of a transfer.
type Progress = download.Progress

// Disk describes the disk in an image.
type Disk struct {
	Format string
	// Size is the size of the file, and VirtualSize is the size of the disk that a server sees.
	Size, VirtualSize int64
	// Table is "gpt" or "mbr", or empty if the disk has no partition table.
	Table string
}

// Inspect reads an image's headers and partition table. An invalid image gives an error of the class Refused, whose text is written to
// follow the image's name and a colon. Any other error comes from the reader.
func Inspect(file io.ReaderAt, size int64) (Disk, error) {
	disk := Disk{Format: Raw, Size: size, VirtualSize: size}
	head, err := readAt(file, 0, min(size, headSize))
	if err != nil {
		return disk, err
	}
	subject := "it is"
	if isQCOW2(head) {
		image, err := openQCOW2(file, size)
		if err != nil {
			return disk, err
		}
		file, subject, disk.Format, disk.VirtualSize = image, "its disk holds", QCOW2, image.virtualSize
		if head, err = readAt(file, 0, min(disk.VirtualSize, headSize)); err != nil {
			return disk, err
		}
	}
	if other, ok := recognize(head); ok {
		return disk, refuse(other.fix, "%s %s, not a bootable disk in qcow2 or raw form", subject, other.name)
	}
	if size < MinSize {
		return disk, refuse(useCloudImage, "it holds only %d bytes, too few for an operating system", size)
	}
	disk.Table, err = checkPartitions(file, disk.VirtualSize)
	return disk, err
}

func refuse(fix, format string, args ...any) *failure.Error {
	return failure.New(failure.Refused, format, args...).WithFix("%s", fix)
}

func truncated(what string) error {
	return refuse(fetchAgain, "it is cut short: %s lies past its end", what)
}

// readAt reads exactly that many bytes.
func readAt(r io.ReaderAt, offset, length int64) ([]byte, error) {
	if length == 0 {
		return nil, nil
	}
	data := make([]byte, length)
	switch n, err := r.ReadAt(data, offset); {
	case n == len(data):
		return data, nil
	case errors.Is(err, io.EOF):
		return nil, truncated("a part that it refers to")
	default:
		return nil, err
	}
}

// FormatSize writes a number of bytes for people.
func FormatSize(bytes int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if one := int64(1) << (30 - 10*i); bytes >= one {
			return fmt.Sprintf("%.1f %s", float64(bytes)/float64(one), unit)
		}
	}
	return fmt.Sprintf("%d B", bytes)
}
