package preflight

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestWhenUsersBootstrapIsFrozen(t *testing.T) {
	changed := fixture.CustomFile(distro.Debian, "postBootstrap: [a]\nworkers: [{taints: ['a:NoSchedule']}]")
	for want, record := range map[string]state.Cluster{
		"":                                {Milestones: map[state.Milestone]bool{"pre-bootstrap": true, "downloads": true}},
		"workers[0].taints":               {Milestones: map[state.Milestone]bool{"kubeadm": true}},
		"postBootstrap workers[0].taints": {Milestones: map[state.Milestone]bool{state.CreateFinished: true}},
	} {
		record.Spec = fixture.CustomFile(distro.Debian, "").Cluster
		frozen := slices.DeleteFunc(clusterfile.Changes(record.Spec, changed.Cluster), func(field string) bool {
			return !fixture.Must(progress{record: record}.passed(t.Context(), spec.RuleFor(field).Until, changed.Cluster))
		})
		if got := strings.Join(frozen, " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAFixedFileTakesBackOnlyWhatAddedToTheSystem(t *testing.T) {
	store := fixture.Store(fixture.CustomMachines(distro.Debian, `preBootstrap: [exit 1]
files: [{path: /etc/fstab}, {path: /etc/pam.d/sshd}, {path: /run/a}, {path: /run/kept}]
units: [{name: a.service, content: "[Service]"}]`)[0])
	replace := func(rest string) []inventory.Node {
		if err := ReplaceFile(store, func(c *state.Cluster) { c.Spec = fixture.CustomFile(distro.Debian, rest).Cluster }); err != nil {
			t.Fatal(err)
		}
		return inventory.Nodes(store)
	}
	withdrawn := func(m inventory.Node) (paths string) {
		for _, f := range nodeconfig.WithdrawnFiles(m) {
			paths += f.Path + " "
		}
		return paths
	}
	if err := store.UpdateNode("node-0", func(n *state.Node) { n.ServerID = "a" }); err != nil {
		t.Fatal(err)
	}
	all := replace("files: [{path: /run/kept, content: other}]")
	if got := withdrawn(all[0]); got != "/var/lib/kcl/files/run/a /run/a /etc/systemd/system/a.service " || !nodeconfig.WaitsForUserBootstrap(all[0]) {
		t.Errorf("the server gives back %q, and its wait is ended: %t", got, nodeconfig.WaitsForUserBootstrap(all[0]))
	}
	if withdrawn(all[1]) != "" || nodeconfig.WaitsForUserBootstrap(all[1]) {
		t.Error("a node with no server has something to undo")
	}
	if got := withdrawn(replace("files: [{path: /run/kept}, {path: /run/a}]")[0]); got != "/etc/systemd/system/a.service " {
		t.Errorf("with a file put back, the server gives back %q", got)
	}
}

func TestALocalFileThatWasEditedIsNotSentAndStopsNoRepair(t *testing.T) {
	env, store, dir := session.Env{Getenv: func(string) string { return "" }}, fixture.Store(fixture.CustomMachines(distro.Debian, "")[0]), t.TempDir()
	given := fixture.CustomFile(distro.Debian, "files: [{path: /a, from: edited.conf}]")
	key := nodeconfig.LocalKey(given.Files[0])
	err := errors.Join(os.WriteFile(filepath.Join(dir, "edited.conf"), []byte("new"), 0o600), store.Update(func(c *state.Cluster) {
		c.Spec, c.Milestones[state.CreateFinished], c.Local = given.Cluster, true, map[string]state.LocalFile{key: {SHA256: "old"}}
	}))
	stored := fixture.Must(clusterfile.Revise(given.Cluster, given.Defaults, dir, func(*spec.Cluster) {}))
	in, readErr := ReadInputs(env, stored, store, true, false)
	if err != nil || readErr != nil || in.Local[key].SHA256 != "old" || !strings.Contains(fmt.Sprint(WarningsOf(stored)), "is not sent") {
		t.Errorf("%v, %v: %+v, with the warnings %q", err, readErr, in.Local, WarningsOf(stored))
	}
}

func TestMinorReleaseInAFileKeepsTheClustersPatch(t *testing.T) {
	for _, c := range [][3]string{{"1.36.2", "1.36", "1.36.2"}, {"1.36.20", "1.36", "1.36.20"}, {"1.36.2", "1.36.8", "1.36.8"}, {"1.35.2", "1.36", "1.36.8"}, {"1.40.2", "1.40", "1.40.2"}} {
		if got := fixture.Must(ResolveFor(fixture.CreatedWith("version: "+c[0]), fixture.Document("version: "+c[1]))).Version; got != c[2] {
			t.Errorf("%s on a cluster of %s: got %s", c[1], c[0], got)
		}
	}
	interrupted := fixture.CreatedWith("version: 1.35.2")
	interrupted.Spec = fixture.Must(fixture.UpgradeFiles(interrupted, "1.36.8"))[0].Cluster
	if got := fixture.Must(ResolveFor(interrupted, fixture.Document("version: 1.35"))).Version; got != "1.35.2" {
		t.Errorf("taking back an upgrade would install %s", got)
	}
}

func TestAFileThatTheKubeletDoesNotReadGetsAWarning(t *testing.T) {
	n := fixture.WithoutFeatures(fixture.FinishedCluster(t, "files: [{path: /etc/default/kubelet, content: KUBELET_EXTRA_ARGS=--max-pods=77}]")[0])
	if found := misplacedFile(n, nodeconfig.UserFiles(n)[0], bootstrap.Facts{}); len(found) != 1 {
		t.Errorf("got %v", found)
	}
}
