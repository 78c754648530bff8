package converge

import (
	"context"
	"slices"
	"testing"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/fixture"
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

func TestNoNodeInServiceGetsItsFilesBeforeTheOneAheadOfItIsBack(t *testing.T) {
	all := fixture.FinishedCluster(t, "engine: swarm\n")
	h := NewHosts(session.Env{}.Clients(fixture.Store(all[0])))
	// A step that never ends keeps every other from being checked, so no node is dialled.
	gate := h.Graph.Add(engine.Step{ID: "gate", Check: func(context.Context) (engine.Verdict, error) { return engine.Wait("ever"), nil }})
	h.Prepare(h.RollingRestart(slices.Repeat([]*engine.Step{gate}, len(all))), nil)
	needs := map[string][]string{}
	for _, step := range fixture.Must(engine.Plan(t.Context(), h.Graph)) {
		needs[step.ID] = step.Needs
	}
	for i, m := range all {
		if !slices.Contains(needs["files/"+m.Name], "restart/"+m.Name) || i > 0 && !slices.Contains(needs["restart/"+m.Name], "restart/"+all[i-1].Name) {
			t.Errorf("the files of %s wait for %v, and its restart for %v", m.Name, needs["files/"+m.Name], needs["restart/"+m.Name])
		}
	}
}
