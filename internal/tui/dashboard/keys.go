package dashboard

import (
	"slices"
	"strconv"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/tui/journal"
	"example.com/kcl/internal/tui/look"
)

// farEnough is a number of rows that reaches either end of any list.
const farEnough = 1 << 20

// press handles a key, and reports whether the user has quit.
func (d *Dashboard) press(key tea.KeyPressMsg) (quits bool) {
	name, tabs := key.String(), d.tabs()
	number, _ := strconv.Atoi(name)
	switch {
	case name == "ctrl+c":
		return true
	case d.openPrompt() != nil:
		d.typeIntoPrompt(key)
	case d.help || name == "?":
		d.help = !d.help
	case name == "q":
		return true
	case name == "c":
		d.request.List = d.hasList
	case number >= 1 && number <= len(tabs):
		d.open(tabs[number-1])
	case name == "tab", name == "right" && d.tab != logsTab:
		d.open(tabs[(slices.Index(tabs, d.tab)+1)%len(tabs)])
	case name == "shift+tab", name == "left" && d.tab != logsTab:
		d.open(tabs[(slices.Index(tabs, d.tab)+len(tabs)-1)%len(tabs)])
	case d.tab == logsTab:
		d.journal.Press(name)
	case d.tab.selectsNodes():
		d.pressOnNodes(name)
	default:
		d.scroll = max(min(d.scroll+rowsMovedBy(name, d.height), d.lastScroll()), 0)
	}
	return false
}

// rowsMovedBy is 0 for a key that does not move through a list.
func rowsMovedBy(key string, screenHeight int) int {
	page := max(screenHeight/3, 1)
	return map[string]int{"up": -1, "k": -1, "down": 1, "j": 1, "pgup": -page, "pgdown": page, "home": -farEnough, "g": -farEnough, "end": farEnough, "G": farEnough}[key]
}

func (d *Dashboard) pressOnNodes(key string) {
	listed := d.listedNodes()
	switch key {
	case "/":
		d.nodes.prompt.Open("Find nodes", &d.nodes.filter)
	case "esc":
		d.nodes.filter = ""
	}
	if len(listed) == 0 {
		return
	}
	selected := listed[max(min(d.nodes.index(listed)+rowsMovedBy(key, d.height), len(listed)-1), 0)]
	d.nodes.name = selected.Name
	d.selectJournal()
	if command := map[string]string{"s": "ssh", "d": "drain", "u": "uncordon", "r": "reboot", "R": "replace"}[key]; command != "" {
		d.request = Request{Command: command, Node: selected.Name}
	} else if key == "enter" || key == "l" {
		d.open(logsTab)
		d.journal.Select(selected.Name)
	}
}

// open shows a tab. The filters of the Logs tab do not follow the journal to the others, which have no keys to clear them.
func (d *Dashboard) open(tab tabID) {
	d.tab, d.scroll = tab, 0
	d.journal.Reset()
	d.selectJournal()
}

// selectJournal makes the journal that fills a tab's spare rows show the selected node on the Nodes tab, and all nodes elsewhere.
func (d *Dashboard) selectJournal() {
	switch listed := d.listedNodes(); {
	case d.tab == logsTab:
	case d.tab == nodesTab && len(listed) > 0:
		d.journal.Select(listed[d.nodes.index(listed)].Name)
	default:
		d.journal.Select("")
	}
}

func (d *Dashboard) openPrompt() *look.Prompt {
	for _, prompt := range []*look.Prompt{&d.nodes.prompt, d.journal.Prompt()} {
		if prompt.IsOpen() {
			return prompt
		}
	}
	return nil
}

func (d *Dashboard) typeIntoPrompt(msg tea.Msg) {
	d.nodes.prompt.Update(msg)
	d.journal.Type(msg)
	d.selectJournal()
}

func (d *Dashboard) footer() string {
	keys := []string{"?", "help", "q", "quit"}
	switch listed := d.listedNodes(); {
	case d.openPrompt() != nil:
		return d.openPrompt().Line(d.theme, d.width)
	case d.help:
		return d.theme.Keys(d.width, "any key", "back")
	case d.tab == logsTab:
		keys = append(keys, journal.Keys()...)
	case !d.tab.selectsNodes():
		keys = append(keys, "tab", "next tab", "↑↓", "scroll")
	case len(listed) > 0 && listed[d.nodes.index(listed)].Cordoned:
		keys = append(keys, "l", "logs", "s", "shell", "u", "uncordon", "r", "reboot", "R", "replace", "/", "find", "↑↓", "select", "tab", "next tab")
	default:
		keys = append(keys, "l", "logs", "s", "shell", "d", "drain", "r", "reboot", "R", "replace", "/", "find", "↑↓", "select", "tab", "next tab")
	}
	if d.hasList {
		keys = append(keys, "c", "clusters")
	}
	return d.theme.Keys(d.width, keys...)
}

func (d *Dashboard) helpRows() []string {
	t := d.theme
	general := []string{"tab 1-8", "Change the tab", "↑ ↓ pgup pgdn", "Select a node, or scroll", "q", "Quit"}
	if d.hasList {
		general = append(general, "c", "Return to the list of clusters")
	}
	return slices.Concat(
		t.Help(general...),
		[]string{t.Strong.Render("On a node. Each change shows its plan, and asks first.")},
		t.Help("l enter", "Show its logs", "s", "Open a shell", "d u", "Drain it, or uncordon it", "r R", "Reboot it, or replace it",
			"/ esc", "Find nodes by name, pool, address or status, or show all"),
		[]string{t.Strong.Render("On the Logs tab")},
		t.Help(journal.Help()...),
	)
}
