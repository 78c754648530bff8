package maintenance

import (
	"context"
	"errors"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/state"
)

// Steps is a chain of steps and stages on a task's cluster.
type Steps struct {
	*engine.Chain
	task *Task
}

// NewSteps returns an empty chain, for a stage that has stages of its own.
func (t *Task) NewSteps() *Steps {
	return &Steps{Chain: engine.NewChain(), task: t}
}

// On adds a stage. When its turn comes, build adds its steps for the nodes that keep selects then.
func (s *Steps) On(id, title string, keep func(inventory.Node) bool, build func(converge.Builder)) *engine.Step {
	return s.Stage(id, title, func(context.Context) (*engine.Graph, error) {
		b, err := s.task.Builder(keep)
		if err != nil {
			return nil, err
		}
		build(b)
		return b.Graph, nil
	})
}

// Converge adds a stage that makes the selected nodes match the state. It leaves out the add-ons, the endpoint and the network test.
func (s *Steps) Converge(id, title string, keep func(inventory.Node) bool) {
	s.On(id, title, keep, func(b converge.Builder) {
		b.NodesOnly = true
		b.AddAll()
	})
}

// Settle adds the stage that makes every node, the add-ons and the endpoint match the state, and verifies the cluster.
func (s *Steps) Settle() {
	s.On("settle", "The whole cluster", s.task.Health.IsUsable, func(b converge.Builder) { b.AddAll() }).Phase = operation.PhaseSettle
}

// SafetySnapshot adds the steps that take a verified snapshot on the first control-plane node that can, and copy it off the
// control plane. Every run takes a new one, so an operation that has nothing to do must not call it.
func (s *Steps) SafetySnapshot() {
	if !nodeconfig.RuntimeFor(s.task.Store.Cluster().Spec).HasSnapshots {
		return
	}
	s.Step("snapshot", "Snapshot of etcd", engine.DoWithNote("take a snapshot of etcd", func(ctx context.Context) (string, error) {
		b, err := s.task.Builder(func(n inventory.Node) bool { return s.task.Health.IsUsableControlPlane(n) && !n.IsJoining() })
		if err != nil {
			return "", err
		}
		var errs []error
		for _, n := range b.Nodes {
			ssh := b.Clients.SSH(n.Name)
			err := ssh.Files.Put(ctx, nodeconfig.SnapshotOwner(n).Tool().Files...)
			if err == nil {
				err = snapshot.Take(ctx, ssh, s.task.Plan.Operation)
			}
			if err == nil {
				return "on " + n.Name + "; see `kcl snapshots`", nil
			}
			errs = append(errs, err)
		}
		return "", errors.Join(errs...)
	})).Timeout = snapshots.Timeout
	s.PreserveSnapshots("snapshot-copies")
}

// PreserveSnapshots adds a stage that copies the essential snapshots off the control plane, and off the named nodes,
// which have been marked as leaving and are about to be deleted. With no names, it is for a snapshot that was just taken.
func (s *Steps) PreserveSnapshots(id string, leaving ...string) {
	if !nodeconfig.RuntimeFor(s.task.Store.Cluster().Spec).HasSnapshots {
		return
	}
	involved := func(n inventory.Node) bool {
		stays := s.task.Health.IsUsable(n) && (n.IsActiveControlPlane() || !n.NeverContacted())
		return stays || slices.Contains(leaving, n.Name) && !n.NeverContacted() && s.task.Health.IsReachable(n)
	}
	s.On(id, "Copies of snapshots", involved, func(b converge.Builder) {
		nodeList := s.task.Store.Cluster().Nodes()
		if len(leaving) > 0 && !slices.ContainsFunc(leaving, func(name string) bool { return inventory.MayHoldSnapshots(nodeList, name) }) {
			return
		}
		b.Graph.Add(engine.Step{
			ID: "snapshot-copies", Title: "Copies of snapshots", Timeout: snapshots.Timeout, Fix: "Run the same command again.",
			Check: engine.DoWithNote("copy snapshots to where they survive this operation", func(ctx context.Context) (string, error) {
				return snapshots.Replicate(ctx, b.Clients, len(leaving) == 0)
			}),
		}).After(b.SetUpCopies(nil)...)
	})
}

// EditState returns a check that edits the state if due reports that the edit is still needed.
func EditState(store *state.Store, summary string, due func(state.Cluster) bool, edit func(*state.Cluster)) engine.Check {
	return engine.DoIf(func() bool { return due(store.Cluster()) }, summary, func(context.Context) error { return store.Update(edit) })
}

// InventoryStep returns a step that edits the node inventory, unless the edit would change nothing.
// The fact completes the words "note that".
func InventoryStep(store *state.Store, fact string, edit func(*state.Inventory)) engine.Step {
	due := func() bool {
		now := store.Cluster().Nodes()
		wanted := now.Clone()
		edit(wanted)
		return !slices.Equal(wanted.Members, now.Members) || wanted.Published != now.Published
	}
	return engine.Step{ID: "inventory", Title: "Node inventory", Check: engine.DoIf(due, "note that "+fact, func(context.Context) error { return store.UpdateInventory(edit) })}
}

// MarkNodes adds a step that records a new status, such as "leaving", for each node of an action.
func MarkNodes(b converge.Builder, action rollout.Action, status string, edit func(*state.Member)) *engine.Step {
	return b.Graph.Add(InventoryStep(b.Store, action.String()+" is "+status, func(nodeList *state.Inventory) {
		for _, name := range action.Names() {
			edit(nodeList.Find(name))
		}
	}))
}
