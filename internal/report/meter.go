package report

import (
	"fmt"
	"io"
	"sync"
	"time"

	"example.com/kcl/internal/diskimage"
)

// Meter shows transfers, one after another. On a terminal it draws a bar. Elsewhere it
// writes a line when a transfer ends, and whenever it has been quiet for long.
type Meter struct {
	w io.Writer
	// width returns the terminal's width. It is nil without a terminal.
	width func() int
	now   func() time.Time

	mu           sync.Mutex
	stage        string
	done         int64
	began, shown time.Time
	// open says that the cursor is at the end of a bar.
	open, finished, closed bool
}

// NewMeter draws a bar if width is not nil.
func NewMeter(w io.Writer, width func() int) *Meter { return &Meter{w: w, width: width, now: time.Now} }

// Update is a diskimage.Progress.
func (m *Meter) Update(stage string, done, total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now, interval := m.now(), quietLimit
	if m.width != nil {
		interval = 100 * time.Millisecond
	}
	fresh := stage != m.stage || done < m.done
	if fresh {
		m.endBar()
		m.stage, m.began, m.shown, m.finished = stage, now, now, false
	}
	m.done = done
	due := done == total || now.Sub(m.shown) >= interval || fresh && m.width != nil
	if m.closed || m.finished || !due {
		return
	}
	m.shown, m.finished = now, done == total
	figures := transferFigures(done, total, now.Sub(m.began))
	if m.width == nil {
		Line(m.w, "%-8s %s", stage, figures)
		return
	}
	m.draw(figures, total)
	if m.open = true; m.finished {
		m.endBar()
	}
}

// draw stays off the last column, where a terminal would wrap.
func (m *Meter) draw(figures string, total int64) {
	const roomForText = 54
	width := max(m.width()-1, 1)
	line := fmt.Sprintf("%-8s %s", m.stage, figures)
	if cells := min(width-roomForText, 40); cells >= 10 && total > 0 {
		line = fmt.Sprintf("%-8s [%s] %s", m.stage, Bar(cells, total, Segment{Cell: "-"}, Segment{Amount: m.done, Cell: "#"}), figures)
	}
	fmt.Fprintf(m.w, "\r%-*.*s", width, width, line)
}

func transferFigures(done, total int64, took time.Duration) string {
	text := diskimage.FormatSize(done)
	if total > 0 {
		text = fmt.Sprintf("%3d%% %s of %s", done*100/total, text, diskimage.FormatSize(total))
	}
	if took >= time.Second {
		text += ", " + diskimage.FormatSize(int64(float64(done)/took.Seconds())) + "/s"
	}
	return text
}

func (m *Meter) endBar() {
	if m.open {
		fmt.Fprintln(m.w)
	}
	m.open = false
}

// Close ends the line, and shows no more.
func (m *Meter) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endBar()
	m.closed = true
}
