package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/look"
)

const (
	minWidth, minHeight = 60, 16
	// From this width on, there is room for two panels side by side.
	wideFrom = 130
	// chrome is the lines of the header, the tabs and the keys.
	chrome = 3
	// A box has borders of these sizes around its content.
	boxWidth, boxHeight = 4, 2
	// minJournal is the least height at which a journal is worth showing.
	minJournal = 5
)

// panel is a box. It asks for a number of rows at a width, up to a limit, and draws as many as it gets.
type panel struct {
	title, note string
	wants       func(width, limit int) int
	draw        func(width, height int) []string
	// width, if set, is that of the first of two panels in a band.
	width int
	// rows is the length of the list that the panel scrolls, if it has one.
	rows int
}

// band is a row of one or two panels, which share its width equally unless the first has its own.
type band []panel

// sideBySide puts two panels in one band on a wide screen, and otherwise one above the other.
func (f frame) sideBySide(first, second panel) []band {
	if f.wide {
		return []band{{first, second}}
	}
	return []band{{first}, {second}}
}

func (b band) widthOf(i, width int) int {
	if len(b) == 1 {
		return width
	}
	first := cmp.Or(b[0].width, width/2)
	return []int{first, width - first}[i]
}

// heights gives rows, one at a time, to the bands that want more. It returns the rows that are left for the journal.
func heights(bands []band, width, total int) (given []int, left int) {
	var wanted []int
	for _, b := range bands[:min(len(bands), max(total, 0)/(boxHeight+1))] {
		most := 1
		for i, p := range b {
			most = max(most, p.wants(b.widthOf(i, width)-boxWidth, total))
		}
		wanted = append(wanted, most+boxHeight)
	}
	given, left = make([]int, len(wanted)), total
	for left > 0 && !slices.Equal(given, wanted) {
		for i := range given {
			if left > 0 && given[i] < wanted[i] {
				given[i], left = given[i]+1, left-1
			}
		}
	}
	if left < minJournal && len(given) > 0 {
		given[len(given)-1], left = given[len(given)-1]+left, 0
	}
	return given, left
}

// window returns the first of count rows that surround the focus.
func window(focus, count, total int) int { return max(min(focus-count/2, total-count), 0) }

// lastScroll is the offset at which every list of the tab shows its end.
func (d *Dashboard) lastScroll() (last int) {
	bands := d.frame().bands(d.tab)
	given, _ := heights(bands, d.width, d.height-chrome)
	for i, height := range given {
		for _, p := range bands[i] {
			last = max(last, p.rows-(height-boxHeight-1))
		}
	}
	return last
}

// View implements tea.Model.
func (d *Dashboard) View() tea.View {
	lines := []string{d.header(), d.tabBar()}
	if d.width < minWidth || d.height < minHeight {
		lines[1] = look.Fit(" Enlarge the window to see more.", d.width)
	} else {
		lines = append(append(lines, d.body()...), d.footer())
	}
	view := tea.NewView(strings.Join(lines, "\n"))
	view.AltScreen = true
	return view
}

func (d *Dashboard) body() (lines []string) {
	t := d.theme
	if d.help {
		return t.Box(t.Strong.Render("Keys"), "", d.helpRows(), d.width, d.height-chrome)
	}
	bands := d.frame().bands(d.tab)
	given, left := heights(bands, d.width, d.height-chrome)
	for i, height := range given {
		joined := make([]string, height)
		for j, p := range bands[i] {
			width := bands[i].widthOf(j, d.width)
			for y, line := range t.Box(t.Strong.Render(report.Clean(p.title)), p.note, p.draw(width-boxWidth, height-boxHeight), width, height) {
				joined[y] += line
			}
		}
		lines = append(lines, joined...)
	}
	if left > 0 {
		lines = append(lines, d.journal.Draw(t, d.now.Location(), d.width, left)...)
	}
	return lines
}

func (d *Dashboard) header() string {
	t, o := d.theme, d.cluster.overview
	state := healthVerdict(o)
	right := t.Style(state.Tone).Render(state.Text)
	if !o.at.IsZero() {
		right += t.Faint.Render(fmt.Sprintf(" %ds ago", d.now.Sub(o.at)/time.Second))
	}
	where := report.Clean(fmt.Sprintf("%s · %s · %s", o.value.Cloud, o.value.Project, o.value.Region))
	return look.Spread(t.Badge.Render(" kcl ")+" "+t.Strong.Render(report.Clean(o.value.Name))+" "+t.Faint.Render(where), right+" ", d.width)
}

// tabBar marks the open tab with brackets too, for terminals that have no colors.
func (d *Dashboard) tabBar() string {
	bar := ""
	for i, tab := range d.tabs() {
		title := tab.title()
		if d.width < 100 && tab == certificatesTab {
			title = "Certs"
		}
		if tab == d.tab {
			bar += d.theme.Accent.Bold(true).Render(fmt.Sprintf("[%d %s]", i+1, title))
		} else {
			bar += d.theme.Faint.Render(fmt.Sprintf(" %d", i+1)) + " " + title + " "
		}
	}
	return look.Fit(" "+bar, d.width)
}
