package resource

import (
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
)

// protectionTag, on any of a cluster's ports, stops delete. Clusters that exist depend on its wording.
const ProtectionTag = "kcl-deletion-protection"

func IsProtected(p ports.Port) bool { return slices.Contains(p.Tags, ProtectionTag) }

// LockBid is the word, in the name of a lock's port, that makes the port a bid for the lock.
const LockBid = "state=bid"

// IsLockBid reports whether a port exists only while a run is taking the cluster lock.
func IsLockBid(p ports.Port) bool { return slices.Contains(strings.Fields(p.Name), LockBid) }

func InSubnet(p ports.Port, subnetID string) bool {
	return slices.ContainsFunc(p.FixedIPs, func(ip ports.IP) bool { return ip.SubnetID == subnetID })
}

// GatewayRouter returns the ID of the router that holds a subnet's gateway address, if any does.
func GatewayRouter(subnet subnets.Subnet, all []ports.Port) string {
	for _, p := range all {
		if IsRouterInterface(p) && slices.Contains(p.FixedIPs, ports.IP{SubnetID: subnet.ID, IPAddress: subnet.GatewayIP}) {
			return p.DeviceID
		}
	}
	return ""
}

// IsNeutronPort is true of the ports that Neutron creates for itself.
func IsNeutronPort(p ports.Port) bool { return strings.HasPrefix(p.DeviceOwner, "network:") }

const RouterInterfaceOwner = "network:router_interface"

// IsRouterInterface tells a router's tenant side from its gateway and from the
// ports that Neutron adds for distributed and highly available routers.
func IsRouterInterface(p ports.Port) bool {
	return strings.HasPrefix(p.DeviceOwner, RouterInterfaceOwner) || p.DeviceOwner == "network:ha_router_replicated_interface"
}
