package provision

import (
	"cmp"
	"context"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// VolumeTimeout allows Cinder time to fetch and convert the image.
const VolumeTimeout = 30 * time.Minute

// Volume describes a node's boot volume. kcl creates it, since one that Nova created would have no owner tag.
type Volume struct {
	Node    spec.Node
	ImageID string
	// Size is in GB. An empty Type or Zone is Cinder's default.
	Size int
	Type state.Named
	Zone string
	// Blank is true while the node has never been reached, and so holds no data.
	Blank func() bool
	// MayRenew says why the node's disk must not be replaced, if it must not.
	MayRenew func(context.Context) error
	// Renew is called before a volume is requested. After it, the node is blank.
	Renew func() error
}

// volumeStep converges on one volume that a server can boot from.
type volumeStep struct {
	inv   *resource.Inventory
	owner resource.Owner
	Volume
	replacements
}

// Volume creates a node's boot volume, waits until it holds the image, and returns its ID.
func (b Builder) Volume(volume Volume) engine.Out[string] {
	step := b.Graph.Add(engine.Step{
		ID: "volume/" + volume.Node.Name, Title: "Boot volume", Phase: PhaseServers, Node: volume.Node.Name, Timeout: VolumeTimeout,
		Milestone: state.BootVolumeRequested,
		Fix:       "See `openstack volume show " + volume.Node.Server + "` and `openstack volume message list`, then run the same command again.",
	})
	return engine.Output(step, (&volumeStep{inv: b.Inventory, owner: b.Owner, Volume: volume}).check)
}

func (s *volumeStep) check(ctx context.Context) (string, engine.Verdict, error) {
	s.inv.Volumes.Expire(resource.PollAge)
	found, err := s.inv.Volumes.Select(ctx, resource.OfNode(s.owner, s.Node.Name))
	if err != nil {
		return "", engine.Verdict{}, err
	}
	if len(found) == 0 {
		return "", engine.Change("create volume "+s.Node.Server, s.create), s.MayRenew(ctx)
	}
	s.inv.Volumes.SortByPreference(found)
	if len(found) > 1 && !s.Blank() {
		// Once a node has run, a duplicate may be a copy of its data that someone wants.
		if !resource.IsAttached(found[0]) {
			return "", engine.Verdict{}, s.errDuplicates(found[0])
		}
		found = found[:1]
	}
	last := found[len(found)-1]
	verdict, err := s.judge(ctx, last, len(found) > 1)
	if err == nil && verdict.IsDone() {
		err = s.inv.Tracker.Save(resource.NodePurpose(resource.KindVolume, s.owner.Name, s.Node.Name), last.ID)
	}
	return last.ID, verdict, err
}

func (s *volumeStep) judge(ctx context.Context, v volumes.Volume, duplicate bool) (engine.Verdict, error) {
	switch {
	case duplicate && resource.IsAttached(v):
		return engine.Verdict{}, s.errDuplicates(v)
	case !s.Blank():
		return s.afterUse(ctx, v)
	case resource.IsAttached(v) && s.outdates(v):
		return engine.Verdict{}, failure.New(failure.Failed, "volume %s does not match the cluster file, and its server holds it", v.Name).
			WithFix("Restore the previous image and bootVolume, or run `openstack server delete %s` and then the same command again.", s.Node.Server)
	case resource.IsAttached(v):
		return engine.Done(v.ID), nil
	case v.Status != "available" && !resource.IsBroken(v):
		return engine.Wait("Cinder (%s)", v.Status), nil
	case duplicate:
		return engine.Change("remove the duplicate volume "+v.ID, s.remove(v.ID)), nil
	case resource.IsBroken(v):
		return s.replace("volume "+v.Name, "Cinder left it in "+v.Status, s.remove(v.ID))
	case s.outdates(v), !s.requested && cmp.Or(s.Zone, v.AvailabilityZone) != v.AvailabilityZone:
		return engine.Change("remove volume "+v.Name+", which never booted and does not match the cluster file", s.remove(v.ID)), nil
	}
	return engine.Done(v.ID), nil
}

func (s *volumeStep) errDuplicates(one volumes.Volume) error {
	return failure.New(failure.Failed, "several volumes have the owner tag of %s, and one is %s", s.Node.Name, one.ID).
		WithFix("Remove the %s metadata of those that you want to keep and the node does not boot from.", resource.MetadataID)
}

// outdates reports whether a volume differs from the file. It accepts a larger volume, since some back ends round the size up.
func (s *volumeStep) outdates(v volumes.Volume) bool {
	otherType := s.Type.ID != "" && v.VolumeType != s.Type.Name && v.VolumeType != s.Type.ID
	return !s.requested && (otherType || v.Size < s.Size || cmp.Or(v.VolumeImageMetadata["image_id"], s.ImageID) != s.ImageID)
}

// afterUse judges a volume that a node has run on. A new server must not boot from it.
func (s *volumeStep) afterUse(ctx context.Context, v volumes.Volume) (engine.Verdict, error) {
	s.inv.Servers.Expire(resource.PollAge)
	servers, err := s.inv.Compute.Statuses(ctx, s.owner)
	if _, exists := servers[s.Node.Name]; err != nil || exists {
		return engine.Done(v.ID), err
	}
	if v.Status != "available" && !resource.IsBroken(v) {
		return engine.Wait("boot volume %s, whose server is gone, to be free for deletion (%s)", v.Name, v.Status).ToDestroy(s.Node.Name), s.MayRenew(ctx)
	}
	return engine.Destroy(s.Node.Name, "delete boot volume "+v.Name+", whose server is gone", s.remove(v.ID)), s.MayRenew(ctx)
}

func (s *volumeStep) remove(id string) func(context.Context) error {
	return func(ctx context.Context) error { return s.inv.Volumes.Discard(ctx, id) }
}

func (s *volumeStep) create(ctx context.Context) error {
	if err := s.Renew(); err != nil {
		return err
	}
	s.requested = true
	return s.inv.Volumes.Record(volumes.Create(ctx, s.inv.Session.Volume, volumes.CreateOpts{
		Name: s.Node.Server, Description: s.owner.Tag(), Metadata: resource.AddedTo(s.Node.VolumeMetadata(), s.owner.Metadata(s.Node.Name)),
		Size: s.Size, ImageID: s.ImageID, VolumeType: s.Type.ID, AvailabilityZone: s.Zone,
	}, nil).Extract())
}

// VolumeAside renames a node's boot volume, so that the node's new server gets a new one. The volume stays the
// cluster's, and is deleted with it.
func (b Builder) VolumeAside(ctx context.Context, node string) (engine.Verdict, error) {
	inv, owner := b.Inventory, b.Owner
	found, err := inv.Volumes.Select(ctx, resource.OfNode(owner, node))
	if err != nil || len(found) == 0 {
		return engine.Done(""), err
	}
	v := found[0]
	name, metadata := owner.Name+"-"+node+resource.AsideSuffix, resource.AddedTo(v.Metadata, owner.Metadata(node+resource.AsideSuffix))
	return engine.Change("keep volume "+v.ID+" as "+name, func(ctx context.Context) error {
		return inv.Volumes.Record(nil, volumes.Update(ctx, inv.Session.Volume, v.ID, volumes.UpdateOpts{Name: &name, Metadata: metadata}).Err)
	}), nil
}
