package provision

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// volumeTimeout allows for Cinder fetching and converting the image.
const volumeTimeout = 30 * time.Minute

func volumeShelf(s *cloud.Session) *shelf[volumes.Volume] {
	return &shelf[volumes.Volume]{
		kind: KindVolume,
		list: func(ctx context.Context) ([]volumes.Volume, error) {
			if s.Volume == nil {
				return nil, nil
			}
			return listAll(ctx, volumes.List(s.Volume, nil), volumes.ExtractVolumes)
		},
		label:  volumeLabel,
		remove: func(ctx context.Context, id string) error { return volumes.Delete(ctx, s.Volume, id, nil).Err },
	}
}

func volumeLabel(v volumes.Volume) label {
	return label{id: v.ID, name: v.Name, role: v.Name, node: v.Metadata[metaNode], owner: volumeOwner(v), created: v.CreatedAt, inUse: attached(v)}
}

// MayListVolumes returns Cinder's answer if it will never show this login any.
func (p *Project) MayListVolumes(ctx context.Context) error { return p.volumes.refusal(ctx) }

// volumeOwner disowns a copy: a volume made from another, or restored from a
// backup, may inherit its metadata, and kcl makes none so.
func volumeOwner(v volumes.Volume) Owner {
	if isCopy(v) {
		return Owner{}
	}
	return metadataOwner(v.Metadata)
}

func isCopy(v volumes.Volume) bool {
	return v.SourceVolID != "" || v.SnapshotID != "" || v.Metadata["src_backup_id"] != ""
}

func attached(v volumes.Volume) bool {
	return slices.Contains([]string{"reserved", "attaching", "in-use", "detaching"}, v.Status)
}

func broken(v volumes.Volume) bool { return strings.HasPrefix(v.Status, "error") }

// Volume describes a node's boot volume. kcl makes it, since one that Nova
// made would carry no mark.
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
	Builder
	Volume
	replacements
}

// Volume makes a node's boot volume, waits until it holds the image, and gives its ID.
func (b Builder) Volume(volume Volume) engine.Out[string] {
	step := b.Graph.Add(engine.Step{
		ID: "volume/" + volume.Node.Name, Title: "Boot volume", Phase: PhaseServers, Node: volume.Node.Name, Timeout: volumeTimeout,
		Fix: "See `openstack volume show " + volume.Node.Server + "` and `openstack volume message list`, then run the same command again.",
	})
	return engine.Output(step, (&volumeStep{Builder: b, Volume: volume}).check)
}

func (s *volumeStep) check(ctx context.Context) (string, engine.Verdict, error) {
	s.volumes.expire(pollAge)
	found, err := s.volumes.picked(ctx, ofNode(s.Owner, s.Node.Name))
	if err != nil {
		return "", engine.Verdict{}, err
	}
	if len(found) == 0 {
		return "", engine.Change("create volume "+s.Node.Server, s.create), s.MayRenew(ctx)
	}
	slices.SortFunc(found, func(a, b volumes.Volume) int { return keepOrder(s.volumes.label(a), s.volumes.label(b)) })
	if len(found) > 1 && !s.Blank() {
		// Once a node has run, a twin may be a copy of its data that someone wants.
		if !attached(found[0]) {
			return "", engine.Verdict{}, s.twins(found[0])
		}
		found = found[:1]
	}
	last := found[len(found)-1]
	verdict, err := s.judge(ctx, last, len(found) > 1)
	if err == nil && verdict.IsDone() {
		err = s.tracker.save(ofOneNode(KindVolume, s.Owner.Name, s.Node.Name), last.ID)
	}
	return last.ID, verdict, err
}

func (s *volumeStep) judge(ctx context.Context, v volumes.Volume, twin bool) (engine.Verdict, error) {
	switch {
	case twin && attached(v):
		return engine.Verdict{}, s.twins(v)
	case !s.Blank():
		return s.afterUse(ctx, v)
	case attached(v) && s.outdates(v):
		return engine.Verdict{}, failure.New(failure.Failed, "volume %s is not as the file says, and its server holds it", v.Name).
			WithFix("Put the image and bootVolume back, or run `openstack server delete %s` and then the same command again.", s.Node.Server)
	case attached(v):
		return engine.Done(v.ID), nil
	case v.Status != "available" && !broken(v):
		return engine.Wait("Cinder (%s)", v.Status), nil
	case twin:
		return engine.Change("remove the duplicate volume "+v.ID, s.remove(v.ID)), nil
	case broken(v):
		return s.replace("volume "+v.Name, "Cinder left it in "+v.Status, s.remove(v.ID))
	case s.outdates(v), !s.requested && cmp.Or(s.Zone, v.AvailabilityZone) != v.AvailabilityZone:
		return engine.Change("remove volume "+v.Name+", which never booted and is not as the file says", s.remove(v.ID)), nil
	}
	return engine.Done(v.ID), nil
}

func (s *volumeStep) twins(one volumes.Volume) error {
	return failure.New(failure.Failed, "several volumes are marked as %s, and one is %s", s.Node.Name, one.ID).
		WithFix("Remove the %s metadata of those that you want to keep and the node does not boot from.", metaID)
}

// outdates allows a larger volume than was asked for, since some back ends round up.
func (s *volumeStep) outdates(v volumes.Volume) bool {
	otherType := s.Type.ID != "" && v.VolumeType != s.Type.Name && v.VolumeType != s.Type.ID
	return !s.requested && (otherType || v.Size < s.Size || cmp.Or(v.VolumeImageMetadata["image_id"], s.ImageID) != s.ImageID)
}

// afterUse judges a volume that a node has run on. A new server must not boot from it.
func (s *volumeStep) afterUse(ctx context.Context, v volumes.Volume) (engine.Verdict, error) {
	s.servers.expire(pollAge)
	servers, err := s.Servers(ctx, s.Owner)
	if _, exists := servers[s.Node.Name]; err != nil || exists {
		return engine.Done(v.ID), err
	}
	if v.Status != "available" && !broken(v) {
		return engine.Wait("boot volume %s, whose server is gone, to be free for deletion (%s)", v.Name, v.Status).ToDestroy(s.Node.Name), s.MayRenew(ctx)
	}
	return engine.Destroy(s.Node.Name, "delete boot volume "+v.Name+", whose server is gone", s.remove(v.ID)), s.MayRenew(ctx)
}

func (s *volumeStep) remove(id string) func(context.Context) error {
	return func(ctx context.Context) error { return s.volumes.discard(ctx, id) }
}

func (s *volumeStep) create(ctx context.Context) error {
	if err := s.Renew(); err != nil {
		return err
	}
	s.requested = true
	return s.volumes.record(volumes.Create(ctx, s.session.Volume, volumes.CreateOpts{
		Name: s.Node.Server, Description: s.Owner.mark(), Metadata: s.Owner.metadata(s.Node.Name),
		Size: s.Size, ImageID: s.ImageID, VolumeType: s.Type.ID, AvailabilityZone: s.Zone,
	}, nil).Extract())
}
