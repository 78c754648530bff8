package lifecycle

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/spec"
)

// exposed reports whether kcl reaches the node itself, and not through another.
func (m machine) exposed() bool {
	switch choices := m.store.Cluster().Choices; {
	case !m.steers():
		return false
	case choices.Endpoint == "" && m.wayInMoves, m.inherits && m.isFirst():
		return choices.ExternalNetwork.ID == ""
	case choices.Endpoint == "":
		return m.isFirst()
	default:
		return !choices.SharesAddress() || choices.ExternalNetwork.ID == ""
	}
}

// address is the one that kcl dials for the node.
func (m machine) address() netip.Addr {
	switch c := m.store.Cluster(); {
	case !m.exposed() || c.Choices.ExternalNetwork.ID == "":
		return m.host().Address
	case m.isFirst():
		return c.FloatingIP
	default:
		return c.NodeIPs[m.Name]
	}
}

// sibling is another control-plane node, which has all of this one's settings.
func (m machine) sibling(n spec.Node) machine {
	m.Node, m.member.Stage = n, ""
	return m
}

// otherEndpoints holds, by node, the ways to the API beside the cluster's address.
func (m machine) otherEndpoints() map[string]netip.Addr {
	others := map[string]netip.Addr{}
	for _, n := range m.controlPlane[1:] {
		if address := m.sibling(n).address(); m.store.Cluster().Choices.Endpoint == spec.EndpointNodes && address.IsValid() {
			others[n.Name] = address
		}
	}
	return others
}

// endpoints lists the addresses at which users reach the API.
func (m machine) endpoints() []netip.Addr {
	addresses, others := []netip.Addr{m.store.Address()}, m.otherEndpoints()
	for _, n := range m.controlPlane {
		if address, found := others[n.Name]; found {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// nearestFirst orders the control plane for a node: its own API server first,
// and workers in turn, so that they share the load.
func (m machine) nearestFirst() []spec.Node {
	first := slices.IndexFunc(m.controlPlane, func(n spec.Node) bool { return n.Name == m.Name })
	if first < 0 {
		number, _ := strconv.Atoi(strings.TrimPrefix(m.Name, "node-")) // Every node's name is of that form.
		first = number % len(m.controlPlane)
	}
	return slices.Concat(m.controlPlane[first:], m.controlPlane[:first])
}

func (m machine) runsKeepalived() bool {
	return m.ControlPlane && m.store.Cluster().Choices.Endpoint == spec.EndpointKeepalived
}

func (m machine) keepalived() bootstrap.Config {
	if !m.runsKeepalived() {
		return bootstrap.Config{}
	}
	k := install.Keepalived{Address: m.host().Address, Shared: m.store.Cluster().VirtualIP, Check: m.orchestrator().api().check}
	for _, n := range m.nearestFirst() {
		if n.Name != m.Name {
			k.Peers = append(k.Peers, m.store.Node(n.Name).Address)
		}
	}
	return k.Bootstrap()
}

// sshProxies holds the addresses of a load balancer that hides who is calling.
func (m machine) sshProxies() []netip.Prefix {
	if c := m.store.Cluster(); m.ControlPlane && !m.exposed() && c.Choices.Endpoint == spec.EndpointOctavia {
		return nodeRanges(c)
	}
	return nil
}
