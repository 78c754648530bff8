package operation

import (
	"context"
	"maps"
	"slices"
	"testing"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

func TestOnlyTheDeclaredMilestonesOfChangesAreSaved(t *testing.T) {
	home := state.Home(t.TempDir())
	op := New(session.Env{Home: home}, "test", "demo", false)
	op.Store, op.shared.writesState = home.Draft(state.Cluster{Name: "demo"}), true
	op.Graph.Add(engine.Step{ID: "volume/undeclared", Check: engine.Do("change", func(context.Context) error { return nil })})
	op.Graph.Add(engine.Step{ID: "done", Milestone: state.SwarmFormed, Check: engine.Nothing})
	op.Graph.Add(engine.Step{ID: "declared", Milestone: state.ServerRequested, Check: engine.Do("change", func(context.Context) error {
		if !op.Store.Cluster().Reached(state.ServerRequested) {
			t.Error("the change began before its milestone was saved")
		}
		return nil
	})})
	if err := op.Store.Persist(); err != nil {
		t.Fatal(err)
	}
	if err := engine.Run(t.Context(), op.Graph, engine.Options{BeforeChange: op.saveMilestone}); err != nil {
		t.Fatal(err)
	}
	if got := slices.Collect(maps.Keys(op.Store.Cluster().Milestones)); !slices.Equal(got, []state.Milestone{"server"}) {
		t.Errorf("the state has the milestones %v", got)
	}
}
