package engine

import (
	"context"
	"errors"
	"testing"
)

func graphOf(id string, check Check) *Graph {
	g := &Graph{}
	g.Add(Step{ID: id, Check: check})
	return g
}

func TestADestructiveChangeCanBeVetoed(t *testing.T) {
	veto, destroyed := errors.New("not confirmed"), false
	g := graphOf("disk", func(context.Context) (Verdict, error) {
		return Destroy("node-1", "delete it", func(context.Context) error {
			destroyed = true
			return nil
		}), nil
	})
	var asked string
	err := Run(t.Context(), g, Options{BeforeDestroy: func(subject, _ string) error {
		asked = subject
		return veto
	}})
	if !errors.Is(err, veto) || destroyed || asked != "node-1" {
		t.Errorf("error %v, destroyed %t, asked about %q", err, destroyed, asked)
	}
}

func TestARollbackFollowsAFailureAndKeepsItsCause(t *testing.T) {
	cause := errors.New("it crashed")
	for _, c := range []struct {
		undoErr error
		want    string
	}{
		{nil, "update: could not restart: it crashed; the change was rolled back"},
		{errors.New("no answer"), "update: could not restart: it crashed; the rollback did not finish either: undo: could not undo: no answer"},
	} {
		var failed *StepError
		finishes := 0
		err := Run(t.Context(), graphOf("update", Do("restart", func(context.Context) error { return cause })), Options{
			Rollback: func(err error) *Graph {
				errors.As(err, &failed)
				return graphOf("undo", Do("undo", func(context.Context) error { return c.undoErr }))
			},
			Events: func(e Event) {
				if e.Kind == RunFinished {
					finishes++
				}
			},
		})
		if !errors.Is(err, cause) || err.Error() != c.want || failed.Step.ID != "update" || finishes != 1 {
			t.Errorf("got %q, with %d final events", err, finishes)
		}
	}
}

func TestAnInterruptedRunIsNotRolledBack(t *testing.T) {
	stop := make(chan struct{})
	err := Run(t.Context(), graphOf("update", Do("restart", func(context.Context) error {
		close(stop)
		return errors.New("cut short")
	})), Options{Stop: stop, Rollback: func(error) *Graph {
		t.Error("a rollback was asked for")
		return nil
	}})
	if err == nil {
		t.Error("the run succeeded")
	}
}
