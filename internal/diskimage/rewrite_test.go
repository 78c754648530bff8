package diskimage

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"testing"
	"testing/iotest"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/testkit/disktest"
)

// padded returns a fixture that is large enough to hold an OS.
func padded(name string) []byte { return append(gunzipped(name), make([]byte, MinSize+1)...) }

// diskIn returns what a server would see of an image.
func diskIn(data []byte) []byte {
	if !isQCOW2(data) {
		return data
	}
	image := must(openQCOW2(bytes.NewReader(data), int64(len(data))))
	return must(io.ReadAll(io.NewSectionReader(image, 0, image.virtualSize)))
}

// miscounted compares each reference count of a small qcow2 file, past its
// tables, with the number of the disk's clusters that are kept there.
func miscounted(data []byte) (clusters []int64) {
	image, be := must(openQCOW2(bytes.NewReader(data), int64(len(data)))), binary.BigEndian
	users, table := map[int64]uint16{}, int64(be.Uint64(image.l1)&entryOffset)
	for i := range image.virtualSize >> image.clusterBits {
		start, length := image.extent(be.Uint64(data[table+8*i:]))
		for cluster := start >> image.clusterBits; length > 0 && cluster <= (start+length-1)>>image.clusterBits; cluster++ {
			users[cluster]++
		}
	}
	counts := data[be.Uint64(data[image.header.CountTableOffset:]):]
	for cluster := table>>image.clusterBits + 1; cluster<<image.clusterBits < image.size; cluster++ {
		if be.Uint16(counts[2*cluster:]) != users[cluster] {
			clusters = append(clusters, cluster)
		}
	}
	return clusters
}

func TestARewriteChangesOnlyTheMBRsEntries(t *testing.T) {
	for name, data := range map[string][]byte{
		"hybrid":           disktest.LikeFlatcar(),
		"parted's CHS":     disktest.With(disktest.GPT(), disktest.FirstEntry+2, "\x01"),
		"qcow2":            padded("hybrid.qcow2.gz"),
		"compressed qcow2": padded("hybrid-deflate.qcow2.gz"),
	} {
		source := fileOf(t, data)
		file := must(Fetch(t.Context(), source, Options{MBR: RewriteMBR}))
		defer file.Close()
		got := must(io.ReadAll(io.NewSectionReader(file, 0, file.Size)))
		if _, err := inspect(got); err != nil || file.OddMBR == "" || file.Hashes["sha256"] != sumOf(got).Value || file.Published["sha256"] != sumOf(data).Value {
			t.Errorf("%s: got %+v, %v", name, file, err)
		}
		before, after := diskIn(data), diskIn(got)
		if !bytes.Equal(disktest.With(before, mbrEntriesAt, string(after[mbrEntriesAt:510])), after) {
			t.Errorf("%s: more than the entries changed", name)
		}
		if isQCOW2(got) && miscounted(got) != nil {
			t.Errorf("%s: wrong counts for the clusters %d", name, miscounted(got))
		}
		if !bytes.Equal(must(os.ReadFile(source.String())), data) {
			t.Errorf("%s: the user's file was written to", name)
		}
		if err := iotest.TestReader(io.NewSectionReader(file, 400, 200), got[400:600]); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestARewriteThatIsNotSafeIsRefused(t *testing.T) {
	qcow := padded("hybrid-deflate.qcow2.gz")
	for _, data := range [][]byte{
		disktest.With(qcow, 63, "\x01"), disktest.With(qcow, 79, "\x01"), disktest.With(qcow, 99, "\x05"), disktest.With(qcow, 48, "\xff"),
		disktest.QCOW2(disktest.LikeFlatcar()),
	} {
		_, err := Fetch(t.Context(), fileOf(t, data), Options{MBR: RewriteMBR})
		wantError(t, err, failure.Refused, "cannot rewrite its MBR")
	}
}
