// Package dashboard is the full-screen view of a running cluster.
//
// It changes nothing itself. For an action on a node it closes, and tells its caller which command to run.
package dashboard

import (
	"context"
	"errors"
	"time"

	tea "charm.land/bubbletea/v2"

	"example.com/kcl/internal/history"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/monitor"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tui/journal"
	"example.com/kcl/internal/tui/look"
)

const frameEvery = 200 * time.Millisecond

// Source reads a cluster. A monitor.Monitor is one.
type Source interface {
	journal.Source
	Overview(context.Context) (status.Overview, error)
	Usage(ctx context.Context, nodes []string) map[string]monitor.Usage
	Trouble(context.Context) (kubeapi.Trouble, error)
	Cloud(context.Context) (monitor.Cloud, error)
	Snapshots(context.Context) (snapshots.Listing, error)
	Certificates(context.Context) ([]observe.Certificate, error)
	History(context.Context) (history.Entries, error)
}

// Request says why the dashboard has closed. Its zero value means that the user has quit.
type Request struct {
	// Command and Node are a kcl command that the user wants to run, such as "reboot", and its argument.
	Command, Node string
	// Reopen is set when the cluster's nodes have changed, and List when the user wants the list of clusters.
	Reopen, List bool
}

// Dashboard shows one cluster. It may be shown again, and then continues with the same tab, selection and graphs.
type Dashboard struct {
	cluster readings
	poller  *poller
	journal *journal.Pane
	request Request
	// hasList is set if there are other clusters to choose from.
	hasList bool

	tab    tabID
	nodes  nodeCursor
	scroll int
	help   bool

	theme         look.Theme
	width, height int
	now           time.Time
}

// New returns a dashboard for a cluster. With hasList, it offers a key that returns to the list of clusters.
func New(cluster status.Summary, hasList bool) *Dashboard {
	d := &Dashboard{hasList: hasList, theme: look.NewTheme(true), now: time.Now()}
	d.cluster.overview.value.Summary = cluster
	return d
}

// Show runs the dashboard until it has a request, or ctx ends.
func (d *Dashboard) Show(ctx context.Context, t look.Terminal, source Source) (Request, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	d.attach(ctx, source)
	d.journal.Start()
	defer d.journal.Stop()
	err := t.Show(d)
	return d.request, errors.Join(err, ctx.Err())
}

func (d *Dashboard) attach(ctx context.Context, source Source) {
	d.request, d.journal, d.poller = Request{}, journal.New(source), &poller{ctx: ctx, feeds: d.feeds(source)}
	d.selectJournal()
}

type tick time.Time

func nextFrame() tea.Cmd {
	return tea.Tick(frameEvery, func(now time.Time) tea.Msg { return tick(now) })
}

// Init implements tea.Model.
func (d *Dashboard) Init() tea.Cmd {
	return tea.Batch(tea.RequestBackgroundColor, func() tea.Msg { return tick(time.Now()) })
}

// Update implements tea.Model.
func (d *Dashboard) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case tick:
		if d.now = time.Time(msg); d.poller.ctx.Err() != nil {
			return d, tea.Quit
		}
		d.journal.Refresh()
		return d, tea.Batch(append(d.poller.due(d.now, d.tab), nextFrame())...)
	case answer:
		d.poller.take(msg, d.now)
	case tea.WindowSizeMsg:
		d.width, d.height = msg.Width, msg.Height
	case tea.BackgroundColorMsg:
		d.theme = look.NewTheme(msg.IsDark())
	case tea.PasteMsg:
		d.typeIntoPrompt(msg)
	case tea.KeyPressMsg:
		if quits := d.press(msg); quits {
			return d, tea.Quit
		}
	}
	if d.request != (Request{}) {
		return d, tea.Quit
	}
	return d, nil
}
