package teardown

import (
	"cmp"
	"context"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/volumeattach"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// ofNode selects one node's resources. An empty name selects nothing, since it would match the cluster's own floating IP.
func (b Builder) ofNode(name string) resource.Selector {
	return func(l resource.Label) bool { return l.Owner == b.Owner && l.Node == name && name != "" }
}

// RemoveServer deletes the servers that have the node's owner tag. knownID is the server ID in the state, if any.
func (b Builder) RemoveServer(n spec.Node, knownID string) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "remove-server/" + n.Name, Title: "Delete the server", Phase: provision.PhaseServers, Node: n.Name, Timeout: provision.ServerTimeout(n.ServerType),
		Fix:   "See `openstack server show " + n.Server + "`, then run the same command again.",
		Check: serversRemoved(b.Inventory, b.ofNode(n.Name), knownID),
	})
}

// RemoveNodeResources deletes a node's floating IP, ports and volumes once its server is gone.
// It leaves Cinder alone unless the cluster may have volumes.
func (b Builder) RemoveNodeResources(n spec.Node, mayHaveVolumes bool, after *engine.Step) []*engine.Step {
	address := b.RemoveNodeIP(n.Name).After(after)
	steps := []*engine.Step{address, b.removePorts(n).After(address)}
	if mayHaveVolumes {
		steps = append(steps, b.removeVolumes(n).After(after))
	}
	return steps
}

// RemoveNodeIP releases a node's own floating IP, and never the cluster's.
func (b Builder) RemoveNodeIP(nodeName string) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "remove-floating-ip/" + nodeName, Title: "Release its floating IP", Phase: provision.PhaseServers, Node: nodeName,
		Check: b.Inventory.FloatingIPs.Deleted(b.ofNode(nodeName)),
	})
}

func (b Builder) removePorts(n spec.Node) *engine.Step {
	match := b.ofNode(n.Name)
	return b.Graph.Add(engine.Step{
		ID: "remove-ports/" + n.Name, Title: "Delete its ports", Phase: provision.PhaseServers, Node: n.Name,
		Fix:   "kcl detaches a port from no other server. See `openstack port show " + n.Server + "`, then run the same command again.",
		Check: engine.Sequence(portsFree(b.Inventory, match), b.Inventory.Ports.Deleted(match)),
	})
}

// portsFree waits until no server holds the ports. Nova may leave the ID of a deleted or soft-deleted server on a port, which counts as free.
func portsFree(inv *resource.Inventory, match resource.Selector) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		inv.Ports.Expire(resource.PollAge)
		found, err := inv.Ports.Select(ctx, match)
		for _, port := range found {
			if port.DeviceID == "" {
				continue
			}
			if holders, err := inv.Compute.Get(ctx, port.DeviceID); err != nil || len(holders) > 0 && !resource.IsSoftDeleted(holders[0]) {
				return engine.Wait("server %s to release port %s", port.DeviceID, port.Name), err
			}
		}
		return engine.Done(""), err
	}
}

func (b Builder) removeVolumes(n spec.Node) *engine.Step {
	removed := volumesRemoved(b.Inventory, b.ofNode(n.Name))
	return b.Graph.Add(engine.Step{
		ID: "remove-volume/" + n.Name, Title: "Delete its volumes", Phase: provision.PhaseServers, Node: n.Name, Timeout: provision.DefaultServerTimeout,
		Fix: stuckVolumeFix(n.Server),
		Check: func(ctx context.Context) (engine.Verdict, error) {
			verdict, err := removed(ctx)
			if resource.IsWithheld(err) && n.BootVolume.Size == 0 && len(n.Volumes) == 0 {
				return engine.Done("this login cannot use Cinder"), nil
			}
			return verdict, err
		},
	})
}

// RemoveServerGroups deletes the groups of every pool but those named.
func (b Builder) RemoveServerGroups(keepPools []string) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "remove-server-groups", Title: "Server groups of former pools", Phase: provision.PhaseServers,
		Check: b.Inventory.ServerGroups.Deleted(func(l resource.Label) bool {
			return l.Owner == b.Owner && !slices.ContainsFunc(keepPools, func(pool string) bool { return l.Name == resource.ServerGroupName(b.Owner.Name, pool) })
		}),
	})
}

// serversRemoved also asks for the server knownID, if that is set, because Nova's list may omit it.
func serversRemoved(inv *resource.Inventory, match resource.Selector, knownID string) engine.Check {
	r := &serverRemoval{inv: inv, match: match, accepted: map[string]bool{}}
	if knownID != "" {
		r.unconfirmed = []string{knownID}
	}
	return r.check
}

// serverRemoval converges on the absence of the servers that match.
type serverRemoval struct {
	inv   *resource.Inventory
	match resource.Selector
	// accepted holds the servers whose deletion has begun.
	accepted map[string]bool
	// unconfirmed holds the IDs to ask for once the list has no match, because a soft-deleted server is in no list.
	// It omits a server that Nova was last seen to delete permanently, so that a server usually costs one request.
	unconfirmed []string
	// note is set if a server is left to Nova.
	note string
}

func (r *serverRemoval) check(ctx context.Context) (engine.Verdict, error) {
	r.inv.Servers.Expire(resource.PollAge)
	left, err := r.inv.Servers.Select(ctx, r.match)
	for err == nil && len(left) == 0 && len(r.unconfirmed) > 0 {
		if left, err = r.inv.Compute.Get(ctx, r.unconfirmed[0]); err == nil && len(left) == 0 {
			r.unconfirmed = r.unconfirmed[1:]
		}
	}
	if err != nil || len(left) == 0 {
		return engine.Done(cmp.Or(r.note, "deleted")), err
	}
	server, label := left[0], r.inv.Servers.Label(left[0])
	if r.unconfirmed = slices.DeleteFunc(r.unconfirmed, func(id string) bool { return id == server.ID }); !resource.IsPurging(server) {
		r.unconfirmed = append(r.unconfirmed, server.ID)
	}
	switch {
	case resource.IsDeleting(server), r.accepted[server.ID] && !resource.IsSoftDeleted(server):
		r.accepted[server.ID] = true
		return engine.Wait("Nova to delete the server (%s)", server.Status), nil
	case !r.match(label):
		return engine.Verdict{}, errTagChanged(server)
	case resource.IsSoftDeleted(server):
		return engine.Destroy(label.Node, "delete the soft-deleted server "+server.Name+" permanently", func(ctx context.Context) error { return r.force(ctx, server.ID) }), nil
	}
	return engine.Destroy(label.Node, "delete server "+server.Name, func(ctx context.Context) error {
		err := r.inv.Servers.RequestDelete(ctx, server.ID)
		r.accepted[server.ID] = err == nil
		return err
	}), nil
}

// force leaves the server to Nova if the cloud's policy does not let members purge one.
func (r *serverRemoval) force(ctx context.Context, id string) error {
	err := r.inv.Compute.ForceDelete(ctx, id)
	if resource.IsWithheld(err) {
		r.note = "soft-deleted"
		r.inv.Leftovers.Add(id, "The cloud does not let you purge the soft-deleted server "+id+". Its disk can be restored until Nova reclaims it.")
		r.unconfirmed = slices.DeleteFunc(r.unconfirmed, func(other string) bool { return other == id })
		return nil
	}
	return err
}

func errTagChanged(server servers.Server) error {
	return failure.Refuse("If its "+resource.MetadataKeys+" metadata was changed, restore it. Otherwise delete it yourself.",
		"server %s (%s) no longer has this node's owner tag, so kcl does not delete it", server.Name, server.ID)
}

func volumesRemoved(inv *resource.Inventory, match resource.Selector) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		inv.Volumes.Expire(resource.PollAge)
		left, err := inv.Volumes.Select(ctx, match)
		if err != nil || len(left) == 0 {
			return engine.Done("deleted"), err
		}
		volume := left[0]
		switch {
		case volume.Status == "error_deleting":
			return engine.Verdict{}, failure.New(failure.Failed, "Cinder failed to delete volume %s", volume.ID).WithFix("Only the cloud's operator can reset it.")
		case volume.Status != "available" && !resource.IsBroken(volume):
			return awaitVolume(ctx, inv, volume)
		}
		return engine.Destroy(lossSubject(inv.Volumes.Label(volume)), "delete volume "+volume.Name, func(ctx context.Context) error { return inv.Volumes.Discard(ctx, volume.ID) }), nil
	}
}

// VolumeSubject is the subject of the destructive change that deletes one of a node's volumes with users' data.
func VolumeSubject(node, disk string) string { return "volume " + disk + " of " + node }

// lossSubject is the node for a volume that is a part of it. A volume that the state does not record has never been in use.
func lossSubject(l resource.Label) string {
	if l.HoldsUserData() && l.Tracked {
		return VolumeSubject(l.Node, l.Disk)
	}
	return l.Node
}

// DataVolumeRemoved checks that one of a node's data volumes is detached, deleted, and no longer in the state.
func (b Builder) DataVolumeRemoved(node, serverID, disk string) engine.Check {
	inv, match := b.Inventory, resource.OfDisk(b.Owner, node, disk)
	detached := func(ctx context.Context) (engine.Verdict, error) {
		inv.Volumes.Expire(resource.PollAge)
		found, err := inv.Volumes.Select(ctx, match)
		for _, v := range found {
			if v.Status == "in-use" && slices.ContainsFunc(v.Attachments, func(a volumes.Attachment) bool { return a.ServerID == serverID }) {
				return engine.Destroy(VolumeSubject(node, disk), "detach volume "+v.Name, func(ctx context.Context) error {
					return inv.Volumes.Record(nil, volumeattach.Delete(ctx, inv.Session.Compute, serverID, v.ID).Err)
				}), nil
			}
		}
		return engine.Done(""), err
	}
	return engine.Sequence(detached, volumesRemoved(inv, match), func(context.Context) (engine.Verdict, error) {
		return engine.Done("deleted"), inv.Tracker.SaveVolume(node, disk, state.DataVolume{})
	})
}

// UnusedDataVolumesRemoved checks that a node has no data volume that was created, never attached, and is not among the wanted ones.
func (b Builder) UnusedDataVolumesRemoved(n spec.Node) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		found, err := b.Inventory.Volumes.Select(ctx, func(l resource.Label) bool {
			return b.ofNode(n.Name)(l) && l.Disk != "" && !l.Tracked && !slices.ContainsFunc(n.Volumes, func(v spec.Volume) bool { return v.Name == l.Disk })
		})
		for _, v := range found {
			if v.Status == "available" || v.Status == "error" {
				return engine.Change("delete the unused volume "+v.Name, func(ctx context.Context) error { return b.Inventory.Volumes.Discard(ctx, v.ID) }), nil
			}
		}
		return engine.Done(""), err
	}
}

// RemoveWorkerIPs releases the floating IPs of the named nodes.
func (b Builder) RemoveWorkerIPs(names []string) *engine.Step {
	return b.Graph.Add(engine.Step{
		ID: "former-floating-ips", Title: "Floating IPs that are no longer in the file", Phase: provision.PhaseNetwork,
		Check: b.Inventory.FloatingIPs.Deleted(func(l resource.Label) bool { return l.Owner == b.Owner && slices.Contains(names, l.Node) }),
	})
}

// awaitVolume does not wait for a soft-deleted server to release the volume, which can take days.
func awaitVolume(ctx context.Context, inv *resource.Inventory, volume volumes.Volume) (engine.Verdict, error) {
	for _, attachment := range volume.Attachments {
		holders, err := inv.Compute.Get(ctx, attachment.ServerID)
		if err != nil {
			return engine.Verdict{}, err
		}
		if slices.ContainsFunc(holders, resource.IsSoftDeleted) {
			note := "A soft-deleted server holds volume " + volume.Name + ". Once Nova has reclaimed the server, run `openstack volume delete " + volume.ID + "`."
			inv.Leftovers.Add(volume.ID, note)
			return engine.Done(note), nil
		}
	}
	return engine.Wait("Cinder (%s)", volume.Status), nil
}

func stuckVolumeFix(volume string) string {
	return "See `openstack volume show " + volume + "`. kcl removes no snapshot of it, and detaches it from no other server. Then run the same command again."
}
