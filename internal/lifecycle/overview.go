package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
)

// ErrNodesChanged means that a cluster must be opened again, as nodes have come or gone.
var ErrNodesChanged = errors.New("the cluster's nodes have changed")

// Overview is a Status, with what a dashboard shows beside it.
type Overview struct {
	Status
	Members []MemberStatus `json:"etcdMembers"`
	Leases  []Lease        `json:"flannelLeases"`
	// Certificates has the one that expires first at its start.
	Certificates []Certificate `json:"certificates"`
}

// MemberStatus is one etcd member. Error is empty if it answers, has a leader and has no alarm.
type MemberStatus struct {
	Name    string `json:"name"`
	Leader  bool   `json:"leader"`
	Version string `json:"version,omitempty"`
	Bytes   int64  `json:"bytes,omitempty"`
	// Quota is the size at which etcd stops taking writes.
	Quota int64  `json:"quota,omitempty"`
	Error string `json:"error,omitempty"`
}

// Lease is the subnet that flannel has given a node's pods.
type Lease struct {
	// Node is empty if no node of the cluster has the lease's address.
	Node    string       `json:"node,omitempty"`
	Address netip.Addr   `json:"address"`
	Subnet  netip.Prefix `json:"subnet"`
}

// Certificate is one of the cluster's certificates.
type Certificate struct {
	Name string `json:"name"`
	// Node is empty for an authority.
	Node    string    `json:"node,omitempty"`
	Expires time.Time `json:"expires"`
	// FromState is set if the node could not be asked, so that it may have another.
	FromState bool `json:"fromState,omitempty"`
}

// Overview asks afresh at each call. What cannot be asked is a problem in the
// result. It uses no sudo, so that polling leaves nothing in the journals.
func (c *Cluster) Overview(ctx context.Context) (o Overview, err error) {
	if err := c.store.Reload(); err != nil {
		return o, err
	}
	now, err := machines(c.store)
	if err == nil && !slices.EqualFunc(now, c.machines, func(a, b machine) bool { return a.Name == b.Name && a.isIn() == b.isIn() }) {
		return o, ErrNodesChanged
	}
	c.forgetCloud()
	var (
		observed       observation
		certificateErr error
	)
	bug := together(
		func() { observed, err = c.observe(ctx, pollTimeout) },
		func() { o.Certificates, certificateErr = c.certificates(ctx, pollTimeout) },
	)
	if err := cmp.Or(bug, err); err != nil {
		return o, err
	}
	o.Status, err = c.statusOf(observed)
	if o.Gone {
		return o, err
	}
	o.Members, o.Leases = memberStatuses(observed.Etcd), observed.leases
	if observed.LeasesErr != nil && c.flannelIsSetUp() {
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
		row := MemberStatus{Name: m.Node, Leader: m.Leader, Version: m.Version, Bytes: m.Bytes, Quota: m.Quota}
		if m.Err != nil {
			row.Error = m.Err.Error()
		} else if m.NoSpace {
			row.Error = "alarm NOSPACE: " + m.Usage()
		}
		rows = append(rows, row)
	}
	return rows
}

// forgetCloud drops what the cloud has listed so far.
func (c *Cluster) forgetCloud() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.site != nil {
		c.site.Invalidate()
	}
}

// within gives up on ask after the limit, also while ask is queued behind
// someone else's dial, which no context ends.
func within[T any](ctx context.Context, limit time.Duration, ask func(context.Context) (T, error)) (T, error) {
	type answer struct {
		value T
		err   error
	}
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	answers := make(chan answer, 1)
	go func() {
		var value T
		err := failure.Guarded(func() (err error) {
			value, err = ask(limited)
			return err
		})()
		answers <- answer{value, err}
	}()
	select {
	case a := <-answers:
		if a.err == nil || limited.Err() == nil {
			return a.value, a.err
		}
	case <-limited.Done():
	}
	var none T
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	return none, failure.New(failure.Transient, "no answer in %s", limit)
}

// leases lists the nodes' leases in the nodes' order, and then any others.
func (c *Cluster) leases(ctx context.Context) ([]Lease, error) {
	found, err := c.flannelLeases(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask etcd: %w", err)
	}
	// Counting up to -1 puts the nodes before a stranger's 0.
	names, order := map[netip.Addr]string{}, map[netip.Addr]int{}
	for i, m := range c.machines {
		names[m.host().Address], order[m.host().Address] = m.Name, i-len(c.machines)
	}
	leases := make([]Lease, len(found))
	for i, lease := range found {
		leases[i] = Lease{Node: names[lease.Address], Address: lease.Address, Subnet: lease.Subnet}
	}
	slices.SortStableFunc(leases, func(a, b Lease) int { return order[a.Address] - order[b.Address] })
	return leases, nil
}
