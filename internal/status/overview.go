package status

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/parallel"
)

// ErrNodesChanged means that a cluster must be opened again, because nodes were added or removed.
var ErrNodesChanged = errors.New("the cluster's nodes have changed")

// RefreshEvery is the pause between two readings of an Overview.
const RefreshEvery = 3 * time.Second

// Overview is a Status, with what a dashboard shows beside it.
type Overview struct {
	Status
	Members []MemberStatus         `json:"etcdMembers"`
	Leases  []observe.FlannelLease `json:"flannelLeases"`
	// Certificates is sorted by expiry, the earliest first.
	Certificates []observe.Certificate `json:"certificates"`
}

// MemberStatus is one etcd member. Error is empty if it answers, has a leader and has no alarm.
type MemberStatus struct {
	Name    string `json:"name"`
	Leader  bool   `json:"leader"`
	Version string `json:"version,omitempty"`
	Bytes   int64  `json:"bytes,omitempty"`
	// Quota is the size at which etcd stops taking writes.
	Quota int64 `json:"quota,omitempty"`
	// Latency is how long the member took to answer kcl.
	Latency time.Duration `json:"-"`
	Error   string        `json:"error,omitempty"`
}

// ReadOverview reads everything again at each call. What cannot be checked is a problem in the result.
// It uses no sudo, so that polling leaves nothing in the journals.
func ReadOverview(ctx context.Context, c *existing.Cluster) (o Overview, err error) {
	if err := c.Store.Reload(); err != nil {
		return o, err
	}
	shown := c.Clients.Nodes
	if c.Store.Cluster().Spec.HasAgent() {
		// The agent changes the nodes from the control plane, and not through this machine's state.
		c.PullState(ctx)
	}
	if !slices.EqualFunc(inventory.Nodes(c.Store), shown, func(a, b inventory.Node) bool { return a.Name == b.Name && a.IsMember() == b.IsMember() }) {
		return o, ErrNodesChanged
	}
	c.InvalidateCloud()
	var observed observe.Observation
	var certificateErr error
	panicked := parallel.Do(
		func() { observed, err = observe.Cluster(ctx, c, observe.PollTimeout) },
		func() { o.Certificates, certificateErr = observe.PollCertificates(ctx, c) },
	)
	if err := cmp.Or(panicked, err); err != nil {
		return o, err
	}
	o.Status, err = statusOf(c, observed)
	if o.Gone || o.Stopped {
		return o, err
	}
	o.Members, o.Leases, o.Reminders = memberStatuses(observed.Etcd), observed.Leases, reminders(c, o.Certificates, o.Running)
	if observed.LeasesErr != nil && connect.FlannelIsSetUp(c.Store.Cluster()) {
		o.Problems = append(o.Problems, "flannel's leases could not be checked: "+observed.LeasesErr.Error())
	}
	if certificateErr != nil {
		o.Problems = append(o.Problems, certificateErr.Error())
	}
	return o, err
}

func memberStatuses(cluster *health.EtcdCluster) (rows []MemberStatus) {
	if cluster == nil {
		return nil
	}
	for _, m := range cluster.Members {
		row := MemberStatus{Name: m.Node, Leader: m.Leader, Version: m.Version, Bytes: m.Bytes, Quota: m.Quota, Latency: m.Latency}
		if m.Err != nil {
			row.Error = m.Err.Error()
		} else if m.NoSpace {
			row.Error = "alarm NOSPACE: " + m.Usage()
		}
		rows = append(rows, row)
	}
	return rows
}
