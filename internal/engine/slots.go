package engine

import "context"

// maxBusy limits the concurrent checks and changes of one phase. A waiting step holds no slot.
const maxBusy = 64

// ticket is a step's claim to a concurrency slot. Each phase has its own slots, so that a thousand ports do not delay a server.
// Only the first new step of each kind queues for a slot, so those ports delay neither a router nor a port that has begun.
type ticket struct {
	slots chan struct{}
	// ahead is closed when the previous step of the same kind has got its first slot, and entered when this step has.
	ahead, entered chan struct{}
}

func (r *run) ticketFor(s *Step) ticket {
	places, _ := r.slots.LoadOrStore(s.Phase, make(chan struct{}, maxBusy))
	t := ticket{slots: places.(chan struct{}), entered: make(chan struct{})}
	if ahead, queued := r.lastOfKind.Swap(s.Kind(), t.entered); queued {
		t.ahead = ahead.(chan struct{})
	}
	return t
}

// enter waits for a step's first slot.
func (t ticket) enter(ctx context.Context) bool {
	defer close(t.entered)
	if t.ahead != nil {
		<-t.ahead // The previous step also gives up when the context ends.
	}
	return t.take(ctx)
}

func (t ticket) leave() { <-t.slots }

func (t ticket) take(ctx context.Context) bool {
	select {
	case t.slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
