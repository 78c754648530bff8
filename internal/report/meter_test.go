package report

import (
	"strings"
	"testing"
	"time"
)

// meterOutput is of a transfer that takes 40 seconds.
func meterOutput(width func() int) string {
	var out strings.Builder
	var clock time.Time
	meter := NewMeter(&out, width)
	meter.now = func() time.Time { return clock }
	for done := range int64(1001) {
		meter.Update("download", done<<20, 1000<<20)
		clock = clock.Add(40 * time.Millisecond)
	}
	meter.Update("download", 1000<<20, 1000<<20)
	meter.Close()
	meter.Update("upload", 1, 1)
	return out.String()
}

func TestMeterIsSparseOffATerminal(t *testing.T) {
	want := "download  37% 375.0 MiB of 1000.0 MiB, 25.0 MiB/s\ndownload  75% 750.0 MiB of 1000.0 MiB, 25.0 MiB/s\n" +
		"download 100% 1000.0 MiB of 1000.0 MiB, 25.0 MiB/s\n"
	if got := meterOutput(nil); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestMeterStaysOnOneLineOfAnyTerminal(t *testing.T) {
	for _, width := range []int{2, 40, 80, 200} {
		out := meterOutput(func() int { return width })
		for frame := range strings.SplitSeq(strings.TrimSuffix(out, "\n"), "\r") {
			if len(frame) >= width || strings.Contains(frame, "\n") {
				t.Fatalf("%q does not fit %d columns", frame, width)
			}
		}
		if width >= 80 && !strings.Contains(out, "#] 100% 1000.0 MiB of 1000.0 MiB, 25.0 MiB/s") {
			t.Errorf("no full bar at %d columns", width)
		}
	}
}
