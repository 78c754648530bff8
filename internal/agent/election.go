package agent

import (
	"context"
	"reflect"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/kube/kubeagent"
)

// The Lease's timing lets a leader outlast a short restart of its API server. A leader that cannot renew the Lease
// stops after retryPeriod plus renewDeadline, which must be less than the leaseDuration that the others wait.
const leaseDuration, renewDeadline, retryPeriod = 30 * time.Second, 20 * time.Second, 3 * time.Second

type leaseClient interface {
	Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error)
	Create(context.Context, *coordinationv1.Lease, metav1.CreateOptions) (*coordinationv1.Lease, error)
	Update(context.Context, *coordinationv1.Lease, metav1.UpdateOptions) (*coordinationv1.Lease, error)
}

// election is one agent's part in the choice of a leader. It takes the place of client-go's leaderelection package,
// which links every API group of Kubernetes into the binary.
//
// Each update carries the resourceVersion that was last seen, so only one of two competing agents succeeds.
// A Lease expires when this agent has seen no change for its duration, so the nodes' clocks need not agree.
type election struct {
	node          string
	leases        func() leaseClient
	onOtherLeader func(node string)

	// lease is the Lease as it was last read or written, and changed is when its spec was first seen.
	lease   coordinationv1.Lease
	changed time.Time
}

// run waits for the Lease, and calls lead with a context that ends before another agent can take the Lease.
func (e *election) run(ctx context.Context, lead func(term context.Context) error) error {
	if !e.acquire(ctx) {
		return nil
	}
	var renewal sync.WaitGroup
	defer renewal.Wait()
	term, resign := context.WithCancel(ctx)
	defer resign()
	renewal.Go(func() {
		for held := true; held; {
			held = e.renew(term)
		}
		resign()
		e.release(context.WithoutCancel(ctx))
	})
	return lead(term)
}

// acquire waits until this agent holds the Lease. It returns false if the context ends first.
func (e *election) acquire(ctx context.Context) bool {
	pause := backoff.Policy{First: 2 * retryPeriod, Max: 2 * retryPeriod}
	for !e.claim(ctx) {
		if pause.Wait(ctx, 1) != nil {
			return false
		}
	}
	return true
}

// renew renews the Lease once, and reports whether it did so in time.
func (e *election) renew(ctx context.Context) bool {
	ctx, cancel := context.WithDeadline(ctx, e.changed.Add(retryPeriod+renewDeadline))
	defer cancel()
	for backoff.Sleep(ctx, retryPeriod) == nil {
		if e.claim(ctx) {
			return true
		}
	}
	return false
}

// claim tries once to take or renew the Lease, and reports whether it did.
func (e *election) claim(ctx context.Context) bool {
	if e.holder() == e.node && e.write(ctx, true) {
		return true
	}
	if err := e.read(ctx); err != nil {
		return apierrors.IsNotFound(err) && e.write(ctx, false)
	}
	duration := time.Duration(ptr.Deref(e.lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	available := e.holder() == "" || e.holder() == e.node || time.Since(e.changed) >= duration
	return available && e.write(ctx, true)
}

func (e *election) holder() string { return ptr.Deref(e.lease.Spec.HolderIdentity, "") }

func (e *election) read(ctx context.Context) error {
	live, err := e.leases().Get(ctx, kubeagent.Name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(live.Spec, e.lease.Spec) {
		e.changed = time.Now()
	}
	previous := e.holder()
	e.lease = *live
	if holder := e.holder(); holder != previous && holder != e.node && holder != "" {
		e.onOtherLeader(holder)
	}
	return nil
}

// write records this agent as the holder, and reports whether the API server accepted that.
func (e *election) write(ctx context.Context, exists bool) bool {
	now, lease := metav1.NowMicro(), e.lease.DeepCopy()
	if !exists {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: kubeagent.Name}}
		lease.Spec.AcquireTime, lease.Spec.LeaseTransitions = &now, new(int32(0))
	} else if e.holder() != e.node {
		lease.Spec.AcquireTime, lease.Spec.LeaseTransitions = &now, new(ptr.Deref(lease.Spec.LeaseTransitions, 0)+1)
	}
	lease.Spec.HolderIdentity, lease.Spec.RenewTime, lease.Spec.LeaseDurationSeconds = new(e.node), &now, new(int32(leaseDuration/time.Second))
	var err error
	if exists {
		lease, err = e.leases().Update(ctx, lease, metav1.UpdateOptions{})
	} else {
		lease, err = e.leases().Create(ctx, lease, metav1.CreateOptions{})
	}
	if err == nil {
		// The term counts from before the request, because the other agents may see the write long before its reply arrives.
		e.lease, e.changed = *lease, now.Time
	}
	return err == nil
}

// release gives up the Lease if this agent still holds it, so that another agent need not wait for it to expire.
func (e *election) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, renewDeadline)
	defer cancel()
	if e.read(ctx) == nil && e.holder() == e.node {
		e.lease.Spec.HolderIdentity = new("")
		_, _ = e.leases().Update(ctx, &e.lease, metav1.UpdateOptions{}) // A Lease that is not released expires.
	}
}
