package live

import (
	"sync"

	"example.com/kcl/internal/node"
)

// maxWaiting bounds the lines between two frames. More are dropped, and counted.
const maxWaiting = 10_000

// inbox accepts updates from any goroutine without ever making it wait for the view.
type inbox struct {
	mu      sync.Mutex
	updates []func()
	lines   []node.Entry
	dropped int
}

// post has the view run an update. None is ever dropped.
func (in *inbox) post(update func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.updates = append(in.updates, update)
}

func (in *inbox) line(entry node.Entry) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if len(in.lines) == maxWaiting {
		in.dropped++
		return
	}
	in.lines = append(in.lines, entry)
}

// deliver applies the queued updates and lines. Only the view's goroutine may call it.
func (in *inbox) deliver(j *journal) {
	in.mu.Lock()
	updates, lines, dropped := in.updates, in.lines, in.dropped
	in.updates, in.lines, in.dropped = nil, make([]node.Entry, 0, len(lines)), 0
	in.mu.Unlock()

	for _, update := range updates {
		update()
	}
	j.dropped += dropped
	for _, entry := range lines {
		j.add(entry)
	}
}
