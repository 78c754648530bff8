// Package monitor reads what the dashboard shows of a cluster. Its methods may run concurrently with each other, so
// that a part of the cluster that does not answer holds up nothing else.
package monitor

import (
	"context"
	"errors"
	"sync"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/history"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/removal"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/statesync"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tails"
)

// listTimeout bounds a listing of pods or of cloud resources.
const listTimeout = time.Minute

// Monitor reads one cluster, for as long as that keeps the same nodes.
type Monitor struct {
	*tails.Tails
	cluster *existing.Cluster
	// clients are not the health checks' own, because a command that times out closes its connection.
	clients *connect.Clients

	mu       sync.Mutex
	previous map[string]node.Vitals
}

// Open returns a monitor that connects on first use.
func Open(c *existing.Cluster) *Monitor {
	return &Monitor{Tails: tails.Open(c, c.Clients.Nodes), cluster: c, clients: c.Env.Clients(c.Store), previous: map[string]node.Vitals{}}
}

// Close closes the monitor's own connections.
func (m *Monitor) Close() error { return errors.Join(m.Tails.Close(), m.clients.Close()) }

// Overview reads the cluster's health. It returns status.ErrNodesChanged once the monitor must be opened again.
func (m *Monitor) Overview(ctx context.Context) (status.Overview, error) {
	return status.ReadOverview(ctx, m.cluster)
}

// Usage is a node's use of resources, or the reason why that is not known.
type Usage struct {
	node.Vitals
	// CPU is the share of processor time that was used since the previous reading. HasCPU is false if there was none.
	CPU    float64
	HasCPU bool
	Err    error
}

// Usage asks the named nodes over SSH, so it works while the cluster's API is down.
func (m *Monitor) Usage(ctx context.Context, names []string) map[string]Usage {
	vitals, errs := parallel.Map(names, func(name string) (node.Vitals, error) {
		return parallel.Within(ctx, observe.PollTimeout, func(ctx context.Context) (node.Vitals, error) {
			client, err := m.clients.Connect(ctx, name)
			if err != nil {
				return node.Vitals{}, err
			}
			return client.Vitals(ctx)
		})
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	previous, found := m.previous, map[string]Usage{}
	m.previous = map[string]node.Vitals{}
	for i, name := range names {
		found[name], m.previous[name] = usageSince(previous[name], vitals[i], errs[i]), vitals[i]
	}
	// The connections to the control plane have other uses.
	for _, n := range m.clients.Nodes {
		_, wasMeasured := previous[n.Name]
		if _, isMeasured := found[n.Name]; wasMeasured && !isMeasured && !n.ControlPlane {
			m.clients.SSH(n.Name).Close()
		}
	}
	return found
}

func usageSince(before, now node.Vitals, err error) Usage {
	u := Usage{Vitals: now, Err: err}
	// A reboot starts the counters again.
	if u.HasCPU = before.Ticks > 0 && now.Ticks > before.Ticks && now.BusyTicks >= before.BusyTicks; u.HasCPU {
		u.CPU = min(float64(now.BusyTicks-before.BusyTicks)/float64(now.Ticks-before.Ticks), 1)
	}
	return u
}

// Trouble lists the unhealthy pods and the warning Events. It finds none on a Swarm cluster.
func (m *Monitor) Trouble(ctx context.Context) (kubeapi.Trouble, error) {
	if m.clients.Kubernetes == nil {
		return kubeapi.Trouble{}, nil
	}
	if !m.clients.HasAPI() {
		return kubeapi.Trouble{}, m.clients.NotCreatedYet("API server")
	}
	api, err := m.clients.Kubernetes.EndpointAPI()
	if err != nil {
		return kubeapi.Trouble{}, err
	}
	return parallel.Within(ctx, listTimeout, api.Trouble)
}

// Cloud is what kcl has created for a cluster, and the quotas of its project.
type Cloud struct {
	Resources resource.Resources
	Quotas    []resource.Quota
}

// Cloud asks OpenStack.
func (m *Monitor) Cloud(ctx context.Context) (Cloud, error) {
	return parallel.Within(ctx, listTimeout, func(ctx context.Context) (Cloud, error) {
		project, err := m.cluster.LogIn(ctx)
		if err != nil {
			return Cloud{}, err
		}
		record := m.clients.Store.Cluster()
		owned, err := project.ListOwned(ctx, record.Name, removal.ScopeOf(record))
		return Cloud{Resources: owned[record.ID], Quotas: append(project.Quotas(ctx, true), project.BalancerQuota(ctx))}, err
	})
}

// Snapshots lists the etcd snapshots on the nodes and on this machine.
func (m *Monitor) Snapshots(ctx context.Context) (snapshots.Listing, error) {
	if err := snapshots.RefuseSwarm(m.clients.Store.Cluster()); err != nil {
		return snapshots.Listing{}, err
	}
	holders := inventory.Where(m.clients.Nodes, func(n inventory.Node) bool { return n.IsActiveControlPlane() || n.HoldsSnapshotCopies() })
	return snapshots.ListOn(ctx, m.clients, observe.Timeout, holders), nil
}

// Certificates reads every node's certificates, over connections that it then closes.
func (m *Monitor) Certificates(ctx context.Context) ([]observe.Certificate, error) {
	own := existing.New(m.cluster.Env, m.cluster.Env.Clients(m.clients.Store), nil)
	defer own.Close()
	return observe.LiveCertificates(ctx, own, observe.Timeout), nil
}

// History lists the operations that were run on the cluster.
func (m *Monitor) History(ctx context.Context) (history.Entries, error) {
	return statesync.ReadHistory(ctx, m.clients), nil
}
