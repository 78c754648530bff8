package lifecycle

import (
	"context"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision"
)

const phaseSettle engine.Phase = "settle"

// Mends reports whether a phase puts right what it finds, so that only its steps can tell what it will do.
func Mends(phase engine.Phase) bool { return phase == provision.PhaseNetwork || phase == phaseSettle }

// sequence builds a graph in which each step waits for the one before.
type sequence struct {
	steps *engine.Graph
	// phase is that of the steps that are added next.
	phase engine.Phase
	last  *engine.Step
}

func newSequence() *sequence { return &sequence{steps: &engine.Graph{}} }

func (s *sequence) then(step engine.Step) *engine.Step {
	step.Phase = s.phase
	added := s.steps.Add(step)
	if s.last != nil {
		added.After(s.last)
	}
	s.last = added
	return added
}

func (s *sequence) step(id, title string, check engine.Check) *engine.Step {
	return s.then(engine.Step{ID: id, Title: title, Check: check})
}

// stage adds a graph that is built when its turn comes, from what the state holds by then.
func (s *sequence) stage(id, title string, build func(context.Context) (*engine.Graph, error)) *engine.Step {
	return s.then(engine.Step{ID: id, Title: title, Expand: build})
}
