package diskimage

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
)

// What to do with an OddMBR. The default is to refuse it.
const (
	KeepMBR    = "keep"
	RewriteMBR = "rewrite"
)

// OddMBR is what Nova's format inspector refuses in the MBR of a disk with a valid GPT.
// Flatcar's images have such an MBR. Firmware and Linux accept it.
type OddMBR string

func (o OddMBR) Error() string { return string(o) }

// protectiveEntries returns an MBR's four entries as the UEFI specification has them.
func protectiveEntries(diskSize int64) []byte {
	entries := make([]byte, 4*16)
	copy(entries, []byte{0, 0, 2, 0, protectiveMBR, 0xff, 0xff, 0xff, 1})
	binary.LittleEndian.PutUint32(entries[12:], uint32(min(diskSize/sectorSize-1, math.MaxUint32)))
	return entries
}

// patched is a file with some bytes laid over it, or past its end. The file itself is not written.
type patched struct {
	content
	ownSize, size int64
	patches       map[int64][]byte
}

func (p *patched) put(offset int64, data []byte) {
	p.patches[offset], p.size = data, max(p.size, offset+int64(len(data)))
}

func (p *patched) ReadAt(to []byte, offset int64) (int, error) {
	within := func(size int64) []byte { return to[:max(0, min(int64(len(to)), size-offset))] }
	part := within(p.size)
	clear(part)
	if own := within(p.ownSize); len(own) > 0 {
		if n, err := p.content.ReadAt(own, offset); n < len(own) {
			return 0, err
		}
	}
	for at, data := range p.patches {
		if at < offset+int64(len(part)) && offset < at+int64(len(data)) {
			copy(part[max(0, at-offset):], data[max(0, offset-at):])
		}
	}
	if len(part) < len(to) {
		return len(part), io.EOF
	}
	return len(part), nil
}

// withProtectiveMBR changes the MBR's entries, and leaves its boot code and the GPT alone.
func withProtectiveMBR(file content, disk Disk) (*patched, error) {
	p := &patched{content: file, ownSize: disk.Size, size: disk.Size, patches: map[int64][]byte{}}
	entries := protectiveEntries(disk.VirtualSize)
	if disk.Format == Raw {
		p.put(mbrEntriesAt, entries)
		return p, nil
	}
	image, err := openQCOW2(file, disk.Size)
	if err != nil {
		return nil, err
	}
	return p, image.patchFirstCluster(p, entries)
}

// patchFirstCluster moves a compressed cluster to the file's end, since it might no longer fit its place.
func (q *qcow2) patchFirstCluster(p *patched, entries []byte) error {
	table := int64(binary.BigEndian.Uint64(q.l1) & entryOffset)
	entry, err := q.number(table, 8)
	if err != nil {
		return err
	}
	start, length := q.extent(entry)
	if entry&entryCompressed == 0 {
		p.put(start+mbrEntriesAt, entries)
		return nil
	}
	cluster, err := q.cluster(0)
	if err != nil {
		return err
	}
	copy(cluster[mbrEntriesAt:], entries)
	added := (q.size + q.clusterSize() - 1) >> q.clusterBits
	p.put(added<<q.clusterBits, cluster)
	p.put(table, binary.BigEndian.AppendUint64(nil, uint64(added<<q.clusterBits)|entryOnlyUser))
	for old := start >> q.clusterBits; old <= (start+length-1)>>q.clusterBits; old++ {
		if err := q.changeRefcount(p, old, -1); err != nil {
			return err
		}
	}
	return q.changeRefcount(p, added, +1)
}

// changeRefcount changes the reference count of a cluster of the file. QEMU
// would overwrite a cluster whose count is 0.
func (q *qcow2) changeRefcount(p *patched, cluster, change int64) error {
	const usualOrder = 4 // Counts of 16 bits.
	unusual := refuse("Write a plain copy with `qemu-img convert -O qcow2`, and use that.", "kcl cannot rewrite its MBR: it has snapshots, or unusual reference counts")
	h, perBlock := q.header, q.clusterSize()/2
	if h.Snapshots != 0 || h.Features&featureDirty != 0 || h.Version == 3 && h.CountOrder != usualOrder ||
		h.CountTableOffset > uint64(q.size) || cluster/perBlock >= int64(h.CountTableClusters)*q.clusterSize()/8 {
		return unusual
	}
	block, err := q.number(int64(h.CountTableOffset)+cluster/perBlock*8, 8)
	if err != nil {
		return err
	} else if block == 0 || block > uint64(q.size) {
		return unusual
	}
	at := int64(block) + cluster%perBlock*2
	count, err := q.number(at, 2)
	if err != nil {
		return err
	} else if (count == 0) != (change > 0) {
		return unusual
	}
	p.put(at, binary.BigEndian.AppendUint16(nil, uint16(int64(count)+change)))
	return nil
}

// number reads a big-endian integer of up to 8 bytes.
func (q *qcow2) number(offset, length int64) (uint64, error) {
	data, err := readAt(q.file, offset, length)
	if err != nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(append(bytes.Repeat([]byte{0}, 8-len(data)), data...)), nil
}
