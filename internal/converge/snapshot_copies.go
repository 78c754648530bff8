package converge

import (
	"context"
	"slices"
	"strconv"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/spec"
)

// CopiesAreSetUp checks that a node can send copies, or hold them. It restarts nothing and downloads nothing.
func CopiesAreSetUp(f *connect.Clients, m inventory.Node) engine.Check {
	synced := func(ctx context.Context) (engine.Verdict, error) {
		config, err := nodeconfig.SnapshotCopyFiles(m)
		if err != nil {
			return engine.Verdict{}, err
		}
		return f.SSH(m.Name).Files.Sync(ctx, config)
	}
	if m.ControlPlane {
		return synced
	}
	return engine.Sequence(synced, snapshot.StoreUserExists(f.SSH(m.Name)))
}

func skipped(err error) string { return "skipped: " + err.Error() }

// SetUpCopies adds a step for each node that handles copies. Each waits for the steps in after that belong to such nodes,
// as the control plane needs the holders' host keys. A node that is down does not fail the operation.
func SetUpCopies(c Builder, after []*engine.Step) (steps []*engine.Step) {
	nodes := inventory.Where(c.Nodes, inventory.Node.HandlesSnapshotCopies)
	after = slices.DeleteFunc(slices.Clone(after), func(s *engine.Step) bool { return !slices.Contains(inventory.Names(nodes), s.Node) })
	for _, m := range nodes {
		step := c.NodeStep(m, "snapshot-login", "Login for snapshot copies", CopiesAreSetUp(c.Clients, m)).After(after...)
		step.Phase, step.Timeout, step.Tolerate = kube.PhaseAddons, nodeconfig.CopySetupTimeout, skipped
		steps = append(steps, step)
	}
	return steps
}

// Checkpoint takes a snapshot and copies it at the end of a create, and of each operation that changed the control plane
// or the holders, or restored etcd. A marker file records that, so a run with nothing to change asks no further question.
type Checkpoint struct {
	Builder
	taken bool
	note  string
}

// marker changes whenever a new checkpoint is due.
func (c *Checkpoint) marker() bootstrap.File {
	record := c.Store.Cluster()
	parts := []string{record.Restore.Token, record.Nodes().Published}
	for _, m := range inventory.Where(c.Nodes, inventory.Node.HandlesSnapshotCopies) {
		parts = append(parts, m.Record().ServerID)
	}
	if !slices.ContainsFunc(c.Nodes, inventory.Node.HoldsSnapshotCopies) {
		// The timer's snapshots reach no worker, so each change to the cluster renews the copy on the user's machine.
		parts = append(parts, spec.Digest(record.Spec))
	}
	if purges := record.Encryption.Purges; purges > 0 {
		// The last checkpoint has Secrets that are unencrypted, or encrypted with a former key.
		parts = append(parts, strconv.Itoa(purges))
	}
	return bootstrap.Text(nodeconfig.CheckpointMarker, spec.Digest(parts)+"\n")
}

func (c *Checkpoint) isCurrent(ctx context.Context) (bool, error) {
	verdict, err := c.Clients.SSH(c.Nodes[0].Name).Files.Sync(ctx, bootstrap.Config{Files: []bootstrap.File{c.marker()}})
	return verdict.IsDone(), err
}

func (c *Checkpoint) add(id, title string, phase engine.Phase, check engine.Check) *engine.Step {
	if c.Spec.Backup.Disabled {
		check = func(context.Context) (engine.Verdict, error) {
			return engine.Done("none, as backup.disabled is set"), nil
		}
	}
	step := c.Graph.Add(engine.Step{
		ID: id, Title: title, Phase: phase, Timeout: snapshots.Timeout, Check: check,
		Fix: "See `kcl logs " + c.Nodes[0].Name + " -u kcl-snapshot-now`, then run the same command again.",
	})
	// A new cluster must have its first copy. A running one has older copies, and the next operation tries again.
	if c.Store.Cluster().IsCreated() {
		step.Tolerate = skipped
	}
	return step
}

// Take adds the step that takes the snapshot.
func (c *Checkpoint) Take() *engine.Step {
	return c.add("checkpoint", "Snapshot of etcd", kube.PhaseAddons, func(ctx context.Context) (engine.Verdict, error) {
		if c.taken {
			return engine.Done(""), nil
		}
		if current, err := c.isCurrent(ctx); err != nil || current {
			return engine.Done(""), err
		}
		return engine.Change("take a snapshot of etcd", func(ctx context.Context) error {
			return snapshot.TakeCheckpoint(ctx, c.Clients.SSH(c.Nodes[0].Name))
		}).Then(func() { c.taken = true }), nil
	})
}

// Copy adds the step that copies it, which must come after take's.
func (c *Checkpoint) Copy() *engine.Step {
	return c.add("checkpoint-copies", "Copies of the snapshot", kube.PhaseVerify, func(context.Context) (engine.Verdict, error) {
		if !c.taken || c.note != "" {
			return engine.Done(c.note), nil
		}
		return engine.Change("copy the snapshot off the control plane", func(ctx context.Context) error {
			note, err := snapshots.Replicate(ctx, c.Clients, true)
			if err == nil {
				err = c.Clients.SSH(c.Nodes[0].Name).Files.Put(ctx, c.marker())
			}
			if err == nil {
				c.note = note
			}
			return err
		}), nil
	})
}
