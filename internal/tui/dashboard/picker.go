package dashboard

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tui/look"
)

// Pick lists clusters, with the one of that ID selected. It returns the ID that the user chooses, or nothing if they quit.
func Pick(ctx context.Context, t look.Terminal, clusters []status.Summary, id string) (string, error) {
	p := &picker{ctx: ctx, clusters: clusters, theme: look.NewTheme(true)}
	p.selected = max(slices.IndexFunc(clusters, func(c status.Summary) bool { return c.ID == id }), 0)
	err := t.Show(p)
	return p.chosen, errors.Join(err, ctx.Err())
}

// picker is the list of clusters. It shows only what their states say, so it logs in to no cloud.
type picker struct {
	ctx      context.Context
	clusters []status.Summary
	selected int
	chosen   string

	theme         look.Theme
	width, height int
}

func (p *picker) Init() tea.Cmd {
	return tea.Batch(tea.RequestBackgroundColor, func() tea.Msg { return tick(time.Now()) })
}

func (p *picker) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tick:
		if p.ctx.Err() != nil {
			return p, tea.Quit
		}
		return p, nextFrame()
	case tea.WindowSizeMsg:
		p.width, p.height = msg.Width, msg.Height
	case tea.BackgroundColorMsg:
		p.theme = look.NewTheme(msg.IsDark())
	case tea.KeyPressMsg:
		switch key := msg.String(); key {
		case "enter":
			p.chosen = p.clusters[p.selected].ID
			return p, tea.Quit
		case "q", "esc", "ctrl+c":
			return p, tea.Quit
		default:
			p.selected = max(min(p.selected+rowsMovedBy(key, p.height), len(p.clusters)-1), 0)
		}
	}
	return p, nil
}

func (p *picker) View() tea.View {
	t, table := p.theme, look.Table{Columns: []look.Column{
		{Title: "  NAME"}, {Title: "STATE"}, {Title: "ENGINE", Drop: 1}, {Title: "NODES", Right: true}, {Title: "CLOUD"}, {Title: "REGION", Drop: 2},
		{Title: "PROJECT", Drop: 3}, {Title: "ID", Drop: 4},
	}}
	for i, c := range p.clusters {
		name, state := plain("  "+c.Name), plain(c.State())
		if i == p.selected {
			name = look.Cell{Text: "▸ " + c.Name, Tone: look.Accent}
		}
		if c.Gone || !c.CreateFinished {
			state.Tone = look.Warn
		}
		table.Rows = append(table.Rows, []look.Cell{
			name, state, plain(c.EngineName() + " " + c.Version), plain(strconv.Itoa(c.Nodes)), plain(c.Cloud), plain(c.Region), plain(c.Project), faint(c.ID),
		})
	}
	height := min(len(p.clusters)+1, max(p.height-2-boxHeight, 2))
	rows := table.Draw(t, p.width-boxWidth, height, window(p.selected, height-1, len(p.clusters)))
	lines := append([]string{look.Fit(t.Badge.Render(" kcl ")+" Choose a cluster", p.width)}, t.Box(t.Strong.Render("Clusters"), "", rows, p.width, height+boxHeight)...)
	view := tea.NewView(strings.Join(append(lines, t.Keys(p.width, "enter", "open", "↑↓", "select", "q", "quit")), "\n"))
	view.AltScreen = true
	return view
}
