package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/volumeattach"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// extendAttached is the microversion of Cinder that can grow a volume while it is attached.
const extendAttached = "3.42"

// DataVolume describes one of a node's data volumes.
type DataVolume struct {
	spec.Volume
	Node   spec.Node
	Server engine.Out[string]
	// Zones are Cinder's availability zones. The volume is in that of its server, if Cinder has it.
	Zones []string
	// Used is set if the volume has been attached before, and so may hold data.
	Used bool
}

// dataVolumeStep converges on one volume that is large enough, and is attached to its node's server.
type dataVolumeStep struct {
	inv   *resource.Inventory
	owner resource.Owner
	DataVolume
	replacements
	name     string
	serverID func() string
	// attachments and extensions count the requests, since Nova and Cinder accept them and may fail later with no error.
	attachments, extensions int
}

// DataVolume creates, attaches and grows a data volume, and records it in the state. It comes after the server, whose zone Nova may choose.
func (b Builder) DataVolume(wanted DataVolume) *engine.Step {
	s := &dataVolumeStep{inv: b.Inventory, owner: b.Owner, DataVolume: wanted, name: wanted.Node.Server + "-" + wanted.Name}
	s.advice = "Fix the cause, or choose another type or size. Then run the same command again, which replaces it."
	step := b.Graph.Add(engine.Step{
		ID: "data-volume/" + wanted.Node.Name + "." + wanted.Name, Title: "Volume " + wanted.Name, Phase: PhaseServers, Node: wanted.Node.Name,
		Timeout: DefaultServerTimeout, Milestone: state.DataVolumeRequested, Check: s.check,
		Fix: "See `openstack volume show " + s.name + "` and `openstack server event list " + wanted.Node.Server + "`, then run the same command again.",
	})
	s.serverID = engine.Input(step, wanted.Server)
	return step
}

func (s *dataVolumeStep) check(ctx context.Context) (engine.Verdict, error) {
	s.inv.Volumes.Expire(resource.PollAge)
	found, err := s.inv.Volumes.Select(ctx, resource.OfDisk(s.owner, s.Node.Name, s.Name))
	if err == nil && len(found) == 0 && s.Used && !s.IsSystem() {
		return engine.Verdict{}, failure.New(failure.Refused, "volume %s has been in use, and Cinder no longer has it; kcl does not put an empty one in its place", s.name).
			WithFix("Restore the volume, or accept the loss of its data with `kcl replace %s --allow-destroy`.", s.Node.Name)
	} else if err != nil || len(found) == 0 {
		return engine.Change("create volume "+s.name, s.create), err
	}
	s.inv.Volumes.SortByPreference(found)
	v, spare := found[0], found[len(found)-1]
	remove := func(v volumes.Volume) func(context.Context) error {
		return func(ctx context.Context) error { return s.inv.Volumes.Discard(ctx, v.ID) }
	}
	isAttached := slices.ContainsFunc(v.Attachments, func(a volumes.Attachment) bool { return a.ServerID == s.serverID() })
	switch {
	case len(found) > 1 && !s.Used && spare.Status == "available":
		return engine.Change("remove the duplicate volume "+spare.ID, remove(spare)), nil
	case !s.Used && !s.requested && v.Status == "available" && s.Type != "" && v.VolumeType != s.Type:
		return engine.Change("delete the unused volume "+v.Name+", which has another type", remove(v)), nil
	case resource.IsBroken(v) && !s.Used:
		return s.replace("volume "+v.Name, "Cinder left it in "+v.Status, remove(v))
	case resource.IsBroken(v):
		return engine.Verdict{}, failure.New(failure.Failed, "Cinder has left volume %s (%s) in %s", v.Name, v.ID, v.Status).
			WithFix("It may hold data, so kcl does not replace it. Ask the cloud's operator to reset its state.")
	case v.Status != "available" && v.Status != "in-use":
		return engine.Wait("Cinder (%s)", v.Status), nil
	case v.Status == "in-use" && !isAttached:
		return engine.Wait("another server to release volume %s", v.Name), nil
	case v.Size < s.Size:
		return s.grow(v)
	case !isAttached:
		return s.attach(v)
	}
	return engine.Done(v.ID), s.inv.Tracker.SaveVolume(s.Node.Name, s.Name, state.DataVolume{ID: v.ID, Size: s.Size, System: s.IsSystem(), Raw: s.Mount == ""})
}

func (s *dataVolumeStep) create(ctx context.Context) error {
	servers, err := s.inv.Compute.Statuses(ctx, s.owner)
	if err != nil {
		return err
	}
	node := s.Node
	node.Zone = cmp.Or(servers[node.Name].Zone, node.Zone)
	zone := node.BootVolume.Zone
	if zone == "" && slices.Contains(s.Zones, node.Zone) {
		zone = node.Zone
	}
	s.requested = true
	return s.inv.Volumes.Record(volumes.Create(ctx, s.inv.Session.Volume, volumes.CreateOpts{
		Name: s.name, Description: s.owner.Tag(), Size: s.Size, VolumeType: s.Type, AvailabilityZone: zone,
		Metadata: resource.AddedTo(node.VolumeMetadata(), s.owner.DiskMetadata(node.Name, s.Name, s.IsSystem())),
	}, nil).Extract())
}

func (s *dataVolumeStep) attach(v volumes.Volume) (engine.Verdict, error) {
	if s.attachments > maxReplacements {
		return engine.Verdict{}, failure.New(failure.Failed, "Nova has failed %d times to attach volume %s", s.attachments, v.Name).
			WithFix("See `openstack server event list %s`, or ask the cloud's operator. Then run the same command again.", s.Node.Server)
	}
	return engine.Change("attach volume "+v.Name, func(ctx context.Context) error {
		err := s.inv.Volumes.Record(nil, volumeattach.Create(ctx, s.inv.Session.Compute, s.serverID(), volumeattach.CreateOpts{VolumeID: v.ID}).Err)
		if cloud.Status(err) == http.StatusConflict {
			// The server is busy with another task.
			return failure.New(failure.Transient, "%w", err)
		}
		return err
	}).Then(func() { s.attachments++ }), nil
}

func (s *dataVolumeStep) grow(v volumes.Volume) (engine.Verdict, error) {
	fix := fmt.Sprintf("If the cloud cannot grow a volume that is attached, set the size back to %d, or give the nodes larger ones with `kcl replace`.", v.Size)
	if s.extensions > 0 {
		return engine.Verdict{}, failure.New(failure.Failed, "Cinder has not grown volume %s; see `openstack volume message list`", v.Name).WithFix("%s", fix)
	}
	return engine.Change(fmt.Sprintf("grow volume %s from %d to %d GB", v.Name, v.Size, s.Size), func(ctx context.Context) error {
		cinder := *s.inv.Session.Volume
		cinder.Microversion = extendAttached
		return s.inv.Volumes.Record(nil, volumes.ExtendSize(ctx, &cinder, v.ID, volumes.ExtendSizeOpts{NewSize: s.Size}).Err)
	}).Then(func() { s.extensions++ }).WithFix(fix), nil
}
