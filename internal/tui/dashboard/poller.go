package dashboard

import (
	"context"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"
)

// maxPause bounds the effect of a feed's idleFactor.
const maxPause = time.Minute

// feed is one kind of reading. Each has its own pace, so that one that hangs delays no other.
type feed struct {
	// tabs are those that need the feed. With none, it is always read.
	tabs  []tabID
	every time.Duration
	// idleFactor lengthens the pause to that multiple of the time that a reading took, which bounds the load on a large cluster.
	idleFactor time.Duration
	// begin runs in the view's goroutine. It returns the reading to make in another, which in turn returns the update for the view.
	begin func() func(context.Context) (update func())

	busy bool
	next time.Time
}

// answer is the message with which a reading ends.
type answer struct {
	feed   *feed
	took   time.Duration
	update func()
}

type poller struct {
	ctx   context.Context
	feeds []*feed
}

// due starts the readings that the tab needs, and whose pause is over.
func (p *poller) due(now time.Time, tab tabID) (commands []tea.Cmd) {
	for _, f := range p.feeds {
		if f.busy || now.Before(f.next) || f.tabs != nil && !slices.Contains(f.tabs, tab) {
			continue
		}
		f.busy = true
		read := f.begin()
		commands = append(commands, func() tea.Msg {
			began := time.Now()
			update := read(p.ctx)
			return answer{feed: f, took: time.Since(began), update: update}
		})
	}
	return commands
}

func (p *poller) take(a answer, now time.Time) {
	a.feed.busy, a.feed.next = false, now.Add(max(a.feed.every, min(a.took*a.feed.idleFactor, maxPause)))
	a.update()
}
