package netcfg

import (
	"net/netip"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func numberedSubnet(n int) netip.Prefix {
	return netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 244, byte(n), 0}), 24)
}

func numberedAddress(n int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, byte(n)}) }

// reclaim is what flanneld does at its start, short of picking a new subnet.
func reclaim(leases []Lease, n NodeSubnet) netip.Prefix {
	if i := slices.IndexFunc(leases, func(l Lease) bool { return l.Address == n.Address }); i >= 0 {
		return leases[i].Subnet
	}
	if slices.ContainsFunc(leases, func(l Lease) bool { return l.Subnet == n.Subnet }) {
		return netip.Prefix{}
	}
	return n.Subnet
}

func TestEveryLiveSubnetStaysWithOneOfItsNodes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var leases []Lease
		for subnet, address := range rapid.SliceOfN(rapid.IntRange(0, 7), 0, 6).Draw(t, "leases") {
			leases = append(leases, Lease{Subnet: numberedSubnet(subnet), Address: numberedAddress(address), id: 1})
		}
		var nodes []NodeSubnet
		for address, subnet := range rapid.SliceOfN(rapid.IntRange(-1, 7), 1, 5).Draw(t, "nodes") {
			if nodes = append(nodes, NodeSubnet{Address: numberedAddress(address)}); subnet >= 0 {
				nodes[address].Subnet = numberedSubnet(subnet)
			}
		}
		stale, keepSubnet := Reconcile(leases, nodes)
		leases = slices.DeleteFunc(leases, func(l Lease) bool { return slices.Contains(stale, l) })
		kept := map[netip.Prefix]int{}
		for _, n := range nodes {
			if got := reclaim(leases, n); keepSubnet[n.Address] && got != n.Subnet {
				t.Fatalf("%v would get %s", n, got)
			} else if keepSubnet[n.Address] {
				kept[got]++
			}
		}
		for _, n := range nodes {
			if n.Subnet.IsValid() && kept[n.Subnet] != 1 {
				t.Fatalf("%d nodes keep %s", kept[n.Subnet], n.Subnet)
			}
		}
		for _, l := range leases {
			if int(l.Address.As4()[3]) >= len(nodes) {
				t.Fatalf("the lease of %s, which is gone, stays", l.Address)
			}
		}
	})
}

func TestASilentNodeAndAReservationKeepTheirLeases(t *testing.T) {
	leases := []Lease{{Subnet: numberedSubnet(1), Address: numberedAddress(1), id: 1}, {Subnet: numberedSubnet(2), Address: numberedAddress(99)}}
	if stale, _ := Reconcile(leases, []NodeSubnet{{Address: numberedAddress(1)}}); len(stale) > 0 {
		t.Errorf("stale: %v", stale)
	}
}
