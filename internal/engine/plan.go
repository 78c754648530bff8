package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"example.com/kcl/internal/failure"
)

// Outlook is what a plan expects of a step.
type Outlook string

// The outlooks of a step.
const (
	IsDone     Outlook = "done"
	WillChange Outlook = "change"
	WillWait   Outlook = "wait"
	// IsPending means that the step cannot be checked until others are done.
	IsPending Outlook = "pending"
)

// planTimeout bounds one check of a plan.
const planTimeout = 30 * time.Second

// Planned is one step of a plan.
type Planned struct {
	StepInfo
	Outlook     Outlook `json:"outlook"`
	Message     string  `json:"message,omitempty"`
	Destructive bool    `json:"destructive,omitempty"`
	// Subject names what a destructive step affects.
	Subject string `json:"subject,omitempty"`
}

// Plan checks, once, each step whose needs are done. It changes nothing. The steps of
// a stage whose needs are done follow it.
func Plan(ctx context.Context, g *Graph) ([]Planned, error) {
	if err := g.Validate(); err != nil {
		return nil, err
	}
	answers, err := checkOnce(ctx, g)
	if err != nil {
		return nil, err
	}
	outlooks := map[verdictKind]Outlook{0: IsPending, done: IsDone, wait: WillWait, change: WillChange}
	plan := make([]Planned, 0, len(g.steps))
	for _, s := range g.steps {
		v := answers[s].verdict
		plan = append(plan, Planned{StepInfo: s.info(), Outlook: outlooks[v.kind], Message: v.message, Destructive: v.destructive, Subject: v.subject})
		plan = append(plan, answers[s].inner...)
	}
	return plan, nil
}

// Replay returns a graph that checks nothing, and gives the answers of a plan whose steps are all done.
func Replay(plan []Planned) *Graph {
	g, byID := &Graph{}, map[string]*Step{}
	for _, p := range plan {
		answer := func(context.Context) (Verdict, error) { return Done(p.Message), nil }
		byID[p.ID] = g.Add(Step{ID: p.ID, Title: p.Title, Phase: p.Phase, Node: p.Node, Check: answer, replaysStage: p.Stage})
	}
	for _, p := range plan {
		for _, need := range p.Needs {
			byID[p.ID].After(byID[need])
		}
	}
	return g
}

type answer struct {
	step    *Step
	verdict Verdict
	inner   []Planned
	err     error
}

func ask(ctx context.Context, s *Step) (a answer) {
	if a.step = s; s.Expand != nil {
		a.inner, a.verdict, a.err = planStage(ctx, s)
	} else if a.verdict, a.err = checkForPlan(ctx, s); a.err != nil {
		a.err = fmt.Errorf("%s: %w", s.ID, a.err)
	}
	return a
}

func checkOnce(ctx context.Context, g *Graph) (all map[*Step]answer, first error) {
	all = map[*Step]answer{}
	queue, answers := newQueue(g), make(chan answer)
	for running := 0; ; running-- {
		for running < maxBusy && first == nil && len(queue.ready) > 0 {
			running++
			go func(s *Step) { answers <- ask(ctx, s) }(queue.next())
		}
		if running == 0 {
			return all, first
		}
		a := <-answers
		all[a.step], first = a, cmp.Or(first, a.err)
		if a.err == nil && a.verdict.IsDone() {
			queue.finish(a.step)
		}
	}
}

// checkForPlan reports an error that the run would retry or tolerate as a wait.
func checkForPlan(ctx context.Context, s *Step) (Verdict, error) {
	checkCtx, cancel := context.WithTimeout(ctx, min(s.Timeout, planTimeout))
	defer cancel()
	verdict, err := guard(checkCtx, s.Check)
	if ctx.Err() == nil && err != nil && (checkCtx.Err() != nil || s.Tolerate != nil || failure.Is(err, failure.Transient)) {
		return Wait("an answer (%v)", err), nil
	}
	return verdict, err
}
