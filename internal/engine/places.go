package engine

import "context"

// maxBusy caps the checks and changes under way in one phase. A waiting step holds no place.
const maxBusy = 64

// ticket is a step's claim to a place. Each phase has its own places, so that a thousand ports hold up no
// server. Only the first new step of a kind queues for one, so they hold up no router, nor a port that has begun.
type ticket struct {
	places chan struct{}
	// ahead is closed when the step before it of its kind has entered, and entered when it has.
	ahead, entered chan struct{}
}

func (r *run) ticketFor(s *Step) ticket {
	places, _ := r.places.LoadOrStore(s.Phase, make(chan struct{}, maxBusy))
	t := ticket{places: places.(chan struct{}), entered: make(chan struct{})}
	if ahead, queued := r.lastOfKind.Swap(s.Kind(), t.entered); queued {
		t.ahead = ahead.(chan struct{})
	}
	return t
}

// enter takes a step's first place.
func (t ticket) enter(ctx context.Context) bool {
	defer close(t.entered)
	if t.ahead != nil {
		<-t.ahead // That ends with the context too.
	}
	return t.take(ctx)
}

func (t ticket) leave() { <-t.places }

func (t ticket) take(ctx context.Context) bool {
	select {
	case t.places <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
