package engine

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func stageOf(g *Graph, id string, steps ...Step) *Step {
	return g.Add(Step{ID: id, Phase: Phase(id), Timeout: time.Second, Expand: func(context.Context) (*Graph, error) {
		inner := &Graph{}
		for _, s := range steps {
			inner.Add(s)
		}
		return inner, nil
	}})
}

// endings runs g, and returns how each step that was announced ended.
func endings(t *testing.T, g *Graph) (ended []string, err error) {
	announced := 0
	err = Run(t.Context(), g, Options{Events: func(e Event) {
		announced += len(e.Steps)
		if slices.Contains([]Kind{StepDone, StepFailed, StepBlocked}, e.Kind) {
			ended = append(ended, e.Step+" "+string(e.Phase)+" "+string(e.Kind))
		}
	}})
	if announced != len(ended) {
		t.Errorf("%d steps were announced, and these ended: %q", announced, ended)
	}
	return ended, err
}

func TestStageIsBuiltAtItsTurnAndOutlastsItsOwnTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Graph
		made, sawMade := false, false
		first := stageOf(&g, "first", Step{ID: "work", Check: once(time.Minute, &made)})
		g.Add(Step{ID: "second", Expand: func(context.Context) (*Graph, error) {
			sawMade = made
			return &Graph{}, nil
		}}).After(first)
		ended, err := endings(t, &g)
		if want := []string{"first:work first step.done", "first first step.done", "second  step.done"}; err != nil || !sawMade || !slices.Equal(ended, want) {
			t.Errorf("error %v, built after the change: %t, endings %q", err, sawMade, ended)
		}
	})
}

func TestFailureInAStageIsToldOnceAndEndsAllWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Graph
		broken := stageOf(&g, "broken", Step{ID: "work", Check: func(context.Context) (Verdict, error) { return Verdict{}, errors.New("no") }})
		stageOf(&g, "beside", Step{ID: "work", Check: forever})
		stageOf(&g, "after").After(broken)
		ended, err := endings(t, &g)
		failed := slices.DeleteFunc(ended, func(e string) bool { return strings.HasSuffix(e, string(StepBlocked)) })
		if err == nil || err.Error() != "work: no" || !slices.Equal(failed, []string{"broken:work broken step.failed"}) {
			t.Errorf("error %v, endings %q", err, failed)
		}
	})
}

func TestPlanLooksIntoAStageAndNotPastAnUnfinishedOne(t *testing.T) {
	var g Graph
	done, made := true, false
	first := stageOf(&g, "a", Step{ID: "x", Check: once(0, &done)})
	second := stageOf(&g, "b", Step{ID: "x", Check: once(0, &made)}).After(first)
	stageOf(&g, "c", Step{ID: "x", Check: forever}).After(second)
	plan, err := Plan(t.Context(), &g)
	var got []string
	for _, s := range plan {
		got = append(got, s.ID+" "+string(s.Outlook))
	}
	if want := []string{"a done", "a:x done", "b pending", "b:x change", "c pending"}; err != nil || made || !slices.Equal(got, want) {
		t.Errorf("error %v, changed: %t, plan %q", err, made, got)
	}
}

func TestAReplayTellsOfThePlansStepsAndChecksNone(t *testing.T) {
	var g Graph
	checks := 0
	first := stageOf(&g, "first", Step{ID: "work", Check: func(context.Context) (Verdict, error) {
		checks++
		return Done("as it is"), nil
	}})
	stageOf(&g, "second").After(first)
	plan, err := Plan(t.Context(), &g)
	if err != nil {
		t.Fatal(err)
	}
	again, err := Plan(t.Context(), Replay(plan))
	if err != nil || checks != 1 || !reflect.DeepEqual(again, plan) {
		t.Errorf("error %v, %d checks\ngot  %v\nwant %v", err, checks, again, plan)
	}
}
