package diskimage

import (
	"errors"
	"fmt"
	"io"
)

// Progress hears how many bytes of a stage are done. The total is -1 while it is
// not known. It may be nil, and may be called from any goroutine.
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

// FormatSize writes a number of bytes for people.
func FormatSize(bytes int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if one := int64(1) << (30 - 10*i); bytes >= one {
			return fmt.Sprintf("%.1f %s", float64(bytes)/float64(one), unit)
		}
	}
	return fmt.Sprintf("%d B", bytes)
}
