package lifecycle

import (
	"context"
	"errors"
	"net/netip"
	"time"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/node"
)

// probedWorkers bounds the workers from which a connection to etcd is tried, since each needs an SSH connection of its own.
const probedWorkers = 16

// reachEtcd fails at once, and with the reason, if the way to etcd is down.
func (f *fleet) reachEtcd(ctx context.Context) (*etcd.Client, error) {
	if err := f.gateway.Connect(ctx); err != nil {
		return nil, err
	}
	client, err := f.etcd()
	if err == nil {
		// After a long outage the client would not try again for minutes.
		client.ResetBackoff()
	}
	return client, err
}

// observeEtcd asks each member for its status, and the cluster for a read that needs a quorum.
func (c *Cluster) observeEtcd(ctx context.Context, limit time.Duration) *health.EtcdCluster {
	record := c.store.Cluster()
	switch {
	case !record.Spec.RunsEtcd():
		return nil
	case record.EtcdClusterID == "":
		return &health.EtcdCluster{Unreachable: c.unfinished("etcd")}
	}
	// A member that is still joining answers no call.
	members := only(c.controlPlane(), func(m machine) bool { return !m.joining() })
	found := &health.EtcdCluster{RecordedID: record.EtcdClusterID}
	began := time.Now()
	client, err := within(ctx, limit, c.reachEtcd)
	for _, m := range members {
		found.Members = append(found.Members, health.EtcdMember{Node: m.Name, Err: err})
	}
	if found.Unreachable = err; err != nil {
		return found
	}
	limit = remaining(limit, began)
	questions := []func(){func() { found.ID, found.QuorumErr = within(ctx, limit, client.ClusterID) }}
	for i, m := range members {
		questions = append(questions, func() {
			status, err := within(ctx, limit, func(ctx context.Context) (health.EtcdMember, error) { return client.Health(ctx, m.etcdMember()) })
			status.Node, status.Err = m.Name, err
			found.Members[i] = status
		})
	}
	found.Unreachable = together(questions...)
	return found
}

// remaining is what connecting has left of a time limit. A slow connection still leaves half, so that it is not taken for a fault behind it.
func remaining(limit time.Duration, began time.Time) time.Duration {
	return max(limit-time.Since(began), limit/2).Round(time.Second)
}

func (c *Cluster) observeLeases(ctx context.Context, limit time.Duration, o *observation) {
	if !c.flannelIsSetUp() {
		o.LeasesErr = c.unfinished("flannel network")
		return
	}
	o.leases, o.LeasesErr = within(ctx, limit, c.leases)
	for _, lease := range o.leases {
		o.Leased = append(o.Leased, lease.Node)
	}
}

// observeReachOfEtcd opens a new connection to etcd from the workers. flanneld's own connection outlives
// the security group rule that allowed it, so nothing else shows the loss of that rule until flanneld restarts.
func (c *Cluster) observeReachOfEtcd(ctx context.Context, limit time.Duration, nodes []health.Node) {
	if c.store.Cluster().Spec.Flannel.HasExternalEtcd() || !c.orchestrator().started(c.store) {
		return
	}
	var addresses []string
	for _, m := range c.controlPlane() {
		addresses = append(addresses, netip.AddrPortFrom(m.host().Address, etcd.ClientPort).String())
	}
	// The stride spreads the probes over the pools of a large cluster.
	first := len(addresses)
	stride := max((len(c.machines)-first+probedWorkers-1)/probedWorkers, 1)
	askEach(c.machines, func(i int, m machine) error {
		if i < first || (i-first)%stride != 0 || !m.isIn() {
			return nil
		}
		nodes[i].ReachesEtcd = new(c.probeOn(ctx, limit, m, func(ctx context.Context, dial node.DialFunc) error {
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
func (c *Cluster) probeOn(ctx context.Context, limit time.Duration, m machine, check func(context.Context, node.DialFunc) error) health.Probe {
	began := time.Now()
	ssh, err := within(ctx, limit, func(ctx context.Context) (*node.Client, error) { return c.connect(ctx, m.Name) })
	if err != nil {
		return health.Probe{Unreachable: err}
	}
	_, err = within(ctx, remaining(limit, began), func(ctx context.Context) (struct{}, error) { return struct{}{}, check(ctx, ssh.Dial) })
	return health.Probe{Err: err}
}
