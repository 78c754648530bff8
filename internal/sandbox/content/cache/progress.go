package cache

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"
)

const heartbeat = 10 * time.Second

// progress prints a line when a part starts or ends, and a heartbeat between.
type progress struct {
	quit   chan struct{}
	ticker sync.WaitGroup

	mu      sync.Mutex
	out     io.Writer
	running map[*Part]time.Time
}

func startProgress(out io.Writer) *progress {
	if out == nil {
		out = io.Discard
	}
	r := &progress{out: out, quit: make(chan struct{}), running: map[*Part]time.Time{}}
	r.ticker.Go(func() {
		for {
			select {
			case <-r.quit:
				return
			case <-time.After(heartbeat):
				r.beat()
			}
		}
	})
	return r
}

func (r *progress) stop() {
	close(r.quit)
	r.ticker.Wait()
}

func (r *progress) printf(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintf(r.out, format+"\n", args...)
}

func (r *progress) begin(p *Part) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.running[p] = time.Now()
	fmt.Fprintf(r.out, "Building %s\n", p.Title)
}

func (r *progress) finish(p *Part) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fmt.Fprintf(r.out, "Built %s\n", r.describe(p))
	delete(r.running, p)
}

func (r *progress) forget(p *Part) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, p)
}

func (r *progress) beat() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var parts []string
	for p := range r.running {
		parts = append(parts, r.describe(p))
	}
	if len(parts) > 0 {
		slices.Sort(parts)
		fmt.Fprintf(r.out, "Still building %s\n", strings.Join(parts, "; "))
	}
}

func (r *progress) describe(p *Part) string {
	return fmt.Sprintf("%s (%s)", p.Title, time.Since(r.running[p]).Round(time.Second))
}
