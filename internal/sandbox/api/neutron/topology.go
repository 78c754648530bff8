package neutron

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

const connectTimeout = time.Minute

// connectAfterChange holds back the reply until packets flow as the reply says.
func (s *Service) connectAfterChange(r *rest.Request) error {
	if r.Method == http.MethodGet {
		return nil
	}
	// The change is made, so it must reach the driver even if the client hangs up.
	return s.Connect(context.WithoutCancel(r.Context()))
}

// Connect gives the driver the present topology, unless it has it already.
func (s *Service) Connect(ctx context.Context) error {
	if s.state.config.Driver == nil {
		return nil
	}
	s.connecting.Lock()
	defer s.connecting.Unlock()
	topology := s.topology.describe()
	if reflect.DeepEqual(s.connected, &topology) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	s.connected = nil
	if err := s.state.config.Driver.Connect(ctx, topology); err != nil {
		return fmt.Errorf("connect the sandbox's networks: %w", err)
	}
	s.connected = &topology
	return nil
}

// topologyService describes the networks, ports and load balancers for the driver.
type topologyService struct{ state *state }

func (s *topologyService) describe() compute.Topology {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	var topology compute.Topology
	for _, n := range s.state.networks.Where(func(n *network) bool { return !n.External }) {
		subnets := rest.Map(s.state.subnetsOf(n.ID), s.describeSubnet)
		for i := range subnets {
			subnets[i].Provider = n.provider && s.state.config.Outside.Contains(subnets[i].Gateway)
		}
		topology.Networks = append(topology.Networks, compute.Network{ID: n.ID, MTU: n.MTU, Subnets: subnets})
	}
	for _, p := range s.state.ports.Where(func(p *port) bool { return !p.isNeutrons() && len(p.FixedIPs) > 0 }) {
		topology.Ports = append(topology.Ports, s.describePort(p))
	}
	for _, b := range s.state.balancers.All() {
		topology.Balancers = append(topology.Balancers, *b)
	}
	return topology
}

func (s *topologyService) describeSubnet(sub *subnet) compute.Subnet {
	described := compute.Subnet{CIDR: sub.CIDR, DNS: slices.Clone(sub.DNS)}
	if len(described.DNS) == 0 && !s.state.config.NoDNS {
		described.DNS = []netip.Addr{s.state.config.External.ServiceAddress()}
	}
	assign(&described.Gateway, sub.Gateway)
	if rt, ok := s.state.routerOf(sub.ID); ok {
		described.RouterID = rt.ID
		if rt.Gateway != nil {
			described.ExternalAddress = rt.Gateway.FixedIPs[0].Address
		}
	}
	return described
}

func (s *topologyService) describePort(p *port) compute.Port {
	described := compute.Port{
		ID: p.ID, NetworkID: p.NetworkID, MAC: p.MAC, Address: p.fixed().Address,
		Filtered: p.PortSecurity && !p.physical, AddressPairs: p.pairCIDRs(),
	}
	if f, ok := s.state.floatingIPOf(p); ok {
		described.FloatingIP = f.Address
	}
	for _, r := range s.state.rules.Where(func(r *rule) bool { return r.Family == ipv4 && slices.Contains(p.Groups, r.GroupID) }) {
		described.Rules = append(described.Rules, s.describeRule(r.meaning()))
	}
	return described
}

func (p *port) pairCIDRs() []netip.Prefix {
	var cidrs []netip.Prefix
	for _, pair := range p.AddressPairs {
		if pair.prefix.Addr().Is4() {
			cidrs = append(cidrs, pair.prefix)
		}
	}
	return cidrs
}

func (s *topologyService) describeRule(m meaning) compute.Rule {
	described := compute.Rule{Ingress: m.direction == ingress, Protocol: m.protocol}
	if hasPorts(m.protocol) && m.portMin > 0 {
		described.PortMin, described.PortMax = m.portMin, m.portMax
	}
	switch {
	case m.remoteGroupID != "":
		described.Remotes = s.memberCIDRs(m.remoteGroupID)
	case m.remote.IsValid():
		described.Remotes = []netip.Prefix{m.remote}
	default:
		described.Remotes = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	}
	return described
}

// memberCIDRs counts the members' address pairs as members too, as Neutron does.
func (s *topologyService) memberCIDRs(groupID string) []netip.Prefix {
	var cidrs []netip.Prefix
	for _, p := range s.state.membersOf(groupID) {
		for _, fixed := range p.FixedIPs {
			cidrs = append(cidrs, netip.PrefixFrom(fixed.Address, 32))
		}
		cidrs = append(cidrs, p.pairCIDRs()...)
	}
	return cidrs
}
