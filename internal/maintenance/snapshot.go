package maintenance

import (
	"context"
	"errors"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
)

// SafetySnapshot adds the steps that take a verified snapshot on the first control-plane node that can, and copy it off the control
// plane. The reason is a word or two, such as "upgrade".
// It does so once in every run, so an operation that has nothing to do must not call it.
func SafetySnapshot(c *Task, s *engine.Chain, reason string) {
	if c.Store.Cluster().Spec.Swarm() {
		return
	}
	holder := ""
	step := s.Step("snapshot", "Snapshot of etcd", func(context.Context) (engine.Verdict, error) {
		if holder != "" {
			return engine.Done("on " + holder + "; see `kcl snapshots`"), nil
		}
		return engine.Change("take a snapshot of etcd", func(ctx context.Context) (err error) {
			holder, err = takeSnapshot(ctx, c, reason)
			return err
		}), nil
	})
	step.Timeout = snapshots.Timeout
	PreserveSnapshots(c, s, "snapshot-copies")
}

func takeSnapshot(ctx context.Context, c *Task, reason string) (holder string, err error) {
	nodes, err := c.Builder(func(m inventory.Node) bool { return m.IsActiveControlPlane() && !m.IsJoining() && c.IsUsable(m) })
	if err != nil {
		return "", err
	}
	var errs []error
	for _, m := range nodes.Clients.ControlPlane() {
		ssh := nodes.Clients.SSH(m.Name)
		err := ssh.Files.Put(ctx, nodeconfig.SnapshotOwner(m).Tool().Files...)
		if err == nil {
			err = snapshot.Take(ctx, ssh, reason)
		}
		if err == nil {
			return m.Name, nil
		}
		errs = append(errs, err)
	}
	return "", errors.Join(errs...)
}

// PreserveSnapshots adds a stage that copies the essential snapshots off the control plane, and off the named nodes,
// which have been marked as leaving and are about to be deleted. With no names, it is for a snapshot that was just taken.
func PreserveSnapshots(c *Task, s *engine.Chain, id string, leaving ...string) {
	if c.Store.Cluster().Spec.Swarm() {
		return
	}
	involved := func(m inventory.Node) bool {
		return c.IsUsable(m) && (m.IsActiveControlPlane() || !m.NeverContacted()) || slices.Contains(leaving, m.Name) && !m.NeverContacted() && !c.Down[m.Name].Unreachable
	}
	c.StageOn(s, id, "Copies of snapshots", involved, func(on converge.Builder) {
		roster := c.Store.Cluster().Nodes()
		if len(leaving) > 0 && !slices.ContainsFunc(leaving, func(name string) bool { return inventory.MayHoldSnapshots(roster, name) }) {
			return
		}
		note := ""
		on.Graph.Add(engine.Step{
			ID: "snapshot-copies", Title: "Copies of snapshots", Timeout: snapshots.Timeout, Fix: "Run the same command again.",
			Check: func(context.Context) (engine.Verdict, error) {
				if note != "" {
					return engine.Done(note), nil
				}
				return engine.Change("copy snapshots to where they survive this operation", func(ctx context.Context) error {
					result, err := snapshots.Replicate(ctx, on.Clients, len(leaving) == 0)
					if err == nil {
						note = result
					}
					return err
				}), nil
			},
		}).After(converge.SetUpCopies(on, nil)...)
	})
}
