package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// notifySignals forwards the first two interrupts, and lets a third end the process. A closed terminal counts as the first.
func notifySignals() <-chan os.Signal {
	received, hungUp, signals := make(chan os.Signal, 2), make(chan os.Signal, 1), make(chan os.Signal, 2)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(hungUp, syscall.SIGHUP)
	}
	go func() {
		select {
		case s := <-received:
			signals <- s
		case s := <-hungUp:
			signals <- s
		}
		signals <- <-received
		signal.Stop(received)
	}()
	return signals
}

// ignoreBrokenPipes makes a write to a closed pipe return an error instead of ending the process, until stop is called.
func ignoreBrokenPipes() (stop func()) {
	broken := make(chan os.Signal, 1)
	signal.Notify(broken, syscall.SIGPIPE)
	return func() { signal.Stop(broken) }
}

// interrupts turns signals into contexts. The first signal cancels read-only work,
// and tells a running operation to start no new step. The second also cancels the steps that are running.
type interrupts struct {
	first, second context.Context
	// untimed is the second context without the limit of --timeout, for cleaning up.
	untimed context.Context
	cancels []context.CancelFunc
	// typed carries Ctrl-C from a full-screen view, where the terminal sends no signal for it.
	typed chan struct{}
}

func watchSignals(signals <-chan os.Signal) *interrupts {
	second, cancelSecond := context.WithCancel(context.Background())
	first, cancelFirst := context.WithCancel(second)
	typed := make(chan struct{}, 2)
	go func() {
		for _, cancel := range []context.CancelFunc{cancelFirst, cancelSecond} {
			select {
			case <-signals:
				cancel()
			case <-typed:
				cancel()
			case <-second.Done():
				return
			}
		}
	}()
	return &interrupts{first: first, second: second, untimed: second, typed: typed, cancels: []context.CancelFunc{cancelFirst, cancelSecond}}
}

func (i *interrupts) raise() {
	select {
	case i.typed <- struct{}{}:
	default:
	}
}

// limit puts a time limit on the second context, and returns the first with the same limit. 0 means no limit.
func (i *interrupts) limit(timeout time.Duration) context.Context {
	if timeout == 0 {
		return i.first
	}
	deadline := time.Now().Add(timeout)
	first, cancelFirst := context.WithDeadline(i.first, deadline)
	second, cancelSecond := context.WithDeadline(i.second, deadline)
	i.second, i.cancels = second, append(i.cancels, cancelFirst, cancelSecond)
	return first
}

func (i *interrupts) close() {
	for _, cancel := range i.cancels {
		cancel()
	}
}
