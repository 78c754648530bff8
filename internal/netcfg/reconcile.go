package netcfg

import (
	"context"
	"net/netip"
	"regexp"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// SubnetFile is where flanneld records its subnet. The file survives a restart of flanneld, but not a reboot.
const SubnetFile = "/run/flannel/subnet.env"

// NodeSubnet is a node's address and the subnet that its pods use. Subnet is the zero value if the node has none, or is unreachable.
type NodeSubnet struct {
	Address netip.Addr
	Subnet  netip.Prefix
}

// ParseSubnetFile reads the text of a SubnetFile.
func ParseSubnetFile(text string) netip.Prefix {
	match := regexp.MustCompile(`(?m)^FLANNEL_SUBNET=(\S+)$`).FindStringSubmatch(text)
	if match == nil {
		return netip.Prefix{}
	}
	subnet, _ := netip.ParsePrefix(match[1]) // One that cannot be read is none.
	return subnet.Masked()
}

// Reconcile compares restored leases with the current nodes. It returns the stale leases, and the nodes that keep their live subnets.
// Once the stale leases are removed, flanneld on each of those nodes reclaims its subnet. The other nodes must start only after that.
func Reconcile(leases []Lease, nodes []NodeSubnet) (stale []Lease, keepSubnet map[netip.Addr]bool) {
	owners, current := liveOwners(leases, nodes), map[netip.Addr]bool{}
	keepSubnet = map[netip.Addr]bool{}
	for _, address := range owners {
		keepSubnet[address] = true
	}
	for _, n := range nodes {
		current[n.Address] = true
	}
	leased := map[netip.Addr]bool{}
	for _, l := range leases {
		owner, live := owners[l.Subnet]
		keep := owner == l.Address
		if !live {
			// A reservation for an address that is not a node's was made on purpose, so it is kept.
			keep = !keepSubnet[l.Address] && !leased[l.Address] && (current[l.Address] || l.Reserved())
		}
		if keep {
			leased[l.Address] = true
		} else {
			stale = append(stale, l)
		}
	}
	return stale, keepSubnet
}

// liveOwners gives a subnet that two nodes use to the one that has its lease, or else to the first.
func liveOwners(leases []Lease, nodes []NodeSubnet) map[netip.Prefix]netip.Addr {
	owners := map[netip.Prefix]netip.Addr{}
	for _, n := range nodes {
		_, taken := owners[n.Subnet]
		if n.Subnet.IsValid() && (!taken || slices.ContainsFunc(leases, func(l Lease) bool { return l.Subnet == n.Subnet && l.Address == n.Address })) {
			owners[n.Subnet] = n.Address
		}
	}
	return owners
}

// Remove removes a lease, unless it has been renewed or reassigned since it was read.
func (l Lease) Remove(ctx context.Context, kv clientv3.KV) error {
	_, err := kv.Txn(ctx).If(clientv3.Compare(clientv3.LeaseValue(l.key), "=", l.id)).Then(clientv3.OpDelete(l.key)).Commit()
	return err
}
