package snapshots

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// withWorkers returns a cluster of one control-plane node, and of workers that are at these stages.
func withWorkers(settings spec.Backup, stages ...state.Stage) state.Cluster {
	members := &state.Inventory{Members: []state.Member{{Name: "node-0", Pool: spec.ControlPlanePool}}}
	for i, stage := range stages {
		members.Members = append(members.Members, state.Member{Name: fmt.Sprint("node-", i+1), Pool: "default", Stage: stage})
	}
	return state.Cluster{Spec: &spec.Cluster{Backup: settings}, Inventory: members}
}

func TestStatusSaysWhatIsAmissWithSnapshots(t *testing.T) {
	now := time.Now()
	aged := func(age time.Duration, copied bool) Snapshot {
		return Snapshot{Name: "node-0/x", Taken: now.Add(-age), Copied: copied}
	}
	copying := spec.Backup{ObjectStorage: spec.ObjectStorage{Container: "c"}}
	for _, c := range []struct {
		settings spec.Backup
		list     []Snapshot
		want     string
	}{
		{spec.Backup{}, nil, "none yet; see `kcl logs --all -u kcl-snapshot`"},
		{spec.Backup{Disabled: true}, nil, "backup.disabled is set"},
		{spec.Backup{}, []Snapshot{aged(90*time.Minute, false)}, "1h30m old (node-0/x)"},
		{spec.Backup{}, []Snapshot{aged(50*time.Hour, false)}, "2d2h old (node-0/x), which is overdue: see `kcl logs --all -u kcl-snapshot`"},
		{copying, []Snapshot{aged(time.Hour, false)}, "has reached object storage"},
		{copying, []Snapshot{aged(time.Hour, false), aged(7*time.Hour, true)}, "the newest copy in object storage is 7h0m old"},
	} {
		if got := summarize(c.list, withWorkers(c.settings), now).Summary; !strings.HasSuffix(got, c.want) {
			t.Errorf("got %q, want it to end in %q", got, c.want)
		}
	}
}

func TestStatusSaysWhatWouldSurviveTheControlPlane(t *testing.T) {
	now, workers, alone := time.Now(), withWorkers(spec.Backup{}, "", ""), withWorkers(spec.Backup{})
	at := func(location string, hours time.Duration) Snapshot {
		taken := now.Add(-hours * time.Hour)
		return Snapshot{Name: location + "/timer", Taken: taken, Survives: location != "node-0", Stored: snapshot.Stored{Name: taken.UTC().Format("20060102T150405Z-") + "timer"}}
	}
	uploaded := at("node-0", 2)
	uploaded.Copied = true
	for _, c := range []struct {
		record state.Cluster
		list   []Snapshot
		atRisk bool
		want   string
	}{
		{workers, []Snapshot{at("node-0", 1), at("node-1", 1), at("node-2", 1), at("local", 9)}, false, "1h0m old (node-1, node-2)"},
		{alone, []Snapshot{at("node-0", 1), uploaded}, false, "2h0m old (swift)"},
		{workers, []Snapshot{at("node-1", -1000), at("node-0", 1)}, true, "none: no snapshot would survive the loss of the control plane. Run `kcl repair`"},
		{alone, []Snapshot{at("node-0", 1), at("local", 50)}, true, "2d2h old (local): no newer snapshot would survive the loss of the control plane. Add a worker"},
		{withWorkers(spec.Backup{Disabled: true}, ""), nil, true, "Remove backup.disabled"},
	} {
		if got := summarize(c.list, c.record, now); got.AtRisk != c.atRisk || !strings.Contains(got.Copies, c.want) {
			t.Errorf("got %+v, want %q", got, c.want)
		}
	}
}

func TestAListingAsJSONHasOnlyItsDocumentedFields(t *testing.T) {
	list := Listing{Answered: map[string]bool{}}
	list.Add(snapshot.Listing{Location: snapshot.Local{StateDir: "state"}, Stored: []snapshot.Stored{{Name: "x", Bytes: 1}}})
	got, err := json.Marshal(list)
	if want := `{"snapshots":[{"name":"local/x","taken":"0001-01-01T00:00:00Z","bytes":1,"survives":true}]}`; err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}
