package agent

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/backoff"
)

// leaseServer holds one Lease, and refuses stale writes as an API server does.
type leaseServer struct {
	*testing.T
	mu      sync.Mutex
	lease   *coordinationv1.Lease
	version int
	// leaders lists the candidates whose term has not ended.
	leaders []string
}

// candidate is an agent with its own connection to the server.
type candidate struct {
	server *leaseServer
	stop   context.CancelFunc
	cutOff atomic.Bool
	// replyDelay passes between a write and its reply.
	replyDelay atomic.Int64
	others     []string
}

func (c *candidate) Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error) {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	switch {
	case c.cutOff.Load():
		return nil, io.EOF
	case c.server.lease == nil:
		return nil, apierrors.NewNotFound(coordinationv1.Resource("leases"), "")
	}
	return c.server.lease.DeepCopy(), nil
}

func (c *candidate) Create(ctx context.Context, lease *coordinationv1.Lease, _ metav1.CreateOptions) (*coordinationv1.Lease, error) {
	return c.Update(ctx, lease, metav1.UpdateOptions{})
}

func (c *candidate) Update(ctx context.Context, lease *coordinationv1.Lease, _ metav1.UpdateOptions) (*coordinationv1.Lease, error) {
	if c.cutOff.Load() {
		return nil, io.EOF
	}
	stored, err := c.server.store(lease.DeepCopy())
	return stored, errors.Join(err, backoff.Sleep(ctx, time.Duration(c.replyDelay.Load())))
}

func (s *leaseServer) store(lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lease == nil && lease.ResourceVersion != "" || s.lease != nil && lease.ResourceVersion != s.lease.ResourceVersion {
		return nil, apierrors.NewConflict(coordinationv1.Resource("leases"), "", nil)
	}
	s.version++
	lease.ResourceVersion, s.lease = strconv.Itoa(s.version), lease
	return lease.DeepCopy(), nil
}

// start runs a candidate for one term. The test fails if two terms overlap.
func (s *leaseServer) start(node string) *candidate {
	ctx, stop := context.WithCancel(s.Context())
	c := &candidate{server: s, stop: stop}
	e := &election{node: node, leases: func() leaseClient { return c }, onOtherLeader: func(other string) { c.others = append(c.others, other) }}
	var running sync.WaitGroup
	s.Cleanup(running.Wait)
	running.Go(func() {
		_ = e.run(ctx, func(term context.Context) error {
			s.mu.Lock()
			if s.leaders = append(s.leaders, node); len(s.leaders) > 1 {
				s.Errorf("%v lead at the same time", s.leaders)
			}
			s.mu.Unlock()
			<-term.Done()
			s.mu.Lock()
			defer s.mu.Unlock()
			s.leaders = slices.DeleteFunc(s.leaders, func(other string) bool { return other == node })
			return nil
		})
	})
	synctest.Wait()
	return c
}

func (s *leaseServer) locked(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func (s *leaseServer) expectAfter(d time.Duration, leaders ...string) {
	s.Helper()
	time.Sleep(d)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Equal(s.leaders, leaders) {
		s.Fatalf("the leaders are %v, want %v", s.leaders, leaders)
	}
}

func TestElection(t *testing.T) {
	// A candidate on standby reads the Lease at least this often.
	const poll = 2 * retryPeriod
	for name, test := range map[string]func(s *leaseServer, a, b *candidate){
		"a leader that stops hands over at once": func(s *leaseServer, a, b *candidate) {
			a.stop()
			s.expectAfter(poll, "b")
			if !slices.Equal(b.others, []string{"a"}) || *s.lease.Spec.LeaseTransitions != 1 {
				s.Errorf("b saw the leaders %v, and the Lease is %v", b.others, s.lease)
			}
		},
		"a leader outlasts a short outage": func(s *leaseServer, a, _ *candidate) {
			a.cutOff.Store(true)
			s.expectAfter(renewDeadline-retryPeriod, "a")
			a.cutOff.Store(false)
			s.expectAfter(time.Hour, "a")
		},
		"a leader that is cut off stops before another starts": func(s *leaseServer, a, _ *candidate) {
			a.cutOff.Store(true)
			s.expectAfter(retryPeriod + renewDeadline)
			s.expectAfter(leaseDuration, "b")
		},
		"a late reply does not extend the term": func(s *leaseServer, a, _ *candidate) {
			a.replyDelay.Store(int64(renewDeadline - time.Second))
			s.expectAfter(retryPeriod, "a")
			a.cutOff.Store(true)
			s.expectAfter(retryPeriod + renewDeadline)
			s.expectAfter(leaseDuration, "b")
		},
		"a restarted leader resumes without waiting": func(s *leaseServer, a, _ *candidate) {
			a.cutOff.Store(true)
			a.stop()
			s.expectAfter(0)
			s.start("a")
			s.expectAfter(0, "a")
		},
		"a deleted Lease is created again": func(s *leaseServer, _, b *candidate) {
			b.stop()
			s.locked(func() { s.lease = nil })
			s.expectAfter(time.Hour, "a")
		},
		"a leader does not release another's Lease": func(s *leaseServer, _, b *candidate) {
			b.stop()
			s.locked(func() { s.lease.ResourceVersion, s.lease.Spec.HolderIdentity = "edited", new("c") })
			s.expectAfter(retryPeriod + renewDeadline)
			if *s.lease.Spec.HolderIdentity != "c" {
				s.Errorf("the Lease is %v", s.lease)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &leaseServer{T: t}
				a, b := s.start("a"), s.start("b")
				s.expectAfter(time.Hour, "a")
				test(s, a, b)
			})
		})
	}
}
