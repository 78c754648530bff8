package resource

import (
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/blockstorage/v3/volumes"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
)

// ProtectionTag prevents a cluster's deletion if any of its ports has it. Existing clusters depend on this text.
const ProtectionTag = "kcl-deletion-protection"

// IsProtected reports whether a port has the ProtectionTag.
func IsProtected(p ports.Port) bool { return slices.Contains(p.Tags, ProtectionTag) }

// LockBid is the word, in the name of a lock's port, that makes the port a bid for the lock.
const LockBid = "state=bid"

// IsLockBid reports whether a port exists only while a run is taking the cluster lock.
func IsLockBid(p ports.Port) bool { return slices.Contains(strings.Fields(p.Name), LockBid) }

// InSubnet reports whether a port has an address in the subnet.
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

// RouterInterfaceOwner is the device_owner of a router's port in a subnet.
const RouterInterfaceOwner = "network:router_interface"

// IsRouterInterface tells a router's tenant side from its gateway and from the
// ports that Neutron adds for distributed and highly available routers.
func IsRouterInterface(p ports.Port) bool {
	return strings.HasPrefix(p.DeviceOwner, RouterInterfaceOwner) || p.DeviceOwner == "network:ha_router_replicated_interface"
}

func isCopy(v volumes.Volume) bool {
	return v.SourceVolID != "" || v.SnapshotID != "" || v.Metadata["src_backup_id"] != ""
}

// IsAttached reports whether a server holds the volume, or is about to.
func IsAttached(v volumes.Volume) bool {
	return slices.Contains([]string{"reserved", "attaching", "in-use", "detaching"}, v.Status)
}

// IsBroken reports whether the volume is in an error state.
func IsBroken(v volumes.Volume) bool { return strings.HasPrefix(v.Status, "error") }

// The values of provisioning_status in which no change is pending.
const (
	balancerActive = "ACTIVE"
	BalancerError  = "ERROR"
)

// IsIdle is true of a load balancer that has no change under way.
func IsIdle(b loadbalancers.LoadBalancer) bool {
	return b.ProvisioningStatus == balancerActive || b.ProvisioningStatus == BalancerError
}

// IsOctaviaPort is true of the ports that Octavia creates for itself.
func IsOctaviaPort(p ports.Port) bool {
	return p.DeviceOwner == "Octavia" || strings.HasPrefix(p.Name, "ovn-lb-hm-")
}

// IsDeleting reports whether Nova is deleting the server.
func IsDeleting(s servers.Server) bool {
	return IsPurging(s) || s.TaskState == "soft-deleting"
}

// IsPurging reports whether Nova is deleting a server permanently.
func IsPurging(s servers.Server) bool { return s.TaskState == "deleting" }

// IsSoftDeleted reports whether Nova keeps a deleted server so that it can be restored. Such a server is in no list, and still has its ports and volumes.
func IsSoftDeleted(s servers.Server) bool { return s.Status == "SOFT_DELETED" }
