package provision

import (
	"context"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"

	"example.com/kcl/internal/engine"
)

// AsideSuffix ends the name of a boot volume that a restore has kept.
const AsideSuffix = "-before-restore"

// VolumeAside checks that no volume is a node's any more, so that a new server gets a new one. It stays the cluster's, and goes with it.
func (p *Project) VolumeAside(ctx context.Context, owner Owner, node string) (engine.Verdict, error) {
	found, err := p.volumes.picked(ctx, ofNode(owner, node))
	if err != nil || len(found) == 0 {
		return engine.Done(""), err
	}
	v := found[0]
	name, metadata := owner.Name+"-"+node+AsideSuffix, owner.addedTo(v.Metadata, node+AsideSuffix)
	return engine.Change("keep volume "+v.ID+" as "+name, func(ctx context.Context) error {
		return p.volumes.record(nil, volumes.Update(ctx, p.session.Volume, v.ID, volumes.UpdateOpts{Name: &name, Metadata: metadata}).Err)
	}), nil
}

// MadeSince lists the cluster's servers, and the volumes and load balancers that its add-ons made, that are newer than a moment.
func (p *Project) MadeSince(ctx context.Context, owner Owner, scope Scope, moment time.Time) (newer Resources, err error) {
	// The services give whole seconds.
	moment = moment.Truncate(time.Second)
	nodes, err := p.servers.find(ctx, func(s servers.Server) bool {
		return p.servers.label(s).owner == owner && !deleting(s) && !s.Created.Before(moment)
	})
	for _, s := range nodes {
		newer = append(newer, Resource{Kind: KindServer, ID: s.ID, Name: s.Name})
	}
	if err == nil && scope.Data {
		var disks []volumes.Volume
		disks, err = p.volumes.find(ctx, func(v volumes.Volume) bool { return dataUser(v.Metadata) == owner && !v.CreatedAt.Before(moment) })
		for _, v := range disks {
			newer = append(newer, Resource{Kind: KindDataVolume, ID: v.ID, Name: v.Name})
		}
	}
	if err == nil && scope.Balancers {
		var balancers []loadbalancers.LoadBalancer
		ours := func(text string) bool { return balancerUser(text) == owner }
		balancers, err = p.balancers.find(ctx, func(b loadbalancers.LoadBalancer) bool {
			return p.balancers.label(b).owner != owner && (ours(b.Name) || slices.ContainsFunc(b.Tags, ours)) && !b.CreatedAt.Before(moment)
		})
		for _, b := range balancers {
			newer = append(newer, Resource{Kind: KindLoadBalancer, ID: b.ID, Name: b.Name})
		}
	}
	return newer, err
}
