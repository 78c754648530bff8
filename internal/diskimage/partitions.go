package diskimage

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

const (
	sectorSize    = 512
	mbrEntriesAt  = 446
	protectiveMBR = 0xee
	// maxGPTEntries is in bytes. The usual table has 16 KiB.
	maxGPTEntries = 1 << 20
)

type mbrEntry struct {
	Boot           byte
	StartCHS       [3]byte
	Type           byte
	_              [3]byte
	Start, Sectors uint32
}

type gptHeader struct {
	Signature                        [8]byte
	_, Size, CRC, _                  uint32
	_, BackupAt, _, _                uint64
	_                                [16]byte
	EntriesAt                        uint64
	Entries, EntrySize, CRCOfEntries uint32
}

// hasMBR distinguishes a partition table from a FAT boot sector, which has the same signature.
func hasMBR(head []byte) bool {
	return len(head) >= sectorSize && head[510] == 0x55 && head[511] == 0xaa && (head[0x10] != 2 || head[0x15] != 0xf8)
}

// checkPartitions returns the kind of a valid partition table, or "" if there is none.
func checkPartitions(disk io.ReaderAt, size int64) (string, error) {
	sector, err := readAt(disk, 0, min(size, sectorSize))
	if err != nil || !hasMBR(sector) {
		return "", err
	}
	var entries [4]mbrEntry
	if _, err := binary.Decode(sector[mbrEntriesAt:], binary.LittleEndian, &entries); err != nil {
		return "", err
	}
	if fault := inspectorFault(entries); fault != "" {
		if slices.ContainsFunc(entries[:], func(e mbrEntry) bool { return e.Type == protectiveMBR }) {
			return "gpt", cmp.Or(checkGPT(disk, size), oddMBR(fault))
		}
		return "", refuse("Use another build of the image, or rewrite its partition table.", "it has a partition table that Nova refuses: %s", fault)
	}
	if entries[0].Type == protectiveMBR {
		return "gpt", checkGPT(disk, size)
	}
	for i, e := range entries {
		if e.Type != 0 && (int64(e.Start)+int64(e.Sectors))*sectorSize > size {
			return "", truncated(fmt.Sprintf("the end of partition %d", i+1))
		}
	}
	return "mbr", nil
}

func oddMBR(fault string) error {
	return refuse("Its GPT is valid, so import it with `--mbr rewrite`, which gives it a plain protective MBR. "+
		"Use `--mbr keep` on a cloud that is known to boot it as it is.", "it has a partition table that Nova refuses: %w", OddMBR(fault))
}

// inspectorFault applies the rules of the format inspector in oslo.utils, which
// Nova and Glance share. They concern the first sector alone.
func inspectorFault(entries [4]mbrEntry) string {
	used, protective := 0, false
	for i, e := range entries {
		switch {
		case e.Boot != 0 && e.Boot != 0x80:
			return fmt.Sprintf("MBR entry %d has the boot flag %#02x", i+1, e.Boot)
		case e.Type == protectiveMBR && e.StartCHS != [3]byte{0, 2, 0}:
			return fmt.Sprintf("the protective MBR entry starts at CHS % x, not 00 02 00", e.StartCHS)
		case e.Type == protectiveMBR && e.Start != 1:
			return fmt.Sprintf("the protective MBR entry starts at sector %d, not 1", e.Start)
		case e.Type != 0:
			used, protective = used+1, protective || e.Type == protectiveMBR
		}
	}
	switch {
	case used == 0:
		return "the MBR defines no partition"
	case protective && used > 1:
		return "it is a hybrid MBR, with entries beside the protective one"
	case protective && entries[0].Type != protectiveMBR:
		return "the protective MBR entry is not the first"
	}
	return ""
}

func damagedGPT(why string) error { return refuse(fetchAgain, "its GPT is damaged: %s", why) }

// checkGPT is stricter than Nova, which would start a server that then finds nothing to boot.
func checkGPT(disk io.ReaderAt, size int64) error {
	h, block, err := findGPT(disk)
	if err != nil {
		return err
	}
	blocks, length := uint64(size/block), uint64(h.Entries)*uint64(h.EntrySize)
	switch {
	case h.BackupAt >= blocks:
		return truncated("its GPT's last sector")
	case h.EntrySize < 128 || length > maxGPTEntries || h.EntriesAt >= blocks:
		return damagedGPT("its entries are of an impossible size or place")
	}
	entries, err := readAt(disk, int64(h.EntriesAt)*block, int64(length))
	if err != nil {
		return err
	}
	if crc32.ChecksumIEEE(entries) != h.CRCOfEntries {
		return damagedGPT("its entries do not match their checksum")
	}
	used := false
	for entry := range slices.Chunk(entries, int(h.EntrySize)) {
		if [16]byte(entry) == [16]byte{} {
			continue
		}
		if used = true; binary.LittleEndian.Uint64(entry[40:]) >= blocks {
			return truncated("the end of a partition")
		}
	}
	if !used {
		return refuse(useCloudImage, "its GPT defines no partition")
	}
	return nil
}

// findGPT reads the header from the disk's second block, trying both block sizes.
func findGPT(disk io.ReaderAt) (h gptHeader, block int64, err error) {
	for _, block := range []int64{sectorSize, 4096} {
		sector, err := readAt(disk, block, sectorSize)
		if err != nil {
			return h, 0, err
		}
		if !bytes.HasPrefix(sector, []byte("EFI PART")) {
			continue
		}
		length, err := binary.Decode(sector, binary.LittleEndian, &h)
		clear(sector[16:20])
		if h.Size < uint32(length) || h.Size > sectorSize || crc32.ChecksumIEEE(sector[:h.Size]) != h.CRC {
			return h, 0, damagedGPT("its header does not match its checksum")
		}
		return h, block, err
	}
	return h, 0, damagedGPT("the MBR announces one, and there is no header")
}
