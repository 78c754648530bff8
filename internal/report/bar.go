package report

import (
	"slices"
	"strings"
)

// Segment is a part of a progress bar.
type Segment struct {
	Amount int64
	// RoundUp makes even the smallest amount visible. Without it, the bar is full only when the total is reached.
	RoundUp bool
	// Cell is the character to repeat. Style, if set, colours the segment.
	Cell  string
	Style func(...string) string
}

// Bar draws the segments as shares of a total, and fills the rest of width cells with the track.
// If they do not all fit, the earlier segments shrink.
func Bar(width int, total int64, track Segment, segments ...Segment) string {
	bar, free := "", width
	for _, s := range slices.Backward(segments) {
		var cells int
		if scaled := s.Amount * int64(width); total > 0 {
			if cells = int(scaled / total); s.RoundUp && scaled%total > 0 {
				cells++
			}
		}
		cells = min(max(cells, 0), free)
		bar, free = s.draw(cells)+bar, free-cells
	}
	return bar + track.draw(free)
}

func (s Segment) draw(cells int) string {
	if s.Style == nil {
		return strings.Repeat(s.Cell, cells)
	}
	return s.Style(strings.Repeat(s.Cell, cells))
}
