package provision

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"

	"example.com/kcl/internal/engine"
)

// OwnerTagsStep is the ID of the step that OwnerTags adds.
const OwnerTagsStep = "owner-tags"

// OwnerTags puts the owner tag back on the resources that have lost it, so that they can be found without the
// state. It changes no name and no description: a Neutron or Octavia resource gets a tag instead. The cluster
// works without owner tags, so a failure does not stop the run.
func (b Builder) OwnerTags() *engine.Step {
	step := b.networkStep(OwnerTagsStep, "Owner tags")
	step.Tolerate = func(err error) string { return fmt.Sprintf("not all were restored: %v", err) }
	step.Check = engine.Sequence(
		b.saveLockID,
		retagInNeutron(b, b.networks, "networks"), retagInNeutron(b, b.subnets, "subnets"), retagInNeutron(b, b.routers, "routers"),
		retagInNeutron(b, b.groups, "security-groups"), retagInNeutron(b, b.ports, "ports"), retagInNeutron(b, b.floatingIPs, "floatingips"),
		retag(b.balancers, b.retagBalancer), retag(b.volumes, b.retagVolume), retag(b.servers, b.retagServer),
	)
	return step
}

func tagIsLost(l label) bool { return l.tagLost }

// retag makes no request unless a listing that other steps have read shows a lost owner tag.
func retag[T any](s *shelf[T], put func(context.Context, T, label) error) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if !s.lastShowed(tagIsLost) {
			return engine.Done(""), nil
		}
		lost, err := s.picked(ctx, tagIsLost)
		if err != nil || len(lost) == 0 {
			return engine.Done(""), err
		}
		l := s.label(lost[0])
		return engine.Change(fmt.Sprintf("restore the owner tag of %s %s (%s)", s.kind, l.name, l.id), func(ctx context.Context) error {
			return s.record(nil, put(ctx, lost[0], l))
		}), nil
	}
}

func retagInNeutron[T any](b Builder, s *shelf[T], collection string) engine.Check {
	check := retag(s, func(ctx context.Context, _ T, l label) error {
		if s.kind != KindFloatingIP {
			l.node = ""
		}
		return attributestags.Add(ctx, b.session.Network, collection, l.id, b.Owner.tag(l.node)).Err
	})
	return func(ctx context.Context) (engine.Verdict, error) {
		if !s.lastShowed(tagIsLost) {
			return engine.Done(""), nil
		}
		if aliases, err := b.extensions.all(ctx); err != nil || !slices.Contains(aliases, extensionTags) {
			return engine.Done(""), err
		}
		return check(ctx)
	}
}

func (b Builder) retagBalancer(ctx context.Context, lb loadbalancers.LoadBalancer, _ label) error {
	tags := append(slices.Clone(lb.Tags), b.Owner.tag(""))
	return loadbalancers.Update(ctx, b.session.LoadBalancer, lb.ID, loadbalancers.UpdateOpts{Tags: &tags}).Err
}

func (b Builder) retagVolume(ctx context.Context, v volumes.Volume, l label) error {
	return volumes.Update(ctx, b.session.Volume, v.ID, volumes.UpdateOpts{Metadata: b.Owner.addedTo(v.Metadata, l.node)}).Err
}

func (b Builder) retagServer(ctx context.Context, server servers.Server, l label) error {
	return servers.UpdateMetadata(ctx, b.session.Compute, server.ID, servers.MetadataOpts(b.Owner.metadata(l.node))).Err
}

// addedTo returns other people's metadata with the owner tag, for Cinder, which replaces all keys at once.
func (o Owner) addedTo(metadata map[string]string, node string) map[string]string {
	merged := maps.Collect(maps.All(metadata))
	maps.Copy(merged, o.metadata(node))
	return merged
}
