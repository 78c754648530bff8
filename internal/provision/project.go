package provision

import (
	"context"
	"slices"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/floatingips"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
)

// Project is the inventory of one project in one region.
type Project struct {
	session *cloud.Session

	servers     *shelf[servers.Server]
	floatingIPs *shelf[floatingips.FloatingIP]
	ports       *shelf[ports.Port]
	groups      *shelf[groups.SecGroup]
	routers     *shelf[routers.Router]
	subnets     *shelf[subnets.Subnet]
	networks    *shelf[networks.Network]
}

// NewProject makes no request.
func NewProject(s *cloud.Session) *Project {
	return &Project{
		session:     s,
		servers:     serverShelf(s),
		floatingIPs: floatingIPShelf(s),
		ports:       portShelf(s),
		groups:      groupShelf(s),
		routers:     routerShelf(s),
		subnets:     subnetShelf(s),
		networks:    networkShelf(s),
	}
}

type labelled interface {
	labels(context.Context) (string, []label, error)
}

// Survey returns the resources of every cluster of that name, by cluster ID.
// Credentials are not among them: they belong to no region, so only an ID can
// tell whose they are.
func (p *Project) Survey(ctx context.Context, name string) (map[string][]Resource, error) {
	shelves := []labelled{p.servers, p.floatingIPs, p.ports, p.groups, p.routers, p.subnets, p.networks}
	kinds, labels := make([]string, len(shelves)), make([][]label, len(shelves))
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range shelves {
		group.Go(failure.Guarded(func() (err error) {
			kinds[i], labels[i], err = s.labels(ctx)
			return err
		}))
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	found := map[string][]Resource{}
	for i, kind := range kinds {
		slices.SortFunc(labels[i], keepOrder)
		for _, l := range labels[i] {
			if l.owner.Name == name && l.owner.ID != "" {
				found[l.owner.ID] = append(found[l.owner.ID], Resource{Kind: kind, ID: l.id, Name: l.name})
			}
		}
	}
	return found, nil
}

// Forget drops every listing, so that the next question goes to the cloud.
func (p *Project) Forget() {
	for _, s := range []interface{ expire(time.Duration) }{p.servers, p.floatingIPs, p.ports, p.groups, p.routers, p.subnets, p.networks} {
		s.expire(0)
	}
}
