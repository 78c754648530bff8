package provision

import (
	"sync/atomic"

	"example.com/kcl/internal/state"
)

// tracker knows one cluster's resources by their IDs, whatever their names and descriptions have become.
type tracker struct {
	store atomic.Pointer[state.Store]
}

// Track makes the project recognize a cluster's resources by the IDs in its state, as well as by their owner
// tags. It makes no request. The store is nil for a cluster that has no state here.
func (p *Project) Track(store *state.Store) { p.tracker.store.Store(store) }
