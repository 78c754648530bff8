//go:build linux && openstack

package openstack

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/sandbox/compute"
)

// neutronState is what Neutron says of a project's networking.
type neutronState struct {
	networks []struct {
		ID  string
		MTU int
	}
	subnets []neutronSubnet
	ports   []neutronPort
	routers []struct {
		ID      string
		Gateway struct {
			FixedIPs []fixedIP `json:"external_fixed_ips"`
		} `json:"external_gateway_info"`
	}
	floatingIPs []struct {
		PortID  string     `json:"port_id"`
		Address netip.Addr `json:"floating_ip_address"`
	}
	rules []neutronRule
}

type neutronSubnet struct {
	ID        string
	NetworkID string       `json:"network_id"`
	CIDR      netip.Prefix `json:"cidr"`
	Gateway   netip.Addr   `json:"gateway_ip"`
	DNS       []netip.Addr `json:"dns_nameservers"`
}

type fixedIP struct {
	SubnetID string     `json:"subnet_id"`
	Address  netip.Addr `json:"ip_address"`
}

type neutronPort struct {
	ID           string
	NetworkID    string    `json:"network_id"`
	MAC          string    `json:"mac_address"`
	FixedIPs     []fixedIP `json:"fixed_ips"`
	DeviceOwner  string    `json:"device_owner"`
	DeviceID     string    `json:"device_id"`
	Filtered     bool      `json:"port_security_enabled"`
	Groups       []string  `json:"security_groups"`
	AddressPairs []struct {
		CIDR addressOrPrefix `json:"ip_address"`
	} `json:"allowed_address_pairs"`
}

type neutronRule struct {
	GroupID                        string `json:"security_group_id"`
	Direction, Ethertype, Protocol string
	PortMin                        int             `json:"port_range_min"`
	PortMax                        int             `json:"port_range_max"`
	RemoteGroupID                  string          `json:"remote_group_id"`
	Remote                         addressOrPrefix `json:"remote_ip_prefix"`
}

type addressOrPrefix struct{ netip.Prefix }

func (a *addressOrPrefix) UnmarshalText(text []byte) error {
	if address, err := netip.ParseAddr(string(text)); err == nil {
		a.Prefix = netip.PrefixFrom(address, address.BitLen())
		return nil
	}
	return a.Prefix.UnmarshalText(text)
}

// topology asks Neutron where the project's packets go.
func (p *project) topology(ctx context.Context) (topology compute.Topology, err error) {
	var n neutronState
	read := func(kind string, into any) error {
		path := strings.ReplaceAll(kind, "_", "-") + "?project_id=" + p.id
		return p.operator.network.fetch(ctx, path, kind, into)
	}
	// Ports come first, so that all that they refer to is in the later lists.
	if err := errors.Join(read("ports", &n.ports), read("subnets", &n.subnets), read("networks", &n.networks),
		read("routers", &n.routers), read("floatingips", &n.floatingIPs), read("security_group_rules", &n.rules)); err != nil {
		return topology, err
	}
	for _, network := range n.networks {
		topology.Networks = append(topology.Networks, compute.Network{ID: network.ID, MTU: network.MTU, Subnets: n.subnetsOf(network.ID)})
	}
	for _, port := range n.ports {
		if strings.HasPrefix(port.DeviceOwner, "network:") || len(port.FixedIPs) == 0 {
			continue
		}
		described, err := n.describePort(port)
		if err != nil {
			return topology, err
		}
		topology.Ports = append(topology.Ports, described)
	}
	return topology, nil
}

func (n neutronState) subnetsOf(networkID string) (subnets []compute.Subnet) {
	for _, s := range n.subnets {
		if s.NetworkID != networkID {
			continue
		}
		subnet := compute.Subnet{CIDR: s.CIDR, Gateway: s.Gateway, DNS: s.DNS}
		for _, port := range n.ports {
			if port.DeviceOwner == "network:router_interface" && len(port.FixedIPs) > 0 && port.FixedIPs[0].SubnetID == s.ID {
				subnet.RouterID = port.DeviceID
			}
		}
		for _, router := range n.routers {
			if router.ID == subnet.RouterID && len(router.Gateway.FixedIPs) > 0 {
				subnet.ExternalAddress = router.Gateway.FixedIPs[0].Address
			}
		}
		subnets = append(subnets, subnet)
	}
	return subnets
}

func (n neutronState) describePort(p neutronPort) (compute.Port, error) {
	port := compute.Port{
		ID: p.ID, NetworkID: p.NetworkID, MAC: p.MAC, Address: p.FixedIPs[0].Address,
		Filtered: p.Filtered, AddressPairs: p.pairCIDRs(),
	}
	for _, f := range n.floatingIPs {
		if f.PortID == p.ID {
			port.FloatingIP = f.Address
		}
	}
	for _, r := range n.rules {
		if r.Ethertype != "IPv4" || !slices.Contains(p.Groups, r.GroupID) {
			continue
		}
		protocol, err := protocolNumber(r.Protocol)
		if err != nil {
			return port, err
		}
		rule := compute.Rule{Ingress: r.Direction == "ingress", Protocol: protocol, Remotes: n.remotes(r)}
		if protocol != icmp { // Whose "ports" are its type and code.
			rule.PortMin, rule.PortMax = r.PortMin, r.PortMax
		}
		port.Rules = append(port.Rules, rule)
	}
	return port, nil
}

func (p neutronPort) pairCIDRs() (cidrs []netip.Prefix) {
	for _, pair := range p.AddressPairs {
		cidrs = append(cidrs, pair.CIDR.Prefix)
	}
	return cidrs
}

func (n neutronState) remotes(r neutronRule) (cidrs []netip.Prefix) {
	if r.Remote.IsValid() {
		return []netip.Prefix{r.Remote.Prefix}
	}
	if r.RemoteGroupID == "" {
		return []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0)}
	}
	for _, port := range n.ports {
		if slices.Contains(port.Groups, r.RemoteGroupID) {
			for _, fixed := range port.FixedIPs {
				cidrs = append(cidrs, netip.PrefixFrom(fixed.Address, fixed.Address.BitLen()))
			}
			cidrs = append(cidrs, port.pairCIDRs()...)
		}
	}
	return cidrs
}

const icmp = 1

func protocolNumber(name string) (int, error) {
	if number, known := map[string]int{"": 0, "icmp": icmp, "tcp": 6, "udp": 17, "vrrp": 112, "sctp": 132}[name]; known {
		return number, nil
	}
	number, err := strconv.Atoi(name)
	if err != nil {
		return 0, fmt.Errorf("a rule has the protocol %q; add it to protocolNumber", name)
	}
	return number, nil
}
