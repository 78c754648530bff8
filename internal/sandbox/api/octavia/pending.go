package octavia

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

// A row's provisioning_status.
const (
	active        = "ACTIVE"
	pendingCreate = "PENDING_CREATE"
	pendingUpdate = "PENDING_UPDATE"
	pendingDelete = "PENDING_DELETE"
	failed        = "ERROR"
)

// checkMutable refuses a change to a part of a load balancer while another change is pending.
func (lb *balancer) checkMutable() error {
	if lb.Status != active {
		return rest.Conflict("Load Balancer %s is immutable and cannot be updated.", lb.ID)
	}
	return nil
}

// checkMutable has other words for a change to the load balancer itself.
func checkMutable(r row) error {
	if b := r.base(); b.kind == kindBalancer && b.Status != active {
		return rest.Conflict("Invalid state %s of loadbalancer resource %s", b.Status, b.ID)
	}
	return r.base().lb.checkMutable()
}

// taskService completes pending changes in the background and passes them to Neutron.
type taskService struct {
	state   *state
	closed  chan struct{}
	running sync.WaitGroup
}

// begin holds a load balancer pending for a while, and then completes what is pending in it.
func (s *taskService) begin(lb *balancer) {
	if lb.Status == active {
		lb.Status = pendingUpdate
	}
	if s.isClosed() {
		return
	}
	dead := s.state.config.DeadAmphora && lb.Status == pendingCreate && slices.Contains(Amphora.names(), lb.Provider)
	s.running.Go(func() {
		select {
		case <-s.closed:
			return
		case <-time.After(s.state.config.PendingTime):
		}
		if dead {
			s.fail(lb, errors.New("no amphora can boot"))
			return
		}
		if err := s.enforce(lb); err != nil {
			s.fail(lb, err)
			return
		}
		if released := s.complete(lb); !released {
			return
		}
		if err := s.state.config.Network.Connect(context.Background()); err != nil {
			s.state.config.Log.Error("load balancer not disconnected", "id", lb.ID, "error", err)
		}
	})
}

// fail leaves a load balancer good only for deleting.
func (s *taskService) fail(lb *balancer, cause error) {
	s.state.config.Log.Error("load balancer not connected", "id", lb.ID, "error", cause)
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	for _, part := range partsOf[row](s.state, lb) {
		if b := part.base(); b.Status != active {
			b.Status = failed
		}
	}
}

// complete reports whether it has given a port back to Neutron.
func (s *taskService) complete(lb *balancer) (released bool) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	for _, part := range partsOf[row](s.state, lb) {
		b := part.base()
		if lb.Status == pendingDelete || b.Status == pendingDelete {
			s.remove(part)
		} else if b.Status != active {
			b.Status, b.UpdatedAt = active, new(timestamp())
		}
	}
	if released = lb.Status == pendingDelete && lb.madePort; released {
		s.state.config.Network.ReleaseVIP(lb.PortID)
	}
	return released
}

// remove deletes a row with its parts. A pool leaves its listeners without one.
func (s *taskService) remove(r row) {
	s.state.rows.Delete(r.base().ID)
	switch r := r.(type) {
	case *pool:
		s.state.rows.DeleteWhere(func(other row) bool { return other.base().pool == r })
		for _, l := range s.state.listenersOf(r) {
			l.DefaultPoolID = nil
		}
	case *listener:
		for _, p := range s.state.policiesOf(r.ID) {
			s.remove(p)
		}
	case *policy:
		s.state.rows.DeleteWhere(func(other row) bool { return other.base().policy == r })
	}
}

func (s *taskService) isClosed() bool {
	select {
	case <-s.closed:
		return true
	default:
		return false
	}
}

// Close abandons the pending changes, and waits for those that are being completed.
func (s *Service) Close() { s.tasks.close() }

func (s *taskService) close() {
	s.state.mu.Lock()
	if !s.isClosed() {
		close(s.closed)
	}
	s.state.mu.Unlock()
	s.running.Wait()
}
