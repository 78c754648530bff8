package provision

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/snapshots"
	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/cloud"
)

// Project is the inventory of one project in one region.
type Project struct {
	session        *cloud.Session
	extensions     *shelf[string]
	groupsWithheld *atomic.Bool
	tracker        *tracker

	servers      *shelf[servers.Server]
	serverGroups *shelf[servergroups.ServerGroup]
	volumes      *shelf[volumes.Volume]
	snapshots    *shelf[snapshots.Snapshot]
	balancers    *shelf[loadbalancers.LoadBalancer]
	floatingIPs  *shelf[floatingips.FloatingIP]
	ports        *shelf[ports.Port]
	groups       *shelf[groups.SecGroup]
	routers      *shelf[routers.Router]
	subnets      *shelf[subnets.Subnet]
	networks     *shelf[networks.Network]
}

// NewProject makes no request.
func NewProject(s *cloud.Session) *Project {
	known, groupsWithheld, t := extensionShelf(s), &atomic.Bool{}, &tracker{}
	p := &Project{
		session:        s,
		extensions:     known,
		groupsWithheld: groupsWithheld,
		tracker:        t,
		servers:        tracked(t, serverShelf(s)),
		serverGroups:   serverGroupShelf(s, groupsWithheld),
		volumes:        tracked(t, volumeShelf(s)),
		snapshots:      snapshotShelf(s),
		balancers:      tracked(t, balancerShelf(s)),
		floatingIPs:    tracked(t, needing(extensionRouter, known, floatingIPShelf(s))),
		ports:          tracked(t, portShelf(s)),
		groups:         tracked(t, needing(extensionSecurityGroup, known, groupShelf(s))),
		routers:        tracked(t, needing(extensionRouter, known, routerShelf(s))),
		subnets:        tracked(t, subnetShelf(s)),
		networks:       tracked(t, networkShelf(s)),
	}
	p.guardDuplicates()
	return p
}

// anyShelf is a shelf, whatever it holds.
type anyShelf interface {
	marked(context.Context) ([]markedResource, error)
	expire(time.Duration)
	relabel()
}

type markedResource struct {
	Resource
	owner Owner
}

// Scope says where to look beside Nova and Neutron, so that the trouble of
// Cinder or Octavia is none to a cluster that never used it.
type Scope struct {
	BootVolumes, Balancers bool
	// Data is the volumes and snapshots that the CSI driver made.
	Data bool
}

func (p *Project) shelves(scope Scope) []anyShelf {
	shelves := []anyShelf{p.servers}
	if scope.BootVolumes {
		shelves = append(shelves, p.volumes)
	}
	if scope.Balancers {
		shelves = append(shelves, p.balancers)
	}
	return append(shelves, p.serverGroups, p.floatingIPs, p.ports, p.groups, p.routers, p.subnets, p.networks)
}

func marked(ctx context.Context, shelves []anyShelf) ([]markedResource, error) {
	found := make([][]markedResource, len(shelves))
	calls := make([]func(context.Context) error, len(shelves))
	for i, s := range shelves {
		calls[i] = into(&found[i], s.marked)
	}
	err := together(ctx, calls...)
	return slices.Concat(found...), err
}

// Survey returns what kcl made for every cluster of that name, by cluster ID.
// Credentials are not among it: they belong to no region.
func (p *Project) Survey(ctx context.Context, name string, scope Scope) (map[string]Resources, error) {
	// The first call only has all services list side by side. Identify then changes what their items are known as.
	if _, err := marked(ctx, p.shelves(scope)); err != nil {
		return nil, err
	}
	if err := p.Identify(ctx); err != nil {
		return nil, err
	}
	all, err := marked(ctx, p.shelves(scope))
	if err != nil {
		return nil, err
	}
	found := map[string]Resources{}
	for _, r := range all {
		if r.owner.Name == name {
			found[r.owner.ID] = append(found[r.owner.ID], r.Resource)
		}
	}
	return found, nil
}

// ClusterNames lists the clusters that own anything in the project.
func (p *Project) ClusterNames(ctx context.Context) (names []string, err error) {
	all, err := marked(ctx, p.shelves(Scope{}))
	for _, r := range all {
		if !slices.Contains(names, r.owner.Name) {
			names = append(names, r.owner.Name)
		}
	}
	return names, err
}

// Forget drops every listing, so that the next question goes to the cloud.
func (p *Project) Forget() {
	for _, s := range append(p.shelves(Scope{BootVolumes: true, Balancers: true}), p.snapshots) {
		s.expire(0)
	}
}
