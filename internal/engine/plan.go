package engine

import (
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
}

// Plan checks, once, each step whose needs are done. It changes nothing.
func Plan(ctx context.Context, g *Graph) ([]Planned, error) {
	if err := g.Validate(); err != nil {
		return nil, err
	}
	verdicts, err := checkOnce(ctx, g)
	if err != nil {
		return nil, err
	}
	outlooks := map[verdictKind]Outlook{0: IsPending, done: IsDone, wait: WillWait, change: WillChange}
	plan := make([]Planned, len(g.steps))
	for i, s := range g.steps {
		v := verdicts[s]
		plan[i] = Planned{StepInfo: s.info(), Outlook: outlooks[v.kind], Message: v.message, Destructive: v.destructive}
	}
	return plan, nil
}

func checkOnce(ctx context.Context, g *Graph) (verdicts map[*Step]Verdict, first error) {
	type answer struct {
		step    *Step
		verdict Verdict
		err     error
	}
	verdicts = map[*Step]Verdict{}
	queue, answers := newQueue(g), make(chan answer)
	for running := 0; ; running-- {
		for running < maxBusy && first == nil && len(queue.ready) > 0 {
			running++
			go func(s *Step) {
				verdict, err := checkForPlan(ctx, s)
				answers <- answer{s, verdict, err}
			}(queue.next())
		}
		if running == 0 {
			return verdicts, first
		}
		a := <-answers
		verdicts[a.step] = a.verdict
		if a.err != nil && first == nil {
			first = fmt.Errorf("%s: %w", a.step.ID, a.err)
		}
		if a.err == nil && a.verdict.IsDone() {
			queue.finish(a.step)
		}
	}
}

// checkForPlan leaves transient trouble to the run, which retries.
func checkForPlan(ctx context.Context, s *Step) (Verdict, error) {
	checkCtx, cancel := context.WithTimeout(ctx, min(s.Timeout, planTimeout))
	defer cancel()
	verdict, err := guard(checkCtx, s.Check)
	if ctx.Err() == nil && err != nil && (checkCtx.Err() != nil || failure.Is(err, failure.Transient)) {
		return Wait("an answer (%v)", err), nil
	}
	return verdict, err
}
