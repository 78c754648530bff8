package teardown

import (
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/snapshots"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
)

// The add-ons keep creating resources for as long as the servers run. So these steps come after the servers, and
// list the resources again instead of using the plan's list.

func (t *teardown) classifier() *classifier {
	return &classifier{inv: t.inv, owner: t.owner, Options: t.opts}
}

// removeAddonBalancers deletes the floating IPs first: once its load balancer is gone, nothing shows that a floating IP is the cluster's.
func (t *teardown) removeAddonBalancers(after []*engine.Step) []*engine.Step {
	if !t.opts.Balancers {
		return nil
	}
	return []*engine.Step{t.graph.Add(engine.Step{
		ID: "service-balancers", Title: "Load balancers of Services and Ingresses", Phase: provision.PhaseNetwork, Timeout: balancerRemovalTimeout, Fix: stuckBalancer,
		Check: func(ctx context.Context) (engine.Verdict, error) {
			t.inv.LoadBalancers.Expire(0)
			s := t.classifier()
			balancers, err := s.balancers(ctx)
			if err != nil || len(balancers) == 0 {
				return engine.Done("none left"), err
			}
			t.inv.FloatingIPs.Expire(0)
			addresses, err := s.floatingIPs(ctx, balancers)
			if err != nil || len(addresses) == 0 {
				return t.deleteIdle(balancers), err
			}
			return engine.Change("delete floating IP "+addresses[0].FloatingIP, func(ctx context.Context) error {
				return t.inv.FloatingIPs.Delete(ctx, addresses[0].ID)
			}), nil
		},
	}).After(after...)}
}

// removeSecrets comes after the load balancers, because Octavia needs a listener's key for as long as the listener exists.
func (t *teardown) removeSecrets(after []*engine.Step) {
	if !t.opts.Secrets {
		return
	}
	t.graph.Add(engine.Step{
		ID: "ingress-secrets", Title: "TLS keys of Ingresses", Phase: provision.PhaseNetwork, Timeout: balancerRemovalTimeout,
		Fix: "Some clouds let only its creator or an administrator delete a secret. Ask one of them to run `openstack secret delete`, and then run the same command again.",
		Check: func(ctx context.Context) (engine.Verdict, error) {
			t.inv.Secrets.Expire(0)
			left, err := t.classifier().secrets(ctx)
			if err != nil || len(left) == 0 {
				return engine.Done("none left"), err
			}
			return engine.Change("delete secret "+left[0].Name+" ("+left[0].ID+")", func(ctx context.Context) error {
				return t.inv.Secrets.Delete(ctx, left[0].ID)
			}), nil
		},
	}).After(after...)
}

func (t *teardown) removeAddonGroups(after []*engine.Step) *engine.Step {
	return t.networkStep("service-groups", "Security groups of Services and Ingresses", func(ctx context.Context) (engine.Verdict, error) {
		t.inv.SecurityGroups.Expire(0)
		t.inv.Ports.Expire(0)
		left, err := t.classifier().groups(ctx, nil)
		if err != nil || len(left) == 0 {
			return engine.Done("none left"), err
		}
		return engine.Change("delete security group "+left[0].Name+" ("+left[0].ID+")", func(ctx context.Context) error {
			return t.inv.SecurityGroups.Delete(ctx, left[0].ID)
		}), nil
	}).After(after...)
}

func (t *teardown) removeData(after []*engine.Step) {
	t.graph.Add(engine.Step{
		ID: "data-volumes", Title: "Data volumes and snapshots", Phase: provision.PhaseServers, Timeout: provision.VolumeTimeout,
		Fix: "See `openstack volume list` and `openstack volume snapshot list`. kcl detaches no volume, and some back ends hold a snapshot " +
			"while a copy of it exists. Then run the same command again, or leave out --delete-volumes.",
		Check: func(ctx context.Context) (engine.Verdict, error) {
			t.inv.Volumes.Expire(0)
			t.inv.Snapshots.Expire(0)
			t.inv.Servers.Expire(resource.PollAge)
			disks, shots, err := t.classifier().data(ctx)
			if err != nil {
				return engine.Verdict{}, err
			}
			var awaited []volumes.Volume
			for _, disk := range disks {
				if verdict, err := awaitVolume(ctx, t.inv, disk); err != nil {
					return verdict, err
				} else if !verdict.IsDone() {
					awaited = append(awaited, disk)
				}
			}
			return t.erase(awaited, shots)
		},
	}).After(after...)
}

// erase deletes a volume snapshot after the volumes that were created from it, and before its source volume.
func (t *teardown) erase(disks []volumes.Volume, shots []snapshots.Snapshot) (engine.Verdict, error) {
	verdict := engine.Done("none left")
	var stuck error
	// ready reports whether Cinder would accept a deletion now, and notes why not.
	ready := func(kind, id, status string, held bool) bool {
		switch {
		case status == "error_deleting":
			stuck = failure.New(failure.Failed, "Cinder failed to delete %s %s", kind, id).WithFix("Only the cloud's operator can reset it.")
		case held:
		case slices.Contains([]string{"available", "error", "error_restoring", "error_extending", "error_managing"}, status):
			return true
		default:
			verdict = engine.Wait("Cinder to finish with %s %s (%s)", kind, id, status)
		}
		return false
	}
	for _, v := range disks {
		if ready(resource.KindVolume, v.ID, v.Status, slices.ContainsFunc(shots, func(s snapshots.Snapshot) bool { return s.VolumeID == v.ID })) {
			return engine.Destroy(v.ID, "delete volume "+v.Name+" ("+v.ID+")", func(ctx context.Context) error { return t.inv.Volumes.Discard(ctx, v.ID) }), nil
		}
	}
	for _, s := range shots {
		if ready(resource.KindSnapshot, s.ID, s.Status, slices.ContainsFunc(disks, func(v volumes.Volume) bool { return v.SnapshotID == s.ID })) {
			return engine.Destroy(s.ID, "delete snapshot "+s.Name+" ("+s.ID+")", func(ctx context.Context) error { return t.inv.Snapshots.Discard(ctx, s.ID) }), nil
		}
	}
	return verdict, stuck
}
