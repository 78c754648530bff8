package cli

import (
	"errors"
	"io"
	"sync"
	"syscall"

	"example.com/kcl/internal/failure"
)

// checkedWriter remembers the first failed write to standard output, so that no command has to check each one.
type checkedWriter struct {
	io.Writer

	mu  sync.Mutex
	err error
}

func (w *checkedWriter) Write(p []byte) (int, error) {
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

// failure returns the failed write as an error. It returns nil if there was none, or if the command's own error says more.
func (w *checkedWriter) failure(err error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil || err != nil && !errors.Is(err, w.err) && !errors.As(err, new(exitStatus)) {
		return nil
	}
	return failure.New(failure.Failed, "could not write to standard output: %w", w.err).
		WithFix("The output is incomplete, but any change that the command made stands. Check the free space where the output goes.")
}
