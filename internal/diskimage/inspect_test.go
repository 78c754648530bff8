package diskimage

import (
	"bytes"
	"compress/bzip2"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/testkit/disktest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func fixture(name string) []byte { return must(os.ReadFile("testdata/" + name)) }

func gunzipped(name string) []byte {
	return must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(fixture(name))))))
}

func inspect(data []byte) (Disk, error) { return Inspect(bytes.NewReader(data), int64(len(data))) }

func wantError(t *testing.T, err error, class failure.Class, text string) {
	t.Helper()
	if !failure.Is(err, class) || !strings.Contains(err.Error(), text) || failure.Describe(err).Fix == "" {
		t.Errorf("want an error of class %d with a fix and %q, got %v", class, text, err)
	}
}

func TestSoundDisksPass(t *testing.T) {
	qcow := disktest.QCOW2(disktest.GPT())
	for name, c := range map[string]struct {
		data          []byte
		format, table string
	}{
		"MBR":           {disktest.MBR(), Raw, "mbr"},
		"bootable MBR":  {disktest.With(disktest.MBR(), disktest.FirstEntry, "\x80"), Raw, "mbr"},
		"GPT":           {disktest.GPT(), Raw, "gpt"},
		"no table":      {make([]byte, disktest.Size), Raw, ""},
		"FAT":           {disktest.With(disktest.MBR(), 0x10, "\x02\x00\x00\x00\x00\xf8"), Raw, ""},
		"qcow2":         {qcow, QCOW2, "gpt"},
		"dirty qcow2":   {disktest.With(qcow, 79, "\x01"), QCOW2, "gpt"},
		"version 2":     {disktest.With(disktest.With(qcow, 7, "\x02"), 72, "an extension"), QCOW2, "gpt"},
		"short cluster": {qcow[:len(qcow)-4096], QCOW2, "gpt"},
	} {
		want := Disk{Format: c.format, Size: int64(len(c.data)), VirtualSize: disktest.Size, Table: c.table}
		if got, err := inspect(c.data); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestReadsWhatQEMUWrote(t *testing.T) {
	raw := must(io.ReadAll(bzip2.NewReader(bytes.NewReader(fixture("gpt.raw.bz2")))))
	for _, name := range []string{"deflate.qcow2.gz", "zstd.qcow2.gz"} {
		file := gunzipped(name)
		disk := must(openQCOW2(bytes.NewReader(file), int64(len(file))))
		if got := must(io.ReadAll(io.NewSectionReader(disk, 0, 1<<30))); !bytes.Equal(got, raw) {
			t.Errorf("%s does not read as the disk that it was made from", name)
		}
	}
}

func TestBadPartitionTablesAreRefusedAlsoInsideQCOW2(t *testing.T) {
	const entry = disktest.FirstEntry
	mbr, gpt, with := disktest.MBR(), disktest.GPT(), disktest.With
	for text, raw := range map[string][]byte{
		"entry 4 has the boot flag 0x01": with(mbr, entry+48, "\x01"),
		"MBR defines no partition":       with(mbr, entry+4, "\x00"),
		"starts at CHS 00 01 00":         with(gpt, entry+2, "\x01"),
		"starts at sector 2":             with(gpt, entry+8, "\x02"),
		"hybrid MBR":                     disktest.Hybrid(),
		"is not the first":               with(gpt, entry, string(make([]byte, 16))+string(gpt[entry:entry+16])),
		"end of partition 1 lies past":   with(mbr, entry+14, "\x01"),
		"there is no header":             with(gpt, 512, "\x00"),
		"header does not match":          with(gpt, 512+56, "x"),
		"entries do not match":           with(gpt, 1024+60, "x"),
		"GPT defines no partition":       disktest.GPT(func(e []byte) { clear(e) }),
		"end of a partition lies past":   disktest.GPT(func(e []byte) { e[43] = 1 }),
		"an ISO image":                   with(mbr, 32768, "\x01CD001"),
	} {
		for _, data := range [][]byte{raw, disktest.QCOW2(raw)} {
			_, err := inspect(data)
			wantError(t, err, failure.Refused, text)
		}
	}
}

func TestWhatIsNoDiskIsNamed(t *testing.T) {
	blank, qcow, with := make([]byte, disktest.Size), disktest.QCOW2(disktest.GPT()), disktest.With
	for text, data := range map[string][]byte{
		"an empty file":          nil,
		"an HTML page":           []byte("\n<!DOCTYPE html><title>Sign in</title>" + strings.Repeat(" ", MinSize)),
		"an XML document":        []byte(`<?xml version="1.0"?><Error>NoSuchKey</Error>`),
		"it is text":             []byte(`{"error": "gone"}`),
		"a tar archive":          with(blank, 257, "ustar"),
		"a VMDK image":           with(blank, 0, "KDMV"),
		"a VHDX image":           with(blank, 0, "vhdxfile"),
		"a zstd file":            with(blank, 0, "\x28\xb5\x2f\xfd"),
		"only 4096 bytes":        disktest.MBR()[:4096],
		"disk holds a qcow2":     disktest.QCOW2(qcow),
		"version 1":              with(qcow, 7, "\x01"),
		"a backing file":         with(qcow, 15, "\x68"),
		"an external data file":  with(qcow, 79, "\x04"),
		"encrypted":              with(qcow, 35, "\x02"),
		"marked it as corrupt":   with(qcow, 79, "\x02"),
		"bits 0x10":              with(qcow, 79, "\x10"),
		"clusters are of 2^64":   with(qcow, 23, "\x40"),
		"does not fit a disk":    with(qcow, 24, "\xff"),
		"does not unpack":        with(qcow, 3<<16, "\xff\xff"),
		"a part of its disk":     qcow[:len(qcow)-1<<16],
		"a cluster table lies":   qcow[:2<<16],
		"its cluster table lies": qcow[:1000],
		"cut short":              qcow[:40],
		"GPT's last sector":      must(io.ReadAll(bzip2.NewReader(bytes.NewReader(fixture("gpt.raw.bz2")))))[:MinSize],
	} {
		_, err := inspect(data)
		wantError(t, err, failure.Refused, text)
	}
}

type brokenReader struct{}

func (brokenReader) ReadAt([]byte, int64) (int, error) { return 0, os.ErrPermission }

func TestAReadErrorIsNoVerdict(t *testing.T) {
	if _, err := Inspect(brokenReader{}, MinSize); !errors.Is(err, os.ErrPermission) || failure.Is(err, failure.Refused) {
		t.Errorf("got %v", err)
	}
}

func FuzzQCOW2(f *testing.F) {
	small := gunzipped("deflate.qcow2.gz")
	f.Add(small)
	f.Add(disktest.With(small, 79, "\x08"))
	f.Fuzz(func(t *testing.T, data []byte) {
		disk, err := openQCOW2(bytes.NewReader(data), int64(len(data)))
		if err == nil {
			_, err = readAt(disk, 0, min(disk.virtualSize, headSize))
		}
		if err == nil && disk.virtualSize > 0 {
			_, err = readAt(disk, disk.virtualSize-1, 1)
		}
		if err != nil && !failure.Is(err, failure.Refused) {
			t.Fatalf("not a refusal: %v", err)
		}
		if err == nil && [8]byte(data[8:]) != [8]byte{} {
			t.Fatal("a backing file passed")
		}
	})
}

func FuzzPartitions(f *testing.F) {
	for _, disk := range [][]byte{disktest.MBR(), disktest.GPT(), disktest.Hybrid()} {
		f.Add(disk[:1536])
	}
	f.Fuzz(func(t *testing.T, head []byte) {
		table, err := checkPartitions(bytes.NewReader(head), disktest.Size)
		if err != nil && !failure.Is(err, failure.Refused) {
			t.Fatalf("not a refusal: %v", err)
		}
		if err == nil && table != "" && (head[510] != 0x55 || head[disktest.FirstEntry]&0x7f != 0) {
			t.Fatalf("a bad first sector passed as %s", table)
		}
	})
}
