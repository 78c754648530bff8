package diskimage

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"io"

	"github.com/klauspost/compress/zstd"
)

const qcow2Magic = "QFI\xfb"

// The incompatible features of qcow2 version 3.
const (
	featureDirty = 1 << iota
	featureCorrupt
	featureDataFile
	featureZstd
)

// The parts of an entry in an L1 or L2 table.
const (
	entryZero       = 1
	entryOffset     = 0x00fffffffffffe00
	entryCompressed = 1 << 62
	entryOnlyUser   = 1 << 63
)

// maxL1Entries is QEMU's own limit.
const maxL1Entries = 4 << 20

type qcow2Header struct {
	Magic, Version uint32
	BackingOffset  uint64
	_              uint32
	ClusterBits    uint32
	VirtualSize    uint64
	Encryption     uint32
	L1Entries      uint32
	L1Offset       uint64
	// The refcount table leads to each cluster's reference count.
	CountTableOffset              uint64
	CountTableClusters, Snapshots uint32
	_                             uint64
	// The rest is there from version 3 on.
	Features, _, _ uint64
	CountOrder     uint32
}

// qcow2 reads the disk inside a qcow2 file.
type qcow2 struct {
	file              io.ReaderAt
	header            qcow2Header
	size, virtualSize int64
	clusterBits       uint32
	zstd              bool
	l1                []byte
}

func isQCOW2(head []byte) bool { return bytes.HasPrefix(head, []byte(qcow2Magic)) }

func damaged(format string, args ...any) error {
	return refuse(fetchAgain, "it is a damaged qcow2 image: "+format, args...)
}

func openQCOW2(file io.ReaderAt, size int64) (*qcow2, error) {
	var h qcow2Header
	data, err := readAt(file, 0, int64(binary.Size(h)))
	if err != nil {
		return nil, err
	}
	if _, err := binary.Decode(data, binary.BigEndian, &h); err != nil {
		return nil, err
	}
	if h.Version == 2 {
		h.Features = 0
	}
	if err := h.check(); err != nil {
		return nil, err
	}
	q := &qcow2{file: file, header: h, size: size, virtualSize: int64(h.VirtualSize), clusterBits: h.ClusterBits, zstd: h.Features&featureZstd != 0}
	if h.L1Offset > uint64(size) || int64(h.L1Offset)+8*int64(h.L1Entries) > size {
		return nil, truncated("its cluster table")
	}
	if q.l1, err = readAt(file, int64(h.L1Offset), 8*int64(h.L1Entries)); err != nil {
		return nil, err
	}
	return q, q.checkComplete()
}

// check refuses what OpenStack's format inspector refuses, and what QEMU could not open.
func (h qcow2Header) check() error {
	const rewrite = "Write a plain copy with `qemu-img convert -O qcow2`, and use that."
	switch {
	case h.Version != 2 && h.Version != 3:
		return refuse(rewrite, "it is qcow version %d, and Nova accepts only 2 and 3", h.Version)
	case h.BackingOffset != 0:
		return refuse(rewrite, "it has a backing file, which Nova refuses")
	case h.Features&featureDataFile != 0:
		return refuse(rewrite, "it has an external data file, which Nova refuses")
	case h.Encryption != 0:
		return refuse(useCloudImage, "it is encrypted")
	case h.Features&featureCorrupt != 0:
		return damaged("QEMU has marked it as corrupt")
	case h.Features&^(featureDirty|featureZstd) != 0:
		return refuse(rewrite, "it uses qcow2 features that Nova refuses, such as extended L2 entries (bits %#x)", h.Features)
	case h.ClusterBits < 9 || h.ClusterBits > 21:
		return damaged("its clusters are of 2^%d bytes", h.ClusterBits)
	case h.L1Entries > maxL1Entries, h.VirtualSize > uint64(h.L1Entries)<<(2*h.ClusterBits-3):
		return damaged("a table of %d entries does not fit a disk of %d bytes", h.L1Entries, h.VirtualSize)
	}
	return nil
}

func (q *qcow2) clusterSize() int64 { return 1 << q.clusterBits }

// checkComplete detects a truncated file, which the header alone does not reveal.
func (q *qcow2) checkComplete() error {
	room := q.size
	for at := 0; at < len(q.l1); at += 8 {
		offset := int64(binary.BigEndian.Uint64(q.l1[at:]) & entryOffset)
		if offset == 0 {
			continue
		}
		if offset+q.clusterSize() > q.size {
			return truncated("a cluster table")
		}
		// This also bounds the work by the file's size.
		if room -= q.clusterSize(); room < 0 {
			return damaged("its cluster tables overlap")
		}
		table, err := readAt(q.file, offset, q.clusterSize())
		if err != nil {
			return err
		}
		for ; len(table) > 0; table = table[8:] {
			if q.isMissing(binary.BigEndian.Uint64(table)) {
				return truncated("a part of its disk")
			}
		}
	}
	return nil
}

// isMissing reports whether an entry's data lies past the end of the file. Like QEMU, it lets the file end within a plain cluster, or
// within the last sector of a compressed one.
func (q *qcow2) isMissing(entry uint64) bool {
	start, length := q.extent(entry)
	if entry&entryCompressed != 0 {
		start = max(start, start+length-sectorSize)
	}
	return length > 0 && start >= q.size
}

// extent says where in the file an L2 entry's data is. A cluster of zeros has no length.
func (q *qcow2) extent(entry uint64) (start, length int64) {
	if entry&entryCompressed != 0 {
		countBits := q.clusterBits - 8
		offsetBits := 62 - countBits
		start = int64(entry & (1<<offsetBits - 1))
		sectors := int64(entry>>offsetBits&(1<<countBits-1)) + 1
		return start, sectors*sectorSize - start%sectorSize
	}
	if entry&entryZero != 0 || entry&entryOffset == 0 {
		return 0, 0
	}
	return int64(entry & entryOffset), q.clusterSize()
}

func (q *qcow2) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if at >= q.virtualSize {
			return n, io.EOF
		}
		cluster, err := q.cluster(at >> q.clusterBits)
		if err != nil {
			return n, err
		}
		cluster = cluster[at%q.clusterSize():]
		n += copy(p[n:], cluster[:min(int64(len(cluster)), q.virtualSize-at)])
	}
	return n, nil
}

func (q *qcow2) cluster(index int64) ([]byte, error) {
	cluster, perTable := make([]byte, q.clusterSize()), q.clusterSize()/8
	table := int64(binary.BigEndian.Uint64(q.l1[index/perTable*8:]) & entryOffset)
	if table == 0 {
		return cluster, nil
	}
	data, err := readAt(q.file, table+index%perTable*8, 8)
	if err != nil {
		return nil, err
	}
	entry := binary.BigEndian.Uint64(data)
	start, length := q.extent(entry)
	if data, err = readAt(q.file, start, max(0, min(length, q.size-start))); err != nil {
		return nil, err
	}
	if entry&entryCompressed == 0 {
		copy(cluster, data)
	} else if err := q.inflate(cluster, data); err != nil {
		return nil, damaged("cluster %d does not unpack: %v", index, err)
	}
	return cluster, nil
}

func (q *qcow2) inflate(cluster, data []byte) error {
	if !q.zstd {
		_, err := io.ReadFull(flate.NewReader(bytes.NewReader(data)), cluster)
		return err
	}
	decoder, err := zstd.NewReader(bytes.NewReader(data), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(16<<20))
	if err != nil {
		return err
	}
	defer decoder.Close()
	_, err = io.ReadFull(decoder, cluster)
	return err
}
