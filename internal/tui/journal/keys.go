package journal

import (
	"strings"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/tui/look"
)

// Keys lists the pane's keys for a footer, the most useful first.
func Keys() []string {
	return []string{"←→", "node", "/", "text", "u", "unit", "e", "errors", "space", "pause", "w", "wrap", "a", "all nodes", "↑↓", "scroll"}
}

// Help lists the pane's keys and what they do, in pairs.
func Help() []string {
	return []string{
		"← →", "Show the previous or the next node's journal",
		"a", "Show all nodes' journals, merged",
		"/ u e", "Filter by a text, by a unit, or for errors",
		"space", "Pause or resume",
		"↑ ↓ pgup pgdn", "Scroll, which pauses",
		"home end", "Jump to the oldest or the newest line",
		"w", "Wrap long lines",
		"esc", "Clear the filters, and resume",
	}
}

// Prompt is the line on which a filter is typed.
func (j *Pane) Prompt() *look.Prompt { return &j.prompt }

// Type passes a key or pasted text to the open prompt.
func (j *Pane) Type(msg tea.Msg) {
	j.prompt.Update(msg)
	j.filter.text, j.filter.unit = strings.ToLower(j.filter.text), strings.ToLower(j.filter.unit)
	j.pause(j.paused)
}

// Reset clears the filters, and resumes a pane that is paused.
func (j *Pane) Reset() {
	j.filter = filter{}
	j.pause(false)
}

// Press handles a key while no prompt is open.
func (j *Pane) Press(key string) {
	switch key {
	case "tab", "right", "l":
		j.choose(j.selected + 1)
	case "shift+tab", "left", "h":
		j.choose(j.selected - 1)
	case "a":
		j.choose(AllNodes)
	case "/":
		j.prompt.Open("Text", &j.filter.text)
	case "u":
		j.prompt.Open("Unit", &j.filter.unit)
	case "e":
		j.filter.errorsOnly = !j.filter.errorsOnly
		j.pause(j.paused)
	case "space", "p":
		j.pause(!j.paused)
	case "up", "k":
		j.scroll(1)
	case "down", "j":
		j.scroll(-1)
	case "pgup":
		j.scroll(j.height)
	case "pgdown":
		j.scroll(-j.height)
	case "home", "g":
		j.scroll(mergedLines)
	case "end", "G":
		j.pause(false)
	case "w":
		j.wrap = !j.wrap
	case "esc":
		j.Reset()
	}
}
