package converge

import (
	"context"
	"net/url"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/snapshot"
)

// snapshotTimers takes the step at which each machine is Ready, and returns the steps after which the control plane takes snapshots.
// None of this is in a node's bootstrap, so a node of any age gets it with nothing restarted.
func snapshotTimers(c Builder, ready []*engine.Step) (steps []*engine.Step) {
	settings := c.Spec.Backup
	var container *engine.Out[snapshot.Destination]
	for i, m := range c.Clients.ControlPlane() {
		// A node that joins gets its timer at once, since the node that it replaces is removed long before the operation ends.
		if c.NodesOnly && !m.IsJoining() {
			continue
		}
		if container == nil && settings.Copies() {
			container = new(containerStep(c))
		}
		ssh, step := c.Clients.SSH(m.Name), c.NodeStep(m, "snapshots", "Snapshot timer", nil).After(ready[i])
		destination := func() snapshot.Destination { return snapshot.Destination{} }
		if container != nil {
			destination = engine.Input(step, *container)
		}
		step.Phase, step.Check = kube.PhaseAddons, engine.Sequence(
			func(ctx context.Context) (engine.Verdict, error) {
				return ssh.Files.Sync(ctx, nodeconfig.SnapshotOwner(m).Timer(settings, destination()))
			},
			snapshot.TimerIs(ssh, !settings.Disabled),
		)
		steps = append(steps, step)
	}
	return steps
}

func containerStep(c Builder) engine.Out[snapshot.Destination] {
	settings := c.Spec.Backup.ObjectStorage
	step := c.Graph.Add(engine.Step{
		ID: "container", Title: "Container for snapshots", Phase: provision.PhaseTrust,
		Fix: "See `openstack container show " + settings.Container + "`, then run the same command again.",
	})
	return engine.Output(step, func(ctx context.Context) (snapshot.Destination, engine.Verdict, error) {
		container, err := provision.NewContainer(c.Infra.Cloud.Inventory.Session, settings.Container, c.Infra.Cloud.Owner)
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
