package converge

import (
	"context"
	"errors"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// mounts returns the step after which a node has mounted its data volumes, at their present sizes.
func (h Hosts) mounts(n inventory.Node, after *engine.Step) *engine.Step {
	if len(n.Volumes) == 0 {
		return after
	}
	ssh := h.Clients.SSH(n.Name)
	step := h.NodeStep(n, "mounts", "Volumes mounted", engine.Lazy(func() engine.Check {
		var checks []engine.Check
		for _, v := range n.Volumes {
			// A stage that does not call the cloud may come before the one that attaches a new volume.
			if attached, found := n.Record().Resources.Volumes[v.Name]; found {
				unit := install.VolumeUnit(v.Name)
				reload := func(ctx context.Context) error { return ssh.Units.Reload(ctx, unit) }
				checks = append(checks, engine.Once(ssh.Units.Running(unit)),
					ssh.Once("volume-"+v.Name, spec.Digest([]any{attached, v.Mount}), "set up volume "+v.Name, reload), engine.Once(isMounted(ssh, v, reload)))
			}
		}
		return engine.Sequence(checks...)
	})).After(after)
	step.Timeout = DownloadTimeout
	return step
}

func isMounted(ssh *node.Client, v spec.Volume, mount func(context.Context) error) engine.Check {
	if v.Mount == "" {
		return engine.Nothing
	}
	return func(ctx context.Context) (engine.Verdict, error) {
		_, err := ssh.Run(ctx, "mountpoint", "-q", v.Mount)
		if errors.As(err, new(*node.ExitError)) {
			return engine.Change("mount volume "+v.Name+" at "+v.Mount, mount), nil
		}
		return engine.Done(""), err
	}
}

// removeFormerVolumes returns, for each node, the step after which it no longer has the volumes that have left the cluster file.
// That comes before any new volume is mounted, which may take the place of a former one.
func (b Builder) removeFormerVolumes(contacted []*engine.Step) (steps []*engine.Step) {
	if !b.checked.Prunes || !b.Store.Cluster().Reached(state.DataVolumeRequested) {
		return contacted
	}
	for i, n := range b.Nodes {
		last, ssh := contacted[i], b.Clients.SSH(n.Name)
		last = b.NodeStep(n, "unused-volumes", "Unused volumes", teardown.Builder(b.Infra.Cloud).UnusedDataVolumesRemoved(n.Node)).After(last)
		for _, name := range n.FormerVolumes() {
			unmounted := func(ctx context.Context) (engine.Verdict, error) {
				if has, err := ssh.Files.Has(ctx, install.VolumeEnvFile(name)); err != nil || !has {
					return engine.Done(""), err
				}
				return engine.Destroy(teardown.VolumeSubject(n.Name, name), "unmount volume "+name, func(ctx context.Context) error {
					return ssh.Units.Run(ctx, "kcl-remove-volume.service", install.VolumeScript, "remove", name)
				}), nil
			}
			deleted := teardown.Builder(b.Infra.Cloud).DataVolumeRemoved(n.Name, n.Record().ServerID, name)
			last = b.NodeStep(n, "former-volume."+name, "Delete volume "+name, engine.Sequence(engine.Once(unmounted), deleted)).After(last)
			last.Timeout = provision.DefaultServerTimeout
			last.Fix = "See `openstack volume show " + n.VolumeName(name) + "`. Nova cannot detach a disk that the node still uses. Then run the same command again."
		}
		steps = append(steps, last)
	}
	return steps
}
