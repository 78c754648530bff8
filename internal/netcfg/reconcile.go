package netcfg

import (
	"context"
	"net/netip"
	"regexp"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// SubnetFile is where flanneld notes its subnet. It outlives flanneld, but not a reboot.
const SubnetFile = "/run/flannel/subnet.env"

// NodeSubnet is a node, with the subnet that its pods are in now. That is the zero value if it has none, or cannot be asked.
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

// Reconcile compares leases that were restored with today's nodes. Once the stale leases are gone, the flanneld of each
// keeper takes its live subnet back, which is its own or free. The other nodes must start only after that.
func Reconcile(leases []Lease, nodes []NodeSubnet) (stale []Lease, keepers map[netip.Addr]bool) {
	owners, today := liveOwners(leases, nodes), map[netip.Addr]bool{}
	keepers = map[netip.Addr]bool{}
	for _, address := range owners {
		keepers[address] = true
	}
	for _, n := range nodes {
		today[n.Address] = true
	}
	leased := map[netip.Addr]bool{}
	for _, l := range leases {
		owner, live := owners[l.Subnet]
		keep := owner == l.Address
		if !live {
			// Someone made a reservation for another address on purpose.
			keep = !keepers[l.Address] && !leased[l.Address] && (today[l.Address] || l.Reserved())
		}
		if keep {
			leased[l.Address] = true
		} else {
			stale = append(stale, l)
		}
	}
	return stale, keepers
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

// Remove removes a lease, unless it has been renewed or taken since it was read.
func (l Lease) Remove(ctx context.Context, kv clientv3.KV) error {
	_, err := kv.Txn(ctx).If(clientv3.Compare(clientv3.LeaseValue(l.key), "=", l.id)).Then(clientv3.OpDelete(l.key)).Commit()
	return err
}
