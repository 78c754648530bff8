// Package disktest builds small disk images for tests.
package disktest

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// Size is that of every raw disk here.
const Size = 1 << 20

// FirstEntry is the offset of the MBR's first entry, which has 16 bytes.
const FirstEntry = 446

// With returns a copy of data with the patch at an offset.
func With(data []byte, offset int, patch string) []byte {
	data = bytes.Clone(data)
	copy(data[offset:], patch)
	return data
}

func withEntry(kind byte, start, sectors uint32) []byte {
	disk := make([]byte, Size)
	copy(disk[FirstEntry:], []byte{0, 0, 2, 0, kind})
	binary.LittleEndian.PutUint32(disk[FirstEntry+8:], start)
	binary.LittleEndian.PutUint32(disk[FirstEntry+12:], sectors)
	disk[510], disk[511] = 0x55, 0xaa
	return disk
}

// MBR returns a raw disk with one partition.
func MBR() []byte { return withEntry(0x83, 64, Size/512-64) }

// GPT returns a raw disk with one partition, after edit has seen its entry.
func GPT(edit ...func(entry []byte)) []byte {
	const last = Size/512 - 1
	disk, le := withEntry(0xee, 1, last), binary.LittleEndian
	header, entries := disk[512:512+92], disk[1024:1024+4*128]
	copy(entries, "a partition type")
	le.PutUint64(entries[32:], 64)
	le.PutUint64(entries[40:], last-34)
	for _, change := range edit {
		change(entries[:128])
	}
	copy(header, "EFI PART\x00\x00\x01\x00\x5c")
	le.PutUint64(header[24:], 1)
	le.PutUint64(header[32:], last)
	le.PutUint64(header[72:], 2)
	le.PutUint32(header[80:], 4)
	le.PutUint32(header[84:], 128)
	le.PutUint32(header[88:], crc32.ChecksumIEEE(entries))
	le.PutUint32(header[16:], crc32.ChecksumIEEE(header))
	return disk
}

// Hybrid returns a raw disk whose MBR has an entry beside the protective one.
func Hybrid() []byte { return With(GPT(), FirstEntry+16+4, "\x0c") }

// LikeFlatcar returns a raw disk with the hybrid MBR that Flatcar's cgpt writes:
// the bootable partition comes first, and the protective entry second.
func LikeFlatcar() []byte {
	return With(GPT(), FirstEntry, "\x80\x01\x02\x00\x0c\x1f\x3d\x00\x40\x00\x00\x00\x9e\x07\x00\x00"+
		"\x00\x00\x02\x00\xee\x01\x01\x00\x01\x00\x00\x00\x3f\x00\x00\x00")
}

// QCOW2 wraps a raw disk, with its first cluster compressed and the others plain.
// It has no reference counts, which only a writer needs.
func QCOW2(raw []byte) []byte {
	const cluster = 64 << 10
	file, be := make([]byte, 3*cluster), binary.BigEndian
	copy(file, "QFI\xfb\x00\x00\x00\x03")
	be.PutUint32(file[20:], 16)
	be.PutUint64(file[24:], uint64(len(raw)))
	be.PutUint32(file[36:], 1)
	be.PutUint64(file[40:], cluster)
	be.PutUint64(file[cluster:], 2*cluster)
	for i, data := range slices.Collect(slices.Chunk(raw, cluster)) {
		entry := uint64(len(file))
		if i == 0 {
			var packed bytes.Buffer
			w, _ := flate.NewWriter(&packed, flate.BestSpeed)
			_, _ = w.Write(data) // A buffer takes everything.
			w.Close()
			data, entry = packed.Bytes(), entry|1<<62|uint64((packed.Len()-1)/512)<<54
		}
		be.PutUint64(file[2*cluster+8*i:], entry)
		file = append(append(file, data...), make([]byte, cluster-len(data))...)
	}
	return file
}

// Gzip packs data.
func Gzip(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(data) // A buffer takes everything.
	w.Close()
	return packed.Bytes()
}
