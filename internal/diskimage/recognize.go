package diskimage

import (
	"bytes"
	"net/http"
	"strings"

	"example.com/kcl/internal/textfile"
)

// headSize reaches past an ISO's first volume descriptor, the farthest signature.
const headSize = 34 << 10

// kind is a type of file that people mistake for a disk image.
type kind struct{ name, fix string }

type signature struct {
	offset int
	magic  string
	kind
}

func signatures() []signature {
	const (
		convert = "Convert it with `qemu-img convert -O qcow2`, or use the publisher's qcow2 image."
		extract = "Extract the disk image from it, and use that image."
	)
	iso := kind{"an ISO image (a CD or an installer)", useCloudImage}
	vmdk := kind{"a VMDK image", convert}
	return []signature{
		{0, qcow2Magic, kind{"a qcow2 image", useCloudImage}},
		{0, "KDMV", vmdk},
		{0, "# Disk DescriptorFile", vmdk},
		{0, "conectix", kind{"a VHD image", convert}},
		{0, "vhdxfile", kind{"a VHDX image", convert}},
		{0, "QED\x00", kind{"a QED image", convert}},
		{64, "\x7f\x10\xda\xbe", kind{"a VDI image", convert}},
		{0, "LUKS\xba\xbe", kind{"an encrypted LUKS volume", useCloudImage}},
		{257, "ustar", kind{"a tar archive", extract}},
		{0, "PK\x03\x04", kind{"a zip archive", extract}},
		{0, "7z\xbc\xaf\x27\x1c", kind{"a 7-Zip archive", extract}},
		{0, "\x28\xb5\x2f\xfd", kind{"a zstd file", extract}},
		{0, gzipMagic, kind{"a gzip file", extract}},
		{0, bzip2Magic, kind{"a bzip2 file", extract}},
		{0, xzMagic, kind{"an xz file", extract}},
		{0, "hsqs", kind{"a SquashFS file system", useCloudImage}},
		{0, "\x7fELF", kind{"an executable or a kernel", useCloudImage}},
		{514, "HdrS", kind{"a Linux kernel", useCloudImage}},
		{32769, "CD001", iso},
		{32769, "BEA01", iso},
		{32769, "NSR02", iso},
		{32769, "NSR03", iso},
	}
}

// recognize identifies a file that is known not to be a raw disk, by its first bytes.
func recognize(head []byte) (kind, bool) {
	const checkAddress = "Check that the address is the image's own, and needs no login in a browser."
	if len(head) == 0 {
		return kind{"an empty file", fetchAgain}, true
	}
	for _, s := range signatures() {
		if len(head) > s.offset && bytes.HasPrefix(head[s.offset:], []byte(s.magic)) {
			return s.kind, true
		}
	}
	switch media := http.DetectContentType(textfile.Decode(head)); {
	case hasMBR(head):
	case strings.HasPrefix(media, "text/html"):
		return kind{"an HTML page", checkAddress}, true
	case strings.HasPrefix(media, "text/xml"):
		return kind{"an XML document", checkAddress}, true
	case strings.HasPrefix(media, "text/"):
		return kind{"text", checkAddress}, true
	}
	return kind{}, false
}
