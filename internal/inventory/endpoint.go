package inventory

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// IsExposed reports whether kcl reaches the node itself, and not through another.
func (m Node) IsExposed() bool {
	switch choices := m.State.Cluster().Choices; {
	case !m.IsActiveControlPlane():
		return false
	case choices.Endpoint == "" && m.endpointCanMove, m.inheritsAddress && m.IsFirst():
		return choices.ExternalNetwork.ID == ""
	case choices.Endpoint == "":
		return m.IsFirst()
	default:
		return !choices.SharesAddress() || choices.ExternalNetwork.ID == ""
	}
}

// DialAddress is the one that kcl dials for the node.
func (m Node) DialAddress() netip.Addr {
	switch c := m.State.Cluster(); {
	case !m.IsExposed() || c.Choices.ExternalNetwork.ID == "":
		return m.Record().Address
	case m.IsFirst():
		return c.FloatingIP
	default:
		return c.NodeIPs[m.Name]
	}
}

// sibling is another control-plane node, which has all of this one's settings.
func (m Node) sibling(n spec.Node) Node {
	m.Node, m.Member.Stage = n, ""
	return m
}

// OtherEndpoints holds, by node, the ways to the API beside the cluster's address.
func (m Node) OtherEndpoints() map[string]netip.Addr {
	others := map[string]netip.Addr{}
	for _, n := range m.ControlPlaneNodes[1:] {
		if address := m.sibling(n).DialAddress(); m.State.Cluster().Choices.Endpoint == spec.EndpointNodes && address.IsValid() {
			others[n.Name] = address
		}
	}
	return others
}

// Endpoints lists the addresses at which users reach the API.
func (m Node) Endpoints() []netip.Addr {
	addresses, others := []netip.Addr{m.State.Address()}, m.OtherEndpoints()
	for _, n := range m.ControlPlaneNodes {
		if address, found := others[n.Name]; found {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// NearestFirst orders the control plane for a node: its own API server first,
// and workers in turn, so that they share the load.
func (m Node) NearestFirst() []spec.Node {
	first := slices.IndexFunc(m.ControlPlaneNodes, func(n spec.Node) bool { return n.Name == m.Name })
	if first < 0 {
		number, _ := strconv.Atoi(strings.TrimPrefix(m.Name, "node-")) // Every node's name is of that form.
		first = number % len(m.ControlPlaneNodes)
	}
	return slices.Concat(m.ControlPlaneNodes[first:], m.ControlPlaneNodes[:first])
}

func (m Node) RunsKeepalived() bool {
	return m.ControlPlane && m.State.Cluster().Choices.Endpoint == spec.EndpointKeepalived
}

// SSHProxies holds the addresses of a load balancer that hides who is calling.
func (m Node) SSHProxies() []netip.Prefix {
	if c := m.State.Cluster(); m.ControlPlane && !m.IsExposed() && c.Choices.Endpoint == spec.EndpointOctavia {
		return NodeCIDRs(c)
	}
	return nil
}

// NodeCIDRs holds the address of each node's own NIC.
func NodeCIDRs(c state.Cluster) []netip.Prefix {
	if c.Choices.Existing != nil {
		return c.Choices.Existing.Ranges
	}
	return []netip.Prefix{c.Spec.Network.Subnet}
}

const SSHPort = 22
