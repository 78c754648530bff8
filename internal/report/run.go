package report

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/operation"
)

// State is how far a step or a group of steps has come.
type State int

// The states. A group has the highest state of its steps.
const (
	Done State = iota
	Pending
	Running
	Failed
)

// Step is a step as its events have shown it.
type Step struct {
	engine.StepInfo
	State State
	// Detail is what the step waits for, last did, or found.
	Detail         string
	Started, Ended time.Time
	// Lag is copied from the step's final event.
	Lag float64
}

// Elapsed is how long the step has run, or ran.
func (s *Step) Elapsed(now time.Time) time.Duration { return elapsed(s.Started, s.Ended, now) }

func elapsed(started, ended, now time.Time) time.Duration {
	if started.IsZero() {
		return 0
	}
	return max(cmp.Or(ended, now).Sub(started), 0)
}

// Group is the steps of a phase or of a node.
type Group struct {
	// Name is the title of the phase, or the name of the node.
	Name  string
	Steps []*Step
}

// Tally sums up a group.
type Tally struct {
	State       State
	Done, Total int
	Elapsed     time.Duration
	// Latest is the step that says most about the group now.
	Latest *Step
}

// Tally counts a group as running from its first step's start to its last one's end.
func (g Group) Tally(now time.Time) Tally {
	t := Tally{Total: len(g.Steps)}
	var started, ended time.Time
	for _, s := range g.Steps {
		t.State = max(t.State, s.State)
		if s.State == Done {
			t.Done++
		}
		if s.Started.IsZero() {
			continue
		}
		if started.IsZero() || s.Started.Before(started) {
			started = s.Started
		}
		if end := cmp.Or(s.Ended, now); end.After(ended) {
			ended = end
		}
		if t.Latest == nil || s.State > t.Latest.State || s.State == t.Latest.State && s.Ended.After(t.Latest.Ended) {
			t.Latest = s
		}
	}
	t.Elapsed = elapsed(started, ended, now)
	return t
}

// Run accumulates a run's events into the state that the views show.
type Run struct {
	All    Group
	Phases []Group
	Nodes  map[string]Group

	byID map[string]*Step
}

// Apply takes the next event.
func (r *Run) Apply(e engine.Event) {
	if e.Kind == engine.RunStarted {
		*r = Run{Nodes: map[string]Group{}, byID: map[string]*Step{}}
	}
	r.add(e.Steps)
	s := r.byID[e.Step]
	if s == nil {
		return
	}
	switch e.Kind {
	case engine.StepStarted:
		s.State, s.Started = Running, e.Time
	case engine.StepWaiting, engine.StepProgress:
		s.Detail = describeWait(e)
	case engine.StepChanged:
		s.Detail = e.Message
	case engine.StepRetrying:
		s.Detail = fmt.Sprintf("try %d failed: %s", e.Attempt, e.Error)
	case engine.StepDone:
		s.State, s.Ended, s.Detail, s.Lag = Done, e.Time, e.Message, e.Lag
	case engine.StepFailed:
		s.State, s.Ended, s.Detail = Failed, e.Time, e.Error
	case engine.StepBlocked:
		s.State, s.Ended, s.Detail = Pending, e.Time, ""
	}
}

func describeWait(e engine.Event) string { return cmp.Or(e.Progress, "waiting for "+e.Message) }

func (r *Run) add(steps []engine.StepInfo) {
	for _, info := range steps {
		s := &Step{StepInfo: info, State: Pending}
		r.byID[s.ID], r.All.Steps = s, append(r.All.Steps, s)
		title := operation.PhaseTitle(s.Phase)
		i := slices.IndexFunc(r.Phases, func(g Group) bool { return g.Name == title })
		if i < 0 {
			i, r.Phases = len(r.Phases), append(r.Phases, Group{Name: title})
		}
		r.Phases[i].Steps = append(r.Phases[i].Steps, s)
		if s.Node != "" {
			r.Nodes[s.Node] = Group{Name: s.Node, Steps: append(r.Nodes[s.Node].Steps, s)}
		}
	}
}

// Duration writes a time in at most six characters.
func Duration(d time.Duration) string {
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Truncate(100*time.Millisecond).Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", int(d.Seconds()))
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", int(d.Minutes()), int(d.Seconds())%60)
	}
	return fmt.Sprintf("%dh%02dm", int(d.Hours()), int(d.Minutes())%60)
}

// Summary writes a line for each phase of a run that has ended.
func Summary(w io.Writer, run *Run) {
	var rows [][]string
	for _, phase := range run.Phases {
		t := phase.Tally(time.Now())
		mark := map[State]string{Done: "✓", Failed: "✗"}[t.State]
		row := []string{cmp.Or(mark, "·") + " " + phase.Name, fmt.Sprintf("%d/%d", t.Done, t.Total)}
		if t.Latest != nil {
			row = append(row, Duration(t.Elapsed))
		}
		rows = append(rows, row)
	}
	table(w, "  ", rows)
}
