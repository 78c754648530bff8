package cli

import (
	"reflect"
	"strings"
	"testing"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

// Each of these is refused before a node is dialled.
func TestOperationsRefuseBadInputAndChangeNothing(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	w.kcl("scale", "default", "3", "--dry-run").is(t, 3, "has not finished")
	w.editRecord(func(c *state.Cluster) { c.Milestones[state.CreateFinished] = true })
	before := w.creator().store().Cluster()

	for _, c := range []struct {
		command string
		exit    int
		text    string
	}{
		{"scale defaults 3", 2, `no pool "defaults"`},
		{"scale default many", 2, "not a number of nodes"},
		{"scale default 5000", 2, "workers"},
		{"scale control-plane 2", 2, "Write 1, 3 or 5"},
		{"scale control-plane 0", 2, "Write 1, 3 or 5"},
		{"scale default 1 --remove node-0", 2, "is in pool control-plane"},
		{"scale default 1 --remove node-1,node-2", 2, "only 1 of its 2"},
		{"scale default 1 --remove node-9", 2, `no node "node-9"`},
		{"scale default 1 --max-unavailable 0", 2, "greater than zero"},
		{"upgrade --image other --max-surge 101%", 2, "up to 100%"},
		{"replace node-1 --max-surge -1", 2, "neither a number of nodes nor a percentage"},
		{"replace node-1 --max-surge=", 2, "neither a number of nodes nor a percentage"},
		{"upgrade", 2, "needs a value for --version, --image or --flavor"},
		{"upgrade --version latest", 2, "not a version of Kubernetes"},
		{"upgrade --version 1.40.x", 2, `"1.40.x" is not a version of Kubernetes`},
		{"upgrade --version 1.3700000000", 2, "not a version of Kubernetes"},
		{"upgrade --version 1.32", 2, "does not support Kubernetes 1.32"},
		{"upgrade --version 1.36", 3, "Use 1.37 or later"},
		{"upgrade --version 1.33.4", 3, "Use 1.37 or later"},
		{"upgrade --version 1.34.4 --pool default", 2, "applies to the whole cluster"},
		{"upgrade --image absent", 3, `no image "absent"`},
		{"upgrade --flavor m1.small", 3, "a control-plane node needs"},
		{"upgrade --flavor m1.large --pool absent", 2, `no pool "absent"`},
		{"replace node-9", 2, `no node "node-9"`},
		{"reboot node-9", 2, `no node "node-9"`},
		{"repair --wait 0s", 2, "--wait"},
		{"apply -f - --exit-code", 2, "--dry-run"},
	} {
		w.kcl(append(strings.Fields(c.command), "--yes")...).is(t, c.exit, c.text)
	}
	apply := func(file string) result {
		return runWith(Process{Args: []string{"apply", "-f", "-", "--yes"}, Stdin: strings.NewReader(file)}, w.env)
	}
	apply(minimal+"network: {subnet: 10.9.0.0/24}\nflannel: {backend: host-gw}\nidentity: {mode: none}\n").
		is(t, 3, "network.subnet: this cannot change", "flannel.backend: this cannot change", "identity.mode: this cannot change")
	apply(strings.Replace(minimal, "demo", "other", 1)).is(t, 2, `no cluster "other"`)
	apply("image: debian-12").is(t, 2, "a name is required")

	if after := w.creator().store().Cluster(); !reflect.DeepEqual(after, before) || len(w.added("server")) != 3 {
		t.Errorf("the state is now %+v", after)
	}
}
