package live

import "sync"

// inbox accepts updates from any goroutine without ever making it wait for the view.
type inbox struct {
	mu      sync.Mutex
	updates []func()
}

// post has the view run an update. None is ever dropped.
func (in *inbox) post(update func()) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.updates = append(in.updates, update)
}

// deliver applies the queued updates. Only the view's goroutine may call it.
func (in *inbox) deliver() {
	in.mu.Lock()
	updates := in.updates
	in.updates = nil
	in.mu.Unlock()
	for _, update := range updates {
		update()
	}
}
