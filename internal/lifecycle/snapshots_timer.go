package lifecycle

import (
	"context"
	"errors"
	"net/url"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/snapshot"
)

// snapshotTimeout allows for the largest database on a slow link.
const snapshotTimeout = time.Hour

func (m machine) snapshotOwner() snapshot.Owner {
	c := m.store.Cluster()
	return snapshot.Owner{ClusterID: c.ID, Cluster: c.Name, Node: m.Name, Settings: c.Nodes().Published}
}

func (m machine) snapshotComponents(catalog install.Catalog) []install.Component {
	if !m.ControlPlane || !m.file.Backup.Copies() {
		return nil
	}
	return []install.Component{catalog.Age()}
}

// snapshotTimers takes the step at which each machine is Ready, and returns the steps after which the control plane takes snapshots.
// None of this is in a node's bootstrap, so a node of any age gets it with nothing restarted.
func (c creation) snapshotTimers(ready []*engine.Step) (steps []*engine.Step) {
	settings := c.spec.Backup
	var container *engine.Out[snapshot.Destination]
	for i, m := range c.controlPlane() {
		// A node that joins gets its timer at once, since the node that it replaces is removed long before the operation ends.
		if c.nodesOnly && !m.joining() {
			continue
		}
		if container == nil && settings.Copies() {
			container = new(c.container())
		}
		ssh, step := c.ssh[m.Name], c.nodeStep(m, "snapshots", "Snapshot timer", nil).After(ready[i])
		destination := func() snapshot.Destination { return snapshot.Destination{} }
		if container != nil {
			destination = engine.Input(step, *container)
		}
		step.Phase, step.Check = kube.PhaseAddons, engine.Sequence(
			func(ctx context.Context) (engine.Verdict, error) {
				return ssh.Files.Sync(ctx, m.snapshotOwner().Timer(settings, destination()))
			},
			snapshot.TimerIs(ssh, !settings.Disabled),
		)
		steps = append(steps, step)
	}
	return steps
}

func (c creation) container() engine.Out[snapshot.Destination] {
	settings := c.spec.Backup.ObjectStorage
	step := c.graph.Add(engine.Step{
		ID: "container", Title: "Container for snapshots", Phase: provision.PhaseTrust,
		Fix: "See `openstack container show " + settings.Container + "`, then run the same command again.",
	})
	return engine.Output(step, func(ctx context.Context) (snapshot.Destination, engine.Verdict, error) {
		container, err := provision.NewContainer(c.cloud.Inventory.Session, settings.Container, c.cloud.Owner)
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

// snapshot adds the steps that take a verified snapshot on the first control-plane node that can, and copy it off the control
// plane. The reason is a word or two, such as "upgrade".
// It does so once in every run, so an operation that has nothing to do must not call it.
func (c *change) snapshot(s *sequence, reason string) {
	if c.store.Cluster().Spec.Swarm() {
		return
	}
	holder := ""
	step := s.step("snapshot", "Snapshot of etcd", func(context.Context) (engine.Verdict, error) {
		if holder != "" {
			return engine.Done("on " + holder + "; see `kcl snapshots`"), nil
		}
		return engine.Change("take a snapshot of etcd", func(ctx context.Context) (err error) {
			holder, err = c.takeSnapshot(ctx, reason)
			return err
		}), nil
	})
	step.Timeout = snapshotTimeout
	c.preserveSnapshots(s, "snapshot-copies")
}

func (c *change) takeSnapshot(ctx context.Context, reason string) (holder string, err error) {
	nodes, err := c.creation(func(m machine) bool { return m.steers() && !m.joining() && c.fit(m) })
	if err != nil {
		return "", err
	}
	var errs []error
	for _, m := range nodes.controlPlane() {
		ssh := nodes.ssh[m.Name]
		err := ssh.Files.Put(ctx, m.snapshotOwner().Tool().Files...)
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
