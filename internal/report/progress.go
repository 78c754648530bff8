package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/operation"
)

// quietLimit is the longest that a run goes without a line.
const quietLimit = 15 * time.Second

// Progress writes a run's events as lines, for a log or a plain terminal.
type Progress struct {
	w io.Writer

	mu    sync.Mutex
	start time.Time
	run   Run
	// left counts each phase's steps that are not done.
	left    map[engine.Phase]int
	running map[string]bool
	quiet   *time.Timer
}

// NewProgress returns a Progress that writes to w.
func NewProgress(w io.Writer) *Progress {
	return &Progress{w: w, left: map[engine.Phase]int{}, running: map[string]bool{}}
}

// Event takes the next event of the run.
func (p *Progress) Event(e engine.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.run.Apply(e)
	for _, step := range e.Steps {
		p.left[step.Phase]++
	}
	switch e.Kind {
	case engine.RunStarted:
		p.start, p.quiet = e.Time, time.AfterFunc(quietLimit, p.remind)
	case engine.StepsAdded:
		delete(p.running, e.Step)
	case engine.StepStarted:
		p.running[e.Step] = true
	case engine.StepWaiting:
		p.step(e, describeWait(e))
	case engine.StepChanged:
		p.step(e, e.Message)
	case engine.StepRetrying:
		p.step(e, fmt.Sprintf("try %d failed: %s", e.Attempt, e.Error))
	case engine.StepFailed:
		delete(p.running, e.Step)
		p.step(e, "FAILED: "+e.Error)
	case engine.StepDone:
		p.done(e)
	case engine.StepBlocked:
		delete(p.running, e.Step)
	case engine.RunFinished:
		p.quiet.Stop()
	}
}

func (p *Progress) done(e engine.Event) {
	delete(p.running, e.Step)
	// These steps change nothing, and their result is what matters, so it is shown.
	if strings.HasPrefix(ownID(e.Step), "verify/") || e.Step == "hosts" {
		p.step(e, cmp.Or(e.Message, "ok"))
	}
	if p.left[e.Phase]--; p.left[e.Phase] == 0 {
		p.line(e.Time, operation.PhaseTitle(e.Phase), "== done")
	}
}

func (p *Progress) step(e engine.Event, text string) {
	subject := e.Node
	if kind, name, _ := strings.Cut(ownID(e.Step), "/"); kind == "verify" || kind == "addon" || e.Phase == "add-ons" {
		subject = name
	}
	if subject != "" {
		text = subject + ": " + text
	}
	p.line(e.Time, operation.PhaseTitle(e.Phase), text)
}

func (p *Progress) line(at time.Time, phase, text string) {
	Line(p.w, "%6.1fs  %-10s %s", at.Sub(p.start).Seconds(), phase, text)
	p.quiet.Reset(quietLimit)
}

// remind says what the running steps are doing. A wait's progress gets no other line of its own.
func (p *Progress) remind() {
	const shown = 3
	p.mu.Lock()
	defer p.mu.Unlock()
	var busy []string
	for _, s := range p.run.All.Steps {
		if p.running[s.ID] {
			name := strings.TrimSpace(s.Node + " " + cmp.Or(s.Title, ownID(s.ID)))
			busy = append(busy, strings.TrimSuffix(name+", "+s.Detail, ", "))
		}
	}
	if len(busy) > shown {
		busy = append(busy[:shown], fmt.Sprintf("and %d more", len(busy)-shown))
	}
	if len(busy) > 0 {
		p.line(time.Now(), "", "still running: "+strings.Join(busy, "; "))
	}
}

// ownID removes the IDs of the enclosing stages from a step's ID.
func ownID(id string) string { return id[strings.LastIndex(id, ":")+1:] }
