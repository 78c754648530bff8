package observe

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/parallel"
)

// probedWorkers bounds the workers from which a connection to etcd is tried, since each needs an SSH connection of its own.
const probedWorkers = 16

// Etcd asks each member for its status, and the cluster for a read that needs a quorum. It returns nil if the cluster runs no etcd.
func Etcd(ctx context.Context, c *existing.Cluster, limit time.Duration) *health.EtcdCluster {
	record := c.Store.Cluster()
	switch {
	case !record.Spec.RunsEtcd():
		return nil
	case record.EtcdClusterID == "":
		return &health.EtcdCluster{Unreachable: c.Clients.NotCreatedYet("etcd")}
	}
	// A member that is still joining answers no request.
	members := inventory.Where(c.Clients.ControlPlane(), func(n inventory.Node) bool { return !n.IsJoining() })
	began := time.Now()
	client, err := parallel.Within(ctx, limit, c.Clients.Etcd.Reach)
	found := &health.EtcdCluster{RecordedID: record.EtcdClusterID, Unreachable: err}
	for _, n := range members {
		found.Members = append(found.Members, health.EtcdMember{Node: n.Name, Err: err})
	}
	if err != nil {
		return found
	}
	limit = remaining(limit, began)
	requests := []func(){func() { found.ID, found.QuorumErr = parallel.Within(ctx, limit, client.ClusterID) }}
	for i, n := range members {
		requests = append(requests, func() {
			asked := time.Now()
			status, err := parallel.Within(ctx, limit, func(ctx context.Context) (health.EtcdMember, error) { return client.Health(ctx, n.EtcdMember()) })
			status.Node, status.Err, status.Latency = n.Name, err, time.Since(asked)
			found.Members[i] = status
		})
	}
	found.Unreachable = parallel.Do(requests...)
	return found
}

// readEtcdReachability opens a new connection to etcd from the workers. flanneld's own connection outlives the security
// group rule that allowed it, so nothing else shows the loss of that rule until flanneld restarts.
func (o *observer) readEtcdReachability(ctx context.Context) {
	if o.record.Spec.Flannel.HasExternalEtcd() || !o.clients.HasAPI() {
		return
	}
	var addresses []string
	for _, n := range o.clients.ControlPlane() {
		addresses = append(addresses, netip.AddrPortFrom(n.Record().Address, etcd.ClientPort).String())
	}
	// The stride spreads the probes over the pools of a large cluster.
	firstWorker := len(addresses)
	stride := max((len(o.Nodes)-firstWorker+probedWorkers-1)/probedWorkers, 1)
	parallel.Each(o.clients.Nodes, func(i int, n inventory.Node) error {
		if i < firstWorker || (i-firstWorker)%stride != 0 || !n.IsMember() {
			return nil
		}
		result := o.probeFrom(ctx, n.Name, func(ctx context.Context, dial node.DialFunc) error {
			conn, err := dial.Any(ctx, addresses)
			if err == nil {
				_ = conn.Close() // The connection has opened, which is all that is checked.
			}
			return err
		})
		// Only the control plane has to allow TCP forwarding, so a hardened worker may refuse it.
		if !errors.Is(result.Err, node.ErrNoForwarding) {
			o.Nodes[i].ReachesEtcd = &result
		}
		return nil
	})
}

// FlannelLease is the subnet that flannel has given a node's pods.
type FlannelLease struct {
	// Node is empty if no node of the cluster has the lease's address.
	Node    string       `json:"node,omitempty"`
	Address netip.Addr   `json:"address"`
	Subnet  netip.Prefix `json:"subnet"`
}

// readLeases lists the nodes' flannel leases in the nodes' order, and then those of any other hosts.
func (o *observer) readLeases(ctx context.Context) error {
	if !connect.FlannelIsSetUp(o.record) {
		return o.clients.NotCreatedYet("flannel network")
	}
	found, err := parallel.Within(ctx, o.limit, func(ctx context.Context) (leases []netcfg.Lease, err error) {
		client, err := o.clients.Etcd.ReachFlannel(ctx)
		if err == nil {
			leases, err = netcfg.Leases(ctx, client, o.record.Spec.Flannel.EtcdPrefix)
		}
		if err != nil {
			return nil, fmt.Errorf("query etcd: %w", err)
		}
		return leases, nil
	})
	if err != nil {
		return err
	}
	// The nodes get negative ranks, which puts them before the zero of any other host.
	names, rank := map[netip.Addr]string{}, map[netip.Addr]int{}
	for i, n := range o.clients.Nodes {
		address := n.Record().Address
		names[address], rank[address] = n.Name, i-len(o.Nodes)
	}
	slices.SortStableFunc(found, func(a, b netcfg.Lease) int { return rank[a.Address] - rank[b.Address] })
	o.Leases = make([]FlannelLease, len(found))
	for i, lease := range found {
		o.Leases[i] = FlannelLease{Node: names[lease.Address], Address: lease.Address, Subnet: lease.Subnet}
		o.Leased = append(o.Leased, names[lease.Address])
	}
	return nil
}
