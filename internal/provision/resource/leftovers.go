package resource

import (
	"maps"
	"sync"
)

// Leftovers records the resources that a deletion had to leave to the cloud. Steps may use it concurrently.
type Leftovers struct {
	mu    sync.Mutex
	notes map[string]string
}

// Add records a resource, with a sentence that tells the user about it.
func (l *Leftovers) Add(id, note string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.notes == nil {
		l.notes = map[string]string{}
	}
	l.notes[id] = note
}

// Notes returns the sentences by resource ID.
func (l *Leftovers) Notes() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return maps.Clone(l.notes)
}
