package engine

import "context"

// maxBusy caps the checks and changes under way in one phase. A waiting step holds no place.
const maxBusy = 64

// places are those of one phase, so that a thousand ports hold up no server.
type places struct {
	taken chan struct{}
	// door lets new steps queue one at a time, so that those that have begun end first.
	door chan struct{}
}

func (r *run) placesOf(phase Phase) *places {
	found, _ := r.places.LoadOrStore(phase, &places{taken: make(chan struct{}, maxBusy), door: make(chan struct{}, 1)})
	return found.(*places)
}

// enter takes a step's first place.
func (p *places) enter(ctx context.Context) bool {
	if !acquire(ctx, p.door) {
		return false
	}
	defer func() { <-p.door }()
	return p.take(ctx)
}

func (p *places) take(ctx context.Context) bool { return acquire(ctx, p.taken) }

func (p *places) leave() { <-p.taken }

func acquire(ctx context.Context, slots chan<- struct{}) bool {
	select {
	case slots <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}
