package converge

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
	"example.com/kcl/internal/vault"
)

func goldenSnapshotTimer(t *testing.T) bootstrap.Config {
	owner := nodeconfig.SnapshotOwner(fixture.GoldenMachines(t, "plain")[0])
	// It would change with every default version.
	owner.Settings = "settings"
	return owner.Timer(spec.Backup{}, snapshot.Destination{Prefix: "https://swift.example.org/v1/AUTH_p/copies/kcl-plain/", Query: "temp_url_sig=00"})
}

func TestGoldenSnapshotTimer(t *testing.T) {
	timer := goldenSnapshotTimer(t)
	if err := bootstrap.Merge(fixture.WholeBootstrap(t, fixture.GoldenMachines(t, "plain")[0]), timer).Lint(); err != nil {
		t.Error(err)
	}
	fixture.Golden(t, "snapshot-timer.txt", fixture.Listing(timer, bootstrap.Config{}))
}

func TestStatusSaysWhatIsAmissWithSnapshots(t *testing.T) {
	now := time.Now()
	aged := func(age time.Duration, copied bool) snapshots.Snapshot {
		return snapshots.Snapshot{Name: "node-0/x", Taken: now.Add(-age), Copied: copied}
	}
	copying := spec.Backup{ObjectStorage: spec.ObjectStorage{Container: "c"}}
	for _, c := range []struct {
		settings spec.Backup
		list     []snapshots.Snapshot
		want     string
	}{
		{spec.Backup{}, nil, "none yet; see `kcl logs --all -u kcl-snapshot`"},
		{spec.Backup{Disabled: true}, nil, "backup.disabled is set"},
		{spec.Backup{}, []snapshots.Snapshot{aged(90*time.Minute, false)}, "1h30m old (node-0/x)"},
		{spec.Backup{}, []snapshots.Snapshot{aged(50*time.Hour, false)}, "2d2h old (node-0/x), which is overdue: see `kcl logs --all -u kcl-snapshot`"},
		{copying, []snapshots.Snapshot{aged(time.Hour, false)}, "has reached object storage"},
		{copying, []snapshots.Snapshot{aged(time.Hour, false), aged(7*time.Hour, true)}, "the newest copy in object storage is 7h0m old"},
	} {
		if got := snapshots.sumUpSnapshots(c.list, withWorkers(c.settings), now).Summary; !strings.HasSuffix(got, c.want) {
			t.Errorf("got %q, want it to end in %q", got, c.want)
		}
	}
}

// withWorkers returns a cluster of one control-plane node, and of workers that are at these stages.
func withWorkers(settings spec.Backup, stages ...state.Stage) state.Cluster {
	roster := &state.Roster{Members: []state.Member{{Name: "node-0", Pool: spec.ControlPlanePool}}}
	for i, stage := range stages {
		roster.Members = append(roster.Members, state.Member{Name: fmt.Sprint("node-", i+1), Pool: "default", Stage: stage})
	}
	return state.Cluster{Spec: &spec.Cluster{Backup: settings}, Roster: roster}
}

func TestTheOldestWorkersThatStayHoldTheCopies(t *testing.T) {
	record := withWorkers(spec.Backup{}, state.Leaving, "", state.Updating, "", state.Leaving)
	if got := inventory.SnapshotHolders(record); !slices.Equal(got, []string{"node-2", "node-3"}) {
		t.Errorf("the holders are %q", got)
	}
	for name, want := range map[string]bool{"node-0": true, "node-1": true, "node-3": true, "node-4": false, "node-5": false} {
		if inventory.MayHoldSnapshots(record.Roster, name) != want {
			t.Errorf("mayHoldSnapshots(%s) is not %t", name, want)
		}
	}
}

func TestStatusSaysWhatWouldSurviveTheControlPlane(t *testing.T) {
	now, workers, alone := time.Now(), withWorkers(spec.Backup{}, "", ""), withWorkers(spec.Backup{})
	at := func(place string, hours time.Duration) snapshots.Snapshot {
		return restore.snapshotAt(now, place, "timer", hours*time.Hour)
	}
	uploaded := at("node-0", 2)
	uploaded.Copied = true
	for _, c := range []struct {
		record state.Cluster
		list   []snapshots.Snapshot
		atRisk bool
		want   string
	}{
		{workers, []snapshots.Snapshot{at("node-0", 1), at("node-1", 1), at("node-2", 1), at("local", 9)}, false, "1h0m old (node-1, node-2)"},
		{alone, []snapshots.Snapshot{at("node-0", 1), uploaded}, false, "2h0m old (swift)"},
		{workers, []snapshots.Snapshot{at("node-1", -1000), at("node-0", 1)}, true, "none: no snapshot would survive the loss of the control plane. Run `kcl repair`"},
		{alone, []snapshots.Snapshot{at("node-0", 1), at("local", 50)}, true, "2d2h old (local): no newer snapshot would survive the loss of the control plane. Add a worker"},
		{withWorkers(spec.Backup{Disabled: true}, ""), nil, true, "Remove backup.disabled"},
	} {
		if got := snapshots.sumUpSnapshots(c.list, c.record, now); got.AtRisk != c.atRisk || !strings.Contains(got.Copies, c.want) {
			t.Errorf("got %+v, want %q", got, c.want)
		}
	}
}

// The fixture must never be made anew: it stands for what users have on their disks.
func TestAReleasedBackupOpensWithItsState(t *testing.T) {
	const path = "../../testdata/released/backup-1/backup.age"
	key := vault.Identities{Passphrase: func(string) (string, error) { return "correct horse", nil }}
	archive := fixture.Must(snapshot.Read(bytes.NewReader(fixture.Must(os.ReadFile(path))), path, key, io.Discard))
	record := fixture.Must(handover.readExport(path, key)).Cluster()
	if archive.ClusterID != "5a998dec42352b5f" || record.ID != archive.ClusterID || archive.Kubernetes != "1.34.3" || archive.Etcd != "3.6.17" ||
		snapshots.FormatTime(archive.Taken) != "2026-12-25T20:15:55Z" || record.Keys[state.KubernetesCA].Key == "" {
		t.Errorf("got %+v, with the state of %s", archive.Info, record.ID)
	}
}
