package inventory

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// IsExposed reports whether kcl connects to the node directly, and not through another node.
func (n Node) IsExposed() bool {
	switch choices := n.State.Cluster().Choices; {
	case !n.IsActiveControlPlane():
		return false
	case choices.Endpoint == "" && n.endpointCanMove, n.inheritsAddress && n.IsFirst():
		return choices.ExternalNetwork.ID == ""
	case choices.Endpoint == "":
		return n.IsFirst()
	default:
		return !choices.SharesAddress() || choices.ExternalNetwork.ID == ""
	}
}

// DialAddress returns the address that kcl dials for the node.
func (n Node) DialAddress() netip.Addr {
	switch c := n.State.Cluster(); {
	case !n.IsExposed() || c.Choices.ExternalNetwork.ID == "":
		return n.Record().Address
	case n.IsFirst():
		return c.FloatingIP
	default:
		return c.NodeIPs[n.Name]
	}
}

// sibling returns another control-plane node, with this node's other fields. Only its addresses may be used.
func (n Node) sibling(other spec.Node) Node {
	n.Node, n.Member.Stage = other, ""
	return n
}

// OtherEndpoints returns, by node, the addresses of the API besides the cluster's own address.
func (n Node) OtherEndpoints() map[string]netip.Addr {
	others := map[string]netip.Addr{}
	for _, peer := range n.ControlPlaneNodes[1:] {
		if address := n.sibling(peer).DialAddress(); n.State.Cluster().Choices.Endpoint == spec.EndpointNodes && address.IsValid() {
			others[peer.Name] = address
		}
	}
	return others
}

// Endpoints lists the addresses at which users reach the API.
func (n Node) Endpoints() []netip.Addr {
	addresses, others := []netip.Addr{n.State.Address()}, n.OtherEndpoints()
	for _, peer := range n.ControlPlaneNodes {
		if address, found := others[peer.Name]; found {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// NearestFirst orders the control plane for a node. A control-plane node has itself first.
// Workers start at different nodes, so that they share the load.
func (n Node) NearestFirst() []spec.Node {
	first := slices.IndexFunc(n.ControlPlaneNodes, func(peer spec.Node) bool { return peer.Name == n.Name })
	if first < 0 {
		number, _ := strconv.Atoi(strings.TrimPrefix(n.Name, "node-")) // Every node's name is of that form.
		first = number % len(n.ControlPlaneNodes)
	}
	return slices.Concat(n.ControlPlaneNodes[first:], n.ControlPlaneNodes[:first])
}

// RunsKeepalived reports whether the node can hold the cluster's virtual IP.
func (n Node) RunsKeepalived() bool {
	return n.ControlPlane && n.State.Cluster().Choices.Endpoint == spec.EndpointKeepalived
}

// SSHProxies returns the CIDRs that SSH connections come from if a load balancer hides the client's address.
func (n Node) SSHProxies() []netip.Prefix {
	if c := n.State.Cluster(); n.ControlPlane && !n.IsExposed() && c.Choices.Endpoint == spec.EndpointOctavia {
		return NodeCIDRs(c)
	}
	return nil
}

// NodeCIDRs returns the CIDRs that the nodes' own addresses are in.
func NodeCIDRs(c state.Cluster) []netip.Prefix {
	if c.Choices.Existing != nil {
		return c.Choices.Existing.CIDRs
	}
	return []netip.Prefix{c.Spec.Network.Subnet}
}

// SSHPort is the port of every node's sshd.
const SSHPort = 22
