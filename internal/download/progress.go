package download

import (
	"errors"
	"io"
)

// Progress receives the number of bytes of a stage that are done. The total is -1 while it is not known. A Progress may be nil, and
// may be called from any goroutine.
type Progress func(stage string, done, total int64)

// Watch returns a reader that reports what is read from r.
func (p Progress) Watch(stage string, r io.Reader, total int64) io.Reader {
	if p == nil {
		return r
	}
	p(stage, 0, total)
	return &watched{Reader: r, report: p, stage: stage, total: total}
}

type watched struct {
	io.Reader
	report      Progress
	stage       string
	done, total int64
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if w.done += int64(n); w.total < 0 && errors.Is(err, io.EOF) {
		w.total = w.done
	}
	w.report(w.stage, w.done, w.total)
	return n, err
}
