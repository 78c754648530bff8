package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
)

// overviewTimeout bounds each question to the nodes.
const overviewTimeout = 4 * time.Second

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

// MemberStatus is one etcd member. Error is empty if it answers and has a leader.
type MemberStatus struct {
	Name    string `json:"name"`
	Leader  bool   `json:"leader"`
	Version string `json:"version,omitempty"`
	Bytes   int64  `json:"bytes,omitempty"`
	Error   string `json:"error,omitempty"`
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
func (c *Cluster) Overview(ctx context.Context) (Overview, error) {
	var (
		o                                   Overview
		statusErr, leaseErr, certificateErr error
	)
	if err := c.store.Reload(); err != nil {
		return o, err
	}
	if now, err := machines(c.store); err == nil && !slices.Equal(namesOf(now), namesOf(c.machines)) {
		return o, ErrNodesChanged
	}
	c.forgetCloud()
	questions := []func(){
		func() { o.Status, statusErr = c.status(ctx) },
		func() { o.Certificates, certificateErr = c.certificates(ctx, overviewTimeout) },
	}
	if c.store.Cluster().EtcdClusterID != "" {
		questions = append(questions, func() { o.Members = c.members(ctx) })
	}
	if c.flannelIsSetUp() {
		questions = append(questions, func() { o.Leases, leaseErr = within(ctx, overviewTimeout, c.leases) })
	}
	if err := together(questions...); err != nil {
		return o, err
	}
	if leaseErr != nil {
		o.Problems = append(o.Problems, "read flannel's leases: "+leaseErr.Error())
	}
	if certificateErr != nil {
		o.Problems = append(o.Problems, certificateErr.Error())
	}
	return o, statusErr
}

// forgetCloud drops what the cloud has listed so far.
func (c *Cluster) forgetCloud() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.site != nil {
		c.site.Forget()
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

// reachEtcd fails at once, and with the reason, if the way to etcd is down.
func (c *Cluster) reachEtcd(ctx context.Context) (*etcd.Client, error) {
	if err := c.gateway.Connect(ctx); err != nil {
		return nil, err
	}
	client, err := c.etcd()
	if err == nil {
		// After a long outage the client would not try again for minutes.
		client.ActiveConnection().ResetConnectBackoff()
	}
	return client, err
}

func (c *Cluster) members(ctx context.Context) []MemberStatus {
	members := c.machines[0].etcdMembers()
	rows := make([]MemberStatus, len(members))
	var group sync.WaitGroup
	for i, member := range members {
		group.Go(func() {
			health, err := within(ctx, overviewTimeout, func(ctx context.Context) (etcd.Health, error) {
				client, err := c.reachEtcd(ctx)
				if err != nil {
					return etcd.Health{}, err
				}
				return client.Health(ctx, member)
			})
			rows[i] = MemberStatus{Name: c.machines[i].Name, Leader: health.Leader, Version: health.Version, Bytes: health.Bytes}
			if err != nil {
				rows[i].Error = err.Error()
			}
		})
	}
	group.Wait()
	return rows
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
