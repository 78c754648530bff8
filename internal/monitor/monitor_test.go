package monitor

import (
	"testing"

	"example.com/kcl/internal/node"
)

func TestCPUUsageNeedsTwoReadingsOfOneBoot(t *testing.T) {
	ticks := func(busy, all int64) node.Vitals { return node.Vitals{BusyTicks: busy, Ticks: all} }
	if u := usageSince(ticks(100, 1000), ticks(150, 1200), nil); !u.HasCPU || u.CPU != 0.25 {
		t.Errorf("two readings: %+v", u)
	}
	for name, pair := range map[string][2]node.Vitals{
		"the first reading": {{}, ticks(150, 1200)}, "a failed reading": {ticks(100, 1000), {}}, "a reboot": {ticks(900, 1000), ticks(50, 1100)},
	} {
		if u := usageSince(pair[0], pair[1], nil); u.HasCPU {
			t.Errorf("%s gives %v", name, u.CPU)
		}
	}
}
