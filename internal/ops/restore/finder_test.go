package restore

import (
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/vault"
)

// snapshotAt returns a snapshot as a listing has it. Only node-0 is of the control plane.
func snapshotAt(now time.Time, place, kind string, age time.Duration) snapshots.Snapshot {
	taken := now.Add(-age)
	return snapshots.Snapshot{
		Name: place + "/" + kind, Taken: taken, Survives: place != "node-0",
		Stored: snapshot.Stored{Name: taken.UTC().Format("20060102T150405Z-") + kind},
	}
}

func TestLatestIsTheNewestSnapshotThatIsSafeToUse(t *testing.T) {
	now := time.Now()
	at := func(place, kind string, minutes time.Duration) snapshots.Snapshot {
		return snapshotAt(now, place, kind, minutes*time.Minute)
	}
	errs := map[string]error{
		"damaged": vault.ErrDamaged.About("it", ""), "locked": vault.ErrWrongIdentity.About("it", ""),
		"dropped": failure.New(failure.Transient, "the connection was lost"),
	}
	for name, c := range map[string]struct {
		list   []snapshots.Snapshot
		silent bool
		want   string
	}{
		"the newest":                {list: []snapshots.Snapshot{at("node-1", "timer", 1), at("local", "checkpoint", 9)}, want: "chose node-1/timer"},
		"not replaced data":         {list: []snapshots.Snapshot{at("node-0", "before-restore", 1), at("node-1", "timer", 9)}, want: "chose node-1/timer"},
		"not a damaged copy":        {list: []snapshots.Snapshot{at("node-1", "damaged", 1), at("swift", "3", 9)}, want: "chose swift/3 node-1/damaged was skipped"},
		"none":                      {list: []snapshots.Snapshot{at("node-1", "damaged", 1)}, want: "no usable snapshot"},
		"no older one after a drop": {list: []snapshots.Snapshot{at("node-1", "dropped", 1), at("node-1", "timer", 9)}, want: "its transfer failed"},
		"the twin after a drop":     {list: []snapshots.Snapshot{at("node-1", "dropped", 1), at("node-2", "timer", 1)}, want: "chose node-2/timer"},
		"the twin of a locked copy": {list: []snapshots.Snapshot{at("swift", "locked", 1), at("node-1", "timer", 2)}, want: "chose node-1/timer"},
		"no older one when locked":  {list: []snapshots.Snapshot{at("swift", "locked", 1), at("local", "checkpoint", 600)}, want: "the newest snapshot is swift/locked"},
		"no older one when silent":  {list: []snapshots.Snapshot{at("local", "checkpoint", 600)}, silent: true, want: "node-1 and node-2, which did not answer"},
		"none when silent":          {silent: true, want: "which did not answer"},
		"the original when silent":  {list: []snapshots.Snapshot{at("node-0", "timer", 1)}, silent: true, want: "chose node-0/timer"},
	} {
		list := snapshots.Listing{Snapshots: c.list, Answered: map[string]bool{"node-1": !c.silent}}
		found, warnings, err := newestUsable(list, []string{"node-1", "node-2"}, func(s snapshots.Snapshot) (*source, error) {
			_, kind, _ := strings.Cut(s.Name, "/")
			return &source{name: s.Name}, errs[kind]
		})
		var got string
		if err != nil {
			got = err.Error()
		} else {
			got = "chose " + found.name + " " + strings.Join(warnings, " ")
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
