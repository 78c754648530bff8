package converge

import (
	"context"
	"net/url"
	"slices"
	"strconv"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/spec"
)

// snapshotTimers takes the step at which each node is Ready, and returns the steps after which the control plane takes snapshots.
// None of this is in a node's bootstrap, so a node of any age gets it with nothing restarted.
func (b Builder) snapshotTimers(ready []*engine.Step) (steps []*engine.Step) {
	settings := b.Spec.Backup
	var container *engine.Out[snapshot.Destination]
	for i, n := range b.Clients.ControlPlane() {
		// A node that joins gets its timer at once, since the node that it replaces is removed long before the operation ends.
		if b.NodesOnly && !n.IsJoining() {
			continue
		}
		if container == nil && settings.Copies() {
			container = new(b.snapshotContainer())
		}
		ssh, step := b.Clients.SSH(n.Name), b.NodeStep(n, "snapshots", "Snapshot timer", nil).After(ready[i])
		destination := func() snapshot.Destination { return snapshot.Destination{} }
		if container != nil {
			destination = engine.Input(step, *container)
		}
		step.Phase, step.Check = kube.PhaseAddons, engine.Sequence(
			func(ctx context.Context) (engine.Verdict, error) {
				return ssh.Files.Sync(ctx, nodeconfig.SnapshotOwner(n).Timer(settings, destination()))
			},
			snapshot.TimerIs(ssh, !settings.Disabled),
		)
		steps = append(steps, step)
	}
	return steps
}

func (b Builder) snapshotContainer() engine.Out[snapshot.Destination] {
	settings := b.Spec.Backup.ObjectStorage
	step := b.Graph.Add(engine.Step{
		ID: "container", Title: "Container for snapshots", Phase: provision.PhaseTrust,
		Fix: "See `openstack container show " + settings.Container + "`, then run the same command again.",
	})
	return engine.Output(step, func(ctx context.Context) (snapshot.Destination, engine.Verdict, error) {
		container, err := provision.NewContainer(b.Infra.Cloud.Inventory.Session, settings.Container, b.Infra.Cloud.Owner)
		if err != nil {
			return snapshot.Destination{}, engine.Verdict{}, err
		}
		upload, verdict, err := container.Writable(ctx)
		if inside, parseErr := url.Parse(settings.Endpoint); parseErr == nil && inside.Host != "" {
			upload.Prefix.Scheme, upload.Prefix.Host = inside.Scheme, inside.Host
		}
		return snapshot.Destination{Prefix: upload.Prefix.String(), Query: upload.Query}, verdict, err
	})
}

// CopiesAreSetUp checks that a node can send or hold copies of snapshots. It restarts nothing and downloads nothing.
func CopiesAreSetUp(clients *connect.Clients, n inventory.Node) engine.Check {
	synced := FilesSynced(clients, n, nodeconfig.SnapshotCopyFiles)
	if n.ControlPlane {
		return synced
	}
	return engine.Sequence(synced, snapshot.StoreUserExists(clients.SSH(n.Name)))
}

func skipped(err error) string { return "skipped: " + err.Error() }

// SetUpCopies adds a step for each node that handles copies. Each waits for the steps in after that belong to such nodes,
// as the control plane needs the holders' host keys. A node that is down does not fail the operation.
func (h Hosts) SetUpCopies(after []*engine.Step) (steps []*engine.Step) {
	nodes := inventory.Where(h.Nodes, inventory.Node.HandlesSnapshotCopies)
	after = slices.DeleteFunc(slices.Clone(after), func(s *engine.Step) bool { return !slices.Contains(inventory.Names(nodes), s.Node) })
	for _, n := range nodes {
		step := h.NodeStep(n, "snapshot-login", "Login for snapshot copies", CopiesAreSetUp(h.Clients, n)).After(after...)
		step.Phase, step.Timeout, step.Tolerate = kube.PhaseAddons, nodeconfig.CopySetupTimeout, skipped
		steps = append(steps, step)
	}
	return steps
}

// Checkpoint takes a snapshot and copies it at the end of a create, and of each operation that changed the control plane
// or the holders, or restored etcd. A marker file records that, so a run with nothing to change asks no further question.
type Checkpoint struct {
	graph   *engine.Graph
	clients *connect.Clients
	taken   bool
}

// Checkpoint returns the builder of a checkpoint's two steps.
func (h Hosts) Checkpoint() *Checkpoint { return &Checkpoint{graph: h.Graph, clients: h.Clients} }

// marker changes whenever a new checkpoint is due.
func (c *Checkpoint) marker() bootstrap.File {
	record := c.clients.Store.Cluster()
	parts := []string{record.Restore.Token, record.Nodes().Published}
	for _, n := range inventory.Where(c.clients.Nodes, inventory.Node.HandlesSnapshotCopies) {
		parts = append(parts, n.Record().ServerID)
	}
	if !slices.ContainsFunc(c.clients.Nodes, inventory.Node.HoldsSnapshotCopies) {
		// The timer's snapshots reach no worker, so each change to the cluster renews the copy on the user's machine.
		parts = append(parts, spec.Digest(record.Spec))
	}
	if purges := record.Encryption.Purges; purges > 0 {
		// The last checkpoint has Secrets that are unencrypted, or encrypted with a former key.
		parts = append(parts, strconv.Itoa(purges))
	}
	return bootstrap.Text(nodeconfig.CheckpointMarker, spec.Digest(parts)+"\n")
}

func (c *Checkpoint) add(id, title string, phase engine.Phase, check engine.Check) *engine.Step {
	record := c.clients.Store.Cluster()
	if record.Spec.Backup.Disabled {
		check = func(context.Context) (engine.Verdict, error) {
			return engine.Done("none, because backup.disabled is set"), nil
		}
	}
	step := c.graph.Add(engine.Step{
		ID: id, Title: title, Phase: phase, Timeout: snapshots.Timeout, Check: check,
		Fix: "See `kcl logs " + c.clients.Nodes[0].Name + " -u kcl-snapshot-now`, then run the same command again.",
	})
	// A new cluster must have its first copy. A running one has older copies, and the next operation tries again.
	if record.IsCreated() {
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
		first := c.clients.SSH(c.clients.Nodes[0].Name)
		if marked, err := first.Files.Sync(ctx, bootstrap.Config{Files: []bootstrap.File{c.marker()}}); err != nil || marked.IsDone() {
			return engine.Done(""), err
		}
		return engine.Change("take a snapshot of etcd", func(ctx context.Context) error {
			return snapshot.TakeCheckpoint(ctx, first)
		}).Then(func() { c.taken = true }), nil
	})
}

// Copy adds the step that copies the snapshot. It must wait for the step of Take.
func (c *Checkpoint) Copy() *engine.Step {
	copied := engine.DoWithNote("copy the snapshot off the control plane", func(ctx context.Context) (string, error) {
		note, err := snapshots.Replicate(ctx, c.clients, true)
		if err != nil {
			return "", err
		}
		return note, c.clients.SSH(c.clients.Nodes[0].Name).Files.Put(ctx, c.marker())
	})
	return c.add("checkpoint-copies", "Copies of the snapshot", kube.PhaseVerify, func(ctx context.Context) (engine.Verdict, error) {
		if !c.taken {
			return engine.Done(""), nil
		}
		return copied(ctx)
	})
}
