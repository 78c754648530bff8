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

// Etcd asks each member for its status, and the cluster for a read that needs a quorum.
func Etcd(ctx context.Context, c *existing.Cluster, limit time.Duration) *health.EtcdCluster {
	record := c.Store.Cluster()
	switch {
	case !record.Spec.RunsEtcd():
		return nil
	case record.EtcdClusterID == "":
		return &health.EtcdCluster{Unreachable: c.Clients.NotCreatedYet("etcd")}
	}
	// A member that is still joining answers no call.
	members := inventory.Where(c.Clients.ControlPlane(), func(m inventory.Node) bool { return !m.IsJoining() })
	found := &health.EtcdCluster{RecordedID: record.EtcdClusterID}
	began := time.Now()
	client, err := parallel.Within(ctx, limit, c.Clients.Etcd.Reach)
	for _, m := range members {
		found.Members = append(found.Members, health.EtcdMember{Node: m.Name, Err: err})
	}
	if found.Unreachable = err; err != nil {
		return found
	}
	limit = remaining(limit, began)
	questions := []func(){func() { found.ID, found.QuorumErr = parallel.Within(ctx, limit, client.ClusterID) }}
	for i, m := range members {
		questions = append(questions, func() {
			status, err := parallel.Within(ctx, limit, func(ctx context.Context) (health.EtcdMember, error) { return client.Health(ctx, m.EtcdMember()) })
			status.Node, status.Err = m.Name, err
			found.Members[i] = status
		})
	}
	found.Unreachable = parallel.Do(questions...)
	return found
}

// remaining is what connecting has left of a time limit. A slow connection still leaves half, so that it is not taken for a fault behind it.
func remaining(limit time.Duration, began time.Time) time.Duration {
	return max(limit-time.Since(began), limit/2).Round(time.Second)
}

func observeLeases(ctx context.Context, c *existing.Cluster, limit time.Duration, o *Observation) {
	if !connect.FlannelIsSetUp(c.Store.Cluster()) {
		o.LeasesErr = c.Clients.NotCreatedYet("flannel network")
		return
	}
	o.Leases, o.LeasesErr = parallel.Within(ctx, limit, func(ctx context.Context) ([]Lease, error) { return nodeLeases(ctx, c) })
	for _, lease := range o.Leases {
		o.Leased = append(o.Leased, lease.Node)
	}
}

// observeReachOfEtcd opens a new connection to etcd from the workers. flanneld's own connection outlives
// the security group rule that allowed it, so nothing else shows the loss of that rule until flanneld restarts.
func observeReachOfEtcd(ctx context.Context, c *existing.Cluster, limit time.Duration, nodes []health.Node) {
	if c.Store.Cluster().Spec.Flannel.HasExternalEtcd() || !c.Clients.HasAPI() {
		return
	}
	var addresses []string
	for _, m := range c.Clients.ControlPlane() {
		addresses = append(addresses, netip.AddrPortFrom(m.Record().Address, etcd.ClientPort).String())
	}
	// The stride spreads the probes over the pools of a large cluster.
	first := len(addresses)
	stride := max((len(c.Clients.Nodes)-first+probedWorkers-1)/probedWorkers, 1)
	parallel.Each(c.Clients.Nodes, func(i int, m inventory.Node) error {
		if i < first || (i-first)%stride != 0 || !m.IsMember() {
			return nil
		}
		nodes[i].ReachesEtcd = new(probeOn(ctx, c, limit, m, func(ctx context.Context, dial node.DialFunc) error {
			conn, err := dial.Any(ctx, addresses)
			if err != nil {
				return err
			}
			_ = conn.Close() // It has opened, which is all that was asked.
			return nil
		}))
		// Only the control plane has to allow that, so a worker may be hardened against it.
		if errors.Is(nodes[i].ReachesEtcd.Err, node.ErrNoForwarding) {
			nodes[i].ReachesEtcd = nil
		}
		return nil
	})
}

// probeOn runs a check whose connections start on a node, and tells its failure from that of SSH.
func probeOn(ctx context.Context, c *existing.Cluster, limit time.Duration, m inventory.Node, check func(context.Context, node.DialFunc) error) health.Probe {
	began := time.Now()
	ssh, err := parallel.Within(ctx, limit, func(ctx context.Context) (*node.Client, error) { return c.Clients.Connect(ctx, m.Name) })
	if err != nil {
		return health.Probe{Unreachable: err}
	}
	_, err = parallel.Within(ctx, remaining(limit, began), func(ctx context.Context) (struct{}, error) { return struct{}{}, check(ctx, ssh.Dial) })
	return health.Probe{Err: err}
}

// Lease is the subnet that flannel has given a node's pods.
type Lease struct {
	// Node is empty if no node of the cluster has the lease's address.
	Node    string       `json:"node,omitempty"`
	Address netip.Addr   `json:"address"`
	Subnet  netip.Prefix `json:"subnet"`
}

// nodeLeases lists the nodes' leases in the nodes' order, and then any others.
func nodeLeases(ctx context.Context, c *existing.Cluster) ([]Lease, error) {
	found, err := flannelLeases(ctx, c)
	if err != nil {
		return nil, fmt.Errorf("ask etcd: %w", err)
	}
	// Counting up to -1 puts the nodes before a stranger's 0.
	names, order := map[netip.Addr]string{}, map[netip.Addr]int{}
	for i, m := range c.Clients.Nodes {
		names[m.Record().Address], order[m.Record().Address] = m.Name, i-len(c.Clients.Nodes)
	}
	leases := make([]Lease, len(found))
	for i, lease := range found {
		leases[i] = Lease{Node: names[lease.Address], Address: lease.Address, Subnet: lease.Subnet}
	}
	slices.SortStableFunc(leases, func(a, b Lease) int { return order[a.Address] - order[b.Address] })
	return leases, nil
}

func flannelLeases(ctx context.Context, c *existing.Cluster) (leases []netcfg.Lease, err error) {
	err = c.Clients.Etcd.WithFlannel(ctx, func(client *etcd.Client) (err error) {
		leases, err = netcfg.Leases(ctx, client, c.Store.Cluster().Spec.Flannel.EtcdPrefix)
		return err
	})
	return leases, err
}
