//go:build linux

package fabric

import (
	"net/netip"

	"example.com/kcl/internal/sandbox/compute"
)

// plan is a topology arranged by the parts that carry it out.
type plan struct {
	networks  map[string]compute.Network
	ports     map[string]compute.Port
	routers   map[string]routerPlan
	balancers map[string]compute.Balancer
	// providers holds the edge's own legs.
	providers map[leg]bool
}

type routerPlan struct {
	// external is the zero value for a router without a gateway.
	external netip.Addr
	legs     map[leg]bool
	// floating maps floating addresses to fixed ones.
	floating map[netip.Addr]netip.Addr
}

// leg is a router's interface on a subnet.
type leg struct {
	networkID string
	// address is the gateway, with the length of the subnet's prefix.
	address netip.Prefix
}

func newPlan(topology compute.Topology, external netip.Prefix) plan {
	p := plan{
		networks:  map[string]compute.Network{},
		ports:     map[string]compute.Port{},
		routers:   map[string]routerPlan{},
		balancers: map[string]compute.Balancer{},
		providers: map[leg]bool{},
	}
	for _, network := range topology.Networks {
		p.networks[network.ID] = network
		for _, subnet := range network.Subnets {
			p.addLeg(network.ID, subnet, external)
		}
	}
	for _, port := range topology.Ports {
		network, known := p.networks[port.NetworkID]
		if !known {
			continue
		}
		p.ports[port.ID] = port
		router := p.routers[subnetOf(network, port.Address).RouterID]
		if port.FloatingIP.IsValid() && router.external.IsValid() {
			router.floating[port.FloatingIP] = port.Address
		}
	}
	for _, b := range topology.Balancers {
		if subnetOf(p.networks[b.NetworkID], b.Address).CIDR.IsValid() {
			p.balancers[b.ID] = b
		}
	}
	return p
}

func (p plan) addLeg(networkID string, subnet compute.Subnet, external netip.Prefix) {
	// A leg outside the external CIDR would give the edge a route that it must not have.
	if subnet.Provider && external.Contains(subnet.Gateway) && subnet.CIDR.Bits() > external.Bits() {
		p.providers[leg{networkID, netip.PrefixFrom(subnet.Gateway, subnet.CIDR.Bits())}] = true
		return
	}
	if subnet.RouterID == "" || !subnet.Gateway.IsValid() {
		return
	}
	router, known := p.routers[subnet.RouterID]
	if !known {
		router = routerPlan{external: subnet.ExternalAddress, legs: map[leg]bool{}, floating: map[netip.Addr]netip.Addr{}}
		p.routers[subnet.RouterID] = router
	}
	router.legs[leg{networkID, netip.PrefixFrom(subnet.Gateway, subnet.CIDR.Bits())}] = true
}

// subnetOf returns the zero value for an address that is in none.
func subnetOf(network compute.Network, address netip.Addr) compute.Subnet {
	for _, subnet := range network.Subnets {
		if subnet.CIDR.Contains(address) {
			return subnet
		}
	}
	return compute.Subnet{}
}
