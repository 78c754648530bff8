package rollout_test

import (
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestUpgradePathHasEveryMinorRelease(t *testing.T) {
	for target, want := range map[string]string{
		"1.34.3": "1.34.3", "1.34.1": "1.34.1", "1.35.2": "1.35.2", "1.37.1": "1.35.12 1.36.8 1.37.1", "1.39.1": "1.35.12 1.36.8 1.37.3 1.38.0 1.39.1",
	} {
		if got := strings.Join(rollout.UpgradePath(fixture.CreatedWith("version: 1.34.3"), target), " "); got != want {
			t.Errorf("to %s: got %s", target, got)
		}
	}
}

// workLeft lists each version's actions, and the verification that ends it.
func workLeft(plans []*rollout.Plan) (work []string) {
	for _, r := range plans {
		for _, m := range r.Actions {
			work = append(work, r.File.Version+" "+fixture.Actions([]rollout.Action{m}))
		}
		work = append(work, r.File.Version+" verify")
	}
	return work
}

func TestUpgradeResumesWithTheRestOfItsPath(t *testing.T) {
	const target = "1.37.3"
	record := fixture.CreatedWith("version: 1.34.3\ncontrolPlane: {count: 3}")
	files, plans := fixture.Must(fixture.UpgradeFiles(record, target)), fixture.UpgradePlans(record, target)
	work := workLeft(plans)
	if perVersion := "update 0; update 1; update 2; publish; update 3; update 4"; len(plans) != 3 || fixture.Actions(plans[2].Actions) != perVersion {
		t.Fatalf("the upgrade is %q", work)
	}
	resumes := func(moment string) {
		t.Helper()
		if got := workLeft(fixture.UpgradePlans(record, target)); !slices.Equal(got, work) {
			t.Fatalf("%s: the same command would do %q, not %q", moment, got, work)
		}
		if problems := rollout.SkewProblems(record.Nodes(), fixture.Must(fixture.UpgradeFiles(record, target))[0]); len(problems) > 0 {
			t.Fatalf("%s: %v", moment, problems)
		}
	}
	for i, r := range plans {
		resumes("before the version is saved")
		record.Spec, record.Defaults = files[i].Cluster, files[i].Defaults
		record.Inventory.AddSoftware(record.Spec.Software())
		for _, m := range r.Actions {
			resumes("before " + work[0])
			record.VerifiedServers = ""
			for _, member := range m.Members {
				member.Stage = state.Updating
				record.Inventory.Put(member)
				resumes("during " + work[0])
				record.Inventory.Find(member.Name).Stage = ""
			}
			if work = work[1:]; m.Verb == rollout.Publish {
				record.Inventory.Published = r.Software
			}
		}
		resumes("before " + work[0])
		record.VerifiedServers, work = "yes", work[1:]
	}
	if got := record.Spec.Components; got.Pause.Version != "3.10.2" || got.Crictl.Version != "1.37.0" {
		t.Errorf("the components are now %+v", got)
	}
}

func TestUpgradeIsRefusedAsAWholeIfALaterVersionCannotWork(t *testing.T) {
	record := fixture.CreatedWith("version: 1.34.3\ncomponents: {containerd: {version: 1.7.28}}")
	if _, err := fixture.UpgradeFiles(record, "1.35.12"); err != nil {
		t.Error(err)
	}
	if _, err := fixture.UpgradeFiles(record, "1.37.3"); err == nil || !strings.Contains(err.Error(), "needs containerd 2.0.0") {
		t.Errorf("containerd 1.7: %v", err)
	}
	record = fixture.CreatedWith("version: 1.34.3\ncomponents: {kubelet: {url: 'https://example.org/kubelet'}}")
	if _, err := fixture.UpgradeFiles(record, "1.37.3"); err == nil || !strings.Contains(err.Error(), "this pins the file") {
		t.Errorf("a pinned kubelet: %v", err)
	}
}

func TestADowngradeIsDestructiveAndTakingBackAFailedUpgradeIsNot(t *testing.T) {
	older := fixture.Desired("1.34.1", "i", 1, spec.Pool{Name: "a", Count: 1})
	downgrades := func(nodes *state.Inventory) []plan.Change {
		var p plan.Plan
		rollout.MarkDowngrades(&p, older.File, nodes)
		return p.Unrequested()
	}
	if got := downgrades(fixture.InventoryOf(fixture.Desired("1.34.3", "i", 1, spec.Pool{Name: "a", Count: 1}))); len(got) != 1 || got[0].Subject != "version" {
		t.Errorf("1.34.3 to 1.34.1: %+v", got)
	}
	halfway := fixture.InventoryOf(older)
	halfway.Members[0].Stage, halfway.Members[0].Software = state.Updating, halfway.AddSoftware(fixture.Desired("1.34.3", "i", 1).File.Software())
	if got := downgrades(halfway); len(got) != 0 {
		t.Errorf("a failed upgrade: %+v", got)
	}
}

func TestARollbackKeepsTheComponentsThatStoreData(t *testing.T) {
	good, failed := fixture.Desired("1.33.4", "i", 1).File, fixture.Desired("1.34.3", "i", 1).File
	good.Components.Etcd.Version, failed.Components.Etcd.Version = "3.5.21", "3.6.4"
	failed.API.ExtraArgs = map[string]string{"oidc-clientid": "x"}
	if got := failed.Software().RolledBack(good.Software()); got.Version != "1.33.4" || got.ExtraArgs != nil || got.Components.Etcd.Version != "3.6.4" {
		t.Errorf("%+v", got)
	}
}
