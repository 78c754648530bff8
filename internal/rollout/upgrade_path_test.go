package rollout

import (
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/ops/offline"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func fileWith(lines string) clusterfile.Document {
	return fixture.Must(clusterfile.Parse("cluster.yaml", strings.NewReader("name: a\nimage: debian-12\nflavor: f\n"+lines)))
}

// createdWith returns the state of a cluster whose create has finished.
func createdWith(lines string) state.Cluster {
	file := fixture.Must(clusterfile.ResolveNew(nil, fileWith(lines)))
	record := state.Cluster{Spec: file.Cluster, Defaults: file.Defaults, Milestones: map[state.Milestone]bool{state.CreateFinished: true}}
	record.Choices = offline.GuessChoices(file, "")
	record.Roster = record.Nodes()
	return record
}

func filesTo(record state.Cluster, target string) ([]*clusterfile.Resolved, error) {
	return FilesAlong(&clusterfile.Resolved{Cluster: record.Spec, Defaults: record.Defaults}, UpgradePath(record, target), nil, ".")
}

func routesTo(record state.Cluster, target string) []*Plan {
	return PlansAlong(record.Nodes(), Desired{Choices: record.Choices, MaxUnavailable: 1}, fixture.Must(filesTo(record, target)))
}

func TestUpgradePathHasEveryMinorRelease(t *testing.T) {
	for target, want := range map[string]string{
		"1.34.3": "1.34.3", "1.34.1": "1.34.1", "1.35.2": "1.35.2", "1.37.1": "1.35.12 1.36.8 1.37.1", "1.39.1": "1.35.12 1.36.8 1.37.3 1.38.0 1.39.1",
	} {
		if got := strings.Join(UpgradePath(createdWith("version: 1.34.3"), target), " "); got != want {
			t.Errorf("to %s: got %s", target, got)
		}
	}
}

// workLeft lists each version's moves, and the verification that ends it.
func workLeft(routes []*Plan) (work []string) {
	for _, r := range routes {
		for _, m := range r.Actions {
			work = append(work, r.File.Version+" "+told([]Action{m}))
		}
		work = append(work, r.File.Version+" verify")
	}
	return work
}

func TestUpgradeResumesWithTheRestOfItsPath(t *testing.T) {
	const target = "1.37.3"
	record := createdWith("version: 1.34.3\ncontrolPlane: {count: 3}")
	files, routes := fixture.Must(filesTo(record, target)), routesTo(record, target)
	work := workLeft(routes)
	if perVersion := "update 0; update 1; update 2; publish; update 3; update 4"; len(routes) != 3 || told(routes[2].Actions) != perVersion {
		t.Fatalf("the upgrade is %q", work)
	}
	resumes := func(moment string) {
		t.Helper()
		if got := workLeft(routesTo(record, target)); !slices.Equal(got, work) {
			t.Fatalf("%s: the same command would do %q, not %q", moment, got, work)
		}
		if problems := SkewProblems(record.Nodes(), fixture.Must(filesTo(record, target))[0]); len(problems) > 0 {
			t.Fatalf("%s: %v", moment, problems)
		}
	}
	for i, r := range routes {
		resumes("before the version is saved")
		record.Spec, record.Defaults = files[i].Cluster, files[i].Defaults
		record.Roster.KeepSoftware(record.Spec.Software())
		for _, m := range r.Actions {
			resumes("before " + work[0])
			record.Verified = proofOutdated
			for _, member := range m.Members {
				member.Stage = state.Updating
				record.Roster.Enrol(member)
				resumes("during " + work[0])
				record.Roster.Find(member.Name).Stage = ""
			}
			if work = work[1:]; m.Verb == Publish {
				record.Roster.Published = r.Software
			}
		}
		resumes("before " + work[0])
		record.Verified, work = "yes", work[1:]
	}
	if got := record.Spec.Components; got.Pause.Version != "3.10.2" || got.Crictl.Version != "1.37.0" {
		t.Errorf("the components are now %+v", got)
	}
}

func TestUpgradeIsRefusedAsAWholeIfALaterVersionCannotWork(t *testing.T) {
	record := createdWith("version: 1.34.3\ncomponents: {containerd: {version: 1.7.28}}")
	if _, err := filesTo(record, "1.35.12"); err != nil {
		t.Error(err)
	}
	if _, err := filesTo(record, "1.37.3"); err == nil || !strings.Contains(err.Error(), "needs containerd 2.0.0") {
		t.Errorf("containerd 1.7: %v", err)
	}
	record = createdWith("version: 1.34.3\ncomponents: {kubelet: {url: 'https://example.org/kubelet'}}")
	if _, err := filesTo(record, "1.37.3"); err == nil || !strings.Contains(err.Error(), "this pins the file") {
		t.Errorf("a pinned kubelet: %v", err)
	}
}

func TestMinorReleaseInAFileKeepsTheClustersPatch(t *testing.T) {
	for _, c := range [][3]string{{"1.36.2", "1.36", "1.36.2"}, {"1.36.20", "1.36", "1.36.20"}, {"1.36.2", "1.36.8", "1.36.8"}, {"1.35.2", "1.36", "1.36.8"}, {"1.40.2", "1.40", "1.40.2"}} {
		if got := fixture.Must(preflight.ResolveFor(createdWith("version: "+c[0]), fileWith("version: "+c[1]))).Version; got != c[2] {
			t.Errorf("%s on a cluster of %s: got %s", c[1], c[0], got)
		}
	}
	interrupted := createdWith("version: 1.35.2")
	interrupted.Spec = fixture.Must(filesTo(interrupted, "1.36.8"))[0].Cluster
	if got := fixture.Must(preflight.ResolveFor(interrupted, fileWith("version: 1.35"))).Version; got != "1.35.2" {
		t.Errorf("taking back an upgrade would install %s", got)
	}
}

func TestNodesAreAskedForTheirCgroupsOnlyWhenThatMatters(t *testing.T) {
	for _, c := range []struct {
		lines, target string
		asked         int
	}{
		{"version: 1.34.3", "1.34.4", 0},
		{"version: 1.34.3", "1.35.12", 3},
		{"version: 1.33.4", "1.37.3", 3},
		{"version: 1.35.1", "1.37.3", 0},
		{"version: 1.34.3\nkubelet: {failCgroupV1: false}", "1.37.3", 0},
	} {
		file := fixture.Must(clusterfile.ResolveNew(nil, fileWith(c.lines)))
		nodes := fixture.Must(keygen.Placeholders(file, offline.GuessChoices(file, "")))
		if got := reconcile.needingCgroupV2(nodes, routesTo(createdWith(c.lines), c.target)); len(got) != c.asked {
			t.Errorf("%+v: asked %v", c, inventory.Names(got))
		}
	}
}

func TestDeprecatedAPIsOfAllServersAreToldOnce(t *testing.T) {
	soon, later, never := kubeapi.DeprecatedAPI{Name: "a/v1beta1 x", RemovedIn: "1.37"}, kubeapi.DeprecatedAPI{Name: "b/v1beta1 y", RemovedIn: "1.40"}, kubeapi.DeprecatedAPI{Name: "v1 endpoints"}
	summary, warnings := reconcile.describeDeprecatedAPIs([]kubeapi.DeprecatedAPI{never, soon, later, soon, never}, "1.37.3")
	if summary != "a/v1beta1 x (removed in 1.37), b/v1beta1 y (removed in 1.40), v1 endpoints (no removal is planned)" || len(warnings) != 1 || !strings.Contains(warnings[0], soon.Name) {
		t.Errorf("%q, with the warnings %q", summary, warnings)
	}
	if summary, warnings := reconcile.describeDeprecatedAPIs(nil, "1.37.3"); !strings.HasPrefix(summary, "none") || warnings != nil {
		t.Errorf("%q, with the warnings %q", summary, warnings)
	}
}
