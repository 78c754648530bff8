package api

import (
	"context"
	"net/netip"
	"strings"
	"sync"

	"example.com/kcl/internal/sandbox/api/keystone"
	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

const secondRegionPrefix = "/region-two"

// placedRegion is a region with its name and its path prefix.
type placedRegion struct {
	keystone.Region
	*region
}

func (o Options) regions() []keystone.Region {
	regions := []keystone.Region{{Name: Region}}
	if o.TwoRegions {
		regions = append(regions, keystone.Region{Name: SecondRegion, Prefix: secondRegionPrefix})
	}
	return regions
}

func (c *Cloud) addRegions() {
	o, admin := c.options, c.projectID(adminProject)
	outside := [2]netip.Prefix{o.External.CIDR()}
	if o.TwoRegions {
		outside[0], outside[1] = neutron.Halves(outside[0])
	}
	shared := &topologies{}
	for i, place := range o.regions() {
		config := neutron.Config{
			Auth: c.keystone, Driver: o.Driver, PageSize: o.PageSize, Quota: o.Quota,
			Projects: c.ProjectIDs(), AdminProject: admin, External: o.External, Outside: outside[i], Traits: o.Network,
		}
		if o.TwoRegions && o.Driver != nil {
			config.Driver = regionDriver{Driver: o.Driver, shared: shared, index: i}
		}
		r := newRegion(o, c.keystone, neutron.New(config), admin)
		r.failBuilds(c.faults.forServer)
		r.failVolumes(c.faults.forVolume)
		c.mux.Handle(place.Prefix+"/", rest.Below(place.Prefix, r))
		c.regions = append(c.regions, placedRegion{place, r})
	}
}

// locate returns the region's prefix and the service's root in a request's path.
func (c *Cloud) locate(path string) (prefix, root string) {
	if c.options.TwoRegions && strings.HasPrefix(path, secondRegionPrefix+"/") {
		prefix = secondRegionPrefix
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(path, prefix+"/"), "/")
	return prefix, "/" + name
}

// topologies holds what each region's Neutron last asked for.
type topologies struct {
	sync.Mutex
	byRegion [2]compute.Topology
}

// regionDriver lets two Neutrons use one driver, which knows of one topology.
type regionDriver struct {
	compute.Driver
	shared *topologies
	index  int
}

func (d regionDriver) Connect(ctx context.Context, own compute.Topology) error {
	d.shared.Lock()
	defer d.shared.Unlock()
	d.shared.byRegion[d.index] = own
	var all compute.Topology
	for _, part := range d.shared.byRegion {
		all.Networks, all.Ports = append(all.Networks, part.Networks...), append(all.Ports, part.Ports...)
		all.Balancers = append(all.Balancers, part.Balancers...)
	}
	return d.Driver.Connect(ctx, all)
}
