//go:build unix

package ptytest

import (
	"fmt"
	"html"
	"image/color"
	"strings"

	uv "github.com/charmbracelet/ultraviolet"
)

// The size of a cell and of the margin in a picture, in pixels.
const (
	cellWidth  = 8.4
	cellHeight = 17
	margin     = 12
)

func (m *Terminal) colours() (background, foreground color.Color) {
	if m.light {
		return color.RGBA{0xfb, 0xfb, 0xfd, 0xff}, color.RGBA{0x20, 0x23, 0x2b, 0xff}
	}
	return color.RGBA{0x15, 0x17, 0x1e, 0xff}, color.RGBA{0xdc, 0xdf, 0xe8, 0xff}
}

func hex(c color.Color) string {
	r, g, b, _ := c.RGBA()
	return fmt.Sprintf("#%02x%02x%02x", r>>8, g>>8, b>>8)
}

// SVG draws the screen as it is now.
func (m *Terminal) SVG() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	background, _ := m.colours()
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%d" font-size="14" xml:space="preserve" `+
		`font-family="DejaVu Sans Mono,Menlo,Consolas,monospace"><rect width="100%%" height="100%%" rx="8" fill="%s"/>`+"\n",
		float64(m.screen.Width())*cellWidth+2*margin, m.screen.Height()*cellHeight+2*margin, hex(background))
	for y := range m.screen.Height() {
		for x := 0; x < m.screen.Width(); {
			x = m.drawRun(&svg, x, y)
		}
		svg.WriteString("\n")
	}
	return svg.String() + "</svg>\n"
}

// drawRun draws the cells from x on that look alike, and returns where they end.
// A character that fonts may give another width ends its run.
func (m *Terminal) drawRun(svg *strings.Builder, x, y int) int {
	first, text, end := m.screen.CellAt(x, y), "", x
	for end < m.screen.Width() {
		cell := m.screen.CellAt(end, y)
		if !cell.Style.Equal(&first.Style) || text != "" && (len(cell.Content) > 1 || len(first.Content) > 1) && cell.Content != first.Content {
			break
		}
		text, end = text+cell.Content, end+max(cell.Width, 1)
	}
	background, ink := m.colours()
	if first.Style.Fg != nil {
		ink = first.Style.Fg
	}
	paper := first.Style.Bg
	if first.Style.Attrs&uv.AttrReverse != 0 {
		paper, ink = ink, background
	}
	left, top, width := margin+float64(x)*cellWidth, margin+y*cellHeight, float64(end-x)*cellWidth
	if paper != nil {
		fmt.Fprintf(svg, `<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s"/>`, left, top, width, cellHeight, hex(paper))
	}
	if weight := ""; strings.TrimSpace(text) != "" {
		if first.Style.Attrs&uv.AttrBold != 0 {
			weight = ` font-weight="bold"`
		}
		fmt.Fprintf(svg, `<text x="%.1f" y="%d" textLength="%.1f" fill="%s"%s>%s</text>`, left, top+13, width, hex(ink), weight, html.EscapeString(text))
	}
	return end
}
