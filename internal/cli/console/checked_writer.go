package console

import (
	"errors"
	"io"
	"sync"
	"syscall"
)

// CheckedWriter remembers the first write that failed, so that commands need not check each one.
type CheckedWriter struct {
	Writer io.Writer

	mu  sync.Mutex
	err error
}

func (w *CheckedWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	// A reader that closed its pipe, such as head, has all that it wants.
	if err != nil && !errors.Is(err, syscall.EPIPE) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if w.err == nil {
			w.err = err
		}
	}
	return n, err
}

// Err returns the error of the first write that failed.
func (w *CheckedWriter) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}
