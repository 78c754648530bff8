package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kcl/internal/failure"
)

// once is a check that asks for one change, which takes d.
func once(d time.Duration, made *bool) Check {
	return func(context.Context) (Verdict, error) {
		if *made {
			return Done(""), nil
		}
		return Change("make it", func(ctx context.Context) error {
			select {
			case <-time.After(d):
				*made = true
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		}), nil
	}
}

func forever(context.Context) (Verdict, error) { return Wait("the moon"), nil }

// record runs g, and checks that every step has exactly one ending.
func record(ctx context.Context, t *testing.T, g *Graph, opts Options) (map[string]Event, []Event, error) {
	t.Helper()
	var events []Event
	opts.Events = func(e Event) { events = append(events, e) }
	err := Run(ctx, g, opts)
	endings := map[string]Event{}
	for i, e := range events {
		if e.Seq != i+1 {
			t.Errorf("event %d has sequence number %d", i+1, e.Seq)
		}
		if slices.Contains([]Kind{StepDone, StepFailed, StepBlocked}, e.Kind) {
			if _, twice := endings[e.Step]; twice {
				t.Errorf("%s ended twice", e.Step)
			}
			endings[e.Step] = e
		}
	}
	if len(endings) != len(g.steps) {
		t.Errorf("%d of %d steps ended", len(endings), len(g.steps))
	}
	return endings, events, err
}

func TestStepStartsAsSoonAsItsOwnNeedsAreMet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := &Graph{}, time.Now()
		g.Add(Step{ID: "slow", Check: once(time.Minute, new(bool))})
		quick := g.Add(Step{ID: "quick", Check: once(time.Second, new(bool))})
		g.Add(Step{ID: "next", Check: once(time.Second, new(bool))}).After(quick)
		endings, _, err := record(t.Context(), t, g, Options{})
		if got := endings["next"].Time.Sub(start); err != nil || got != 2*time.Second {
			t.Fatalf("next ended after %s, error %v", got, err)
		}
	})
}

func TestInputOrdersStepsAndCarriesTheValue(t *testing.T) {
	g := &Graph{}
	user := g.Add(Step{ID: "user"})
	out := Output(g.Add(Step{ID: "maker"}), func(context.Context) (string, Verdict, error) { return "id-1", Done(""), nil })
	value := Input(user, out)
	user.Check = func(context.Context) (Verdict, error) { return Done(value()), nil }
	if endings, _, _ := record(t.Context(), t, g, Options{}); endings["user"].Message != "id-1" {
		t.Fatalf("user saw %q", endings["user"].Message)
	}
}

func TestTimeoutSaysWhatWasAwaited(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Graph{}
		g.Add(Step{ID: "a", Timeout: time.Minute, Fix: "Look up.", Check: forever})
		_, events, err := record(t.Context(), t, g, Options{})
		if err == nil || err.Error() != "a: timed out after 1m0s waiting for the moon" || failure.Describe(err).Fix != "Look up." {
			t.Errorf("error: %v", err)
		}
		if waits := slices.DeleteFunc(events, func(e Event) bool { return e.Kind != StepWaiting }); len(waits) != 1 {
			t.Errorf("%d waiting events for one reason", len(waits))
		}
	})
}

func TestProgressIsReportedLessAndLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := &Graph{}, time.Now()
		g.Add(Step{ID: "a", Timeout: 2 * time.Minute, Check: func(context.Context) (Verdict, error) {
			return Wait("the moon").WithProgress("rising for " + time.Since(start).String()), nil
		}})
		_, events, _ := record(t.Context(), t, g, Options{})
		reports := slices.DeleteFunc(events, func(e Event) bool { return e.Progress == "" })
		if len(reports) < 10 || len(reports) > 20 || reports[0].Kind != StepWaiting {
			t.Fatalf("the reports are %v", reports)
		}
		for i, e := range reports[1:] {
			gap := e.Time.Sub(reports[i].Time)
			if e.Kind != StepProgress || e.Message != "the moon" || gap < firstProgressGap || gap > longestProgressGap+longestPoll {
				t.Errorf("after %s came %+v", gap, e)
			}
		}
	})
}

func TestTimeoutGivesTheAdviceOfTheLastWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &Graph{}
		g.Add(Step{ID: "a", Fix: "Look up.", Check: func(context.Context) (Verdict, error) { return Wait("the tide").WithFix("Look down."), nil }})
		if _, _, err := record(t.Context(), t, g, Options{}); failure.Describe(err).Fix != "Look down." {
			t.Errorf("%v has the advice %q", err, failure.Describe(err).Fix)
		}
	})
}

func TestTimeoutFactorStretchesTimeoutsAndRetries(t *testing.T) {
	busy := func(context.Context) (Verdict, error) { return Verdict{}, failure.New(failure.Transient, "busy") }
	for want, check := range map[string]Check{"a: timed out after 1h0m0s waiting for the moon": forever, "a: gave up after 101 tries: busy": busy} {
		synctest.Test(t, func(t *testing.T) {
			g := &Graph{}
			g.Add(Step{ID: "a", Timeout: 6 * time.Minute, Check: check})
			if _, _, err := record(t.Context(), t, g, Options{TimeoutFactor: 10}); err == nil || err.Error() != want {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
}

func TestFailureFinishesChangesUnderWayAndEndsWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, made, start := &Graph{}, false, time.Now()
		bad := g.Add(Step{ID: "bad", Check: func(context.Context) (Verdict, error) {
			time.Sleep(time.Second)
			return Verdict{}, errors.New("boom")
		}})
		g.Add(Step{ID: "behind", Check: once(0, new(bool))}).After(bad)
		g.Add(Step{ID: "busy", Check: once(5*time.Second, &made)})
		g.Add(Step{ID: "waiter", Check: forever})
		endings, _, err := record(t.Context(), t, g, Options{})
		if err == nil || err.Error() != "bad: boom" || !made || time.Since(start) != 5*time.Second {
			t.Errorf("error %v, change made %v, after %s", err, made, time.Since(start))
		}
		if endings["behind"].Kind != StepBlocked || endings["waiter"].Kind != StepBlocked {
			t.Errorf("endings: %v", endings)
		}
	})
}

func TestLostReplyIsNotRepeatedAndRetryAfterIsHonoured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, creates, start := &Graph{}, 0, time.Now()
		g.Add(Step{ID: "a", Check: func(context.Context) (Verdict, error) {
			if creates > 0 {
				return Done(""), nil
			}
			return Change("create", func(context.Context) error {
				creates++
				return &failure.Error{Class: failure.Transient, Err: errors.New("reset"), RetryAfter: 7 * time.Second}
			}), nil
		}})
		if _, _, err := record(t.Context(), t, g, Options{}); err != nil || creates != 1 || time.Since(start) != 7*time.Second {
			t.Fatalf("error %v, %d creates, after %s", err, creates, time.Since(start))
		}
	})
}

func TestHopelessStepsGiveUp(t *testing.T) {
	for want, check := range map[string]Check{
		"had no effect": func(context.Context) (Verdict, error) {
			return Change("push", func(context.Context) error { return nil }), nil
		},
		"gave up after 11 tries: 503": func(context.Context) (Verdict, error) {
			return Verdict{}, failure.New(failure.Transient, "503")
		},
		"kcl has a bug: oops": func(context.Context) (Verdict, error) { panic("oops") },
		"no verdict":          func(context.Context) (Verdict, error) { return Verdict{}, nil },
	} {
		synctest.Test(t, func(t *testing.T) {
			g := &Graph{}
			g.Add(Step{ID: "a", Check: check})
			if _, _, err := record(t.Context(), t, g, Options{}); !failure.Is(err, failure.Failed) || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestStopFinishesTheChangeAndCancelAbortsIt(t *testing.T) {
	for _, abort := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			g, first, second := &Graph{}, false, false
			a := g.Add(Step{ID: "a", Check: once(10*time.Second, &first)})
			g.Add(Step{ID: "b", Check: once(0, &second)}).After(a)
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			stop := make(chan struct{})
			time.AfterFunc(time.Second, func() {
				close(stop)
				if abort {
					cancel()
				}
			})
			_, _, err := record(ctx, t, g, Options{Stop: stop})
			if !failure.Is(err, failure.Interrupted) || first == abort || second {
				t.Errorf("abort %v: error %v, first %v, second %v", abort, err, first, second)
			}
		})
	}
}

func TestSlowSinkDoesNotSlowSteps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := &Graph{}, time.Now()
		g.Add(Step{ID: "a", Check: once(time.Second, new(bool))})
		var finished time.Time
		err := Run(t.Context(), g, Options{Events: func(e Event) {
			finished = e.Time
			time.Sleep(time.Hour)
		}})
		if err != nil || finished.Sub(start) != time.Second {
			t.Fatalf("error %v, finished after %s", err, finished.Sub(start))
		}
	})
}

func TestPlanChangesNothing(t *testing.T) {
	g, made, there := &Graph{}, false, true
	a := g.Add(Step{ID: "a", Check: once(0, &there)})
	b := g.Add(Step{ID: "b", Check: once(0, &made)}).After(a)
	g.Add(Step{ID: "c", Check: forever}).After(b)
	plan, err := Plan(t.Context(), g)
	if err != nil || made {
		t.Fatalf("error %v, change made %v", err, made)
	}
	for i, want := range []Outlook{IsDone, WillChange, IsPending} {
		if plan[i].Outlook != want {
			t.Errorf("%s is %s, want %s", plan[i].ID, plan[i].Outlook, want)
		}
	}
}

func TestBadGraphsAreRejectedBeforeAnyCheck(t *testing.T) {
	for want, build := range map[string]func(g *Graph, a *Step){
		"two steps":        func(g *Graph, a *Step) { g.Add(*a) },
		"not in the graph": func(_ *Graph, a *Step) { a.After(&Step{ID: "foreign"}) },
		"cycle":            func(g *Graph, a *Step) { a.After(g.Add(Step{ID: "b", Check: a.Check}).After(a)) },
	} {
		g := &Graph{}
		build(g, g.Add(Step{ID: "a", Check: func(context.Context) (Verdict, error) {
			t.Error("a check ran")
			return Done(""), nil
		}}))
		if err := Run(t.Context(), g, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAToleratedStepHoldsUpNoOtherUnlessTheRunIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, allowed := range []time.Duration{time.Hour, time.Second} {
			g, made := &Graph{}, false
			sick := g.Add(Step{ID: "sick", Timeout: time.Minute, Check: forever, Tolerate: func(err error) string { return "left out: " + err.Error() }})
			g.Add(Step{ID: "next", Check: once(0, &made)}).After(sick)
			ctx, cancel := context.WithTimeout(t.Context(), allowed)
			endings, _, err := record(ctx, t, g, Options{})
			cancel()
			note := endings["sick"].Message
			if continues := allowed == time.Hour; made != continues || (err == nil) != continues || continues && !strings.Contains(note, "the moon") {
				t.Errorf("with %s: made is %v, after %q and %v", allowed, made, note, err)
			}
		}
	})
}

func TestManyStepsOfOneKindGoInOrderAndHoldUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Graph
		const rounds = 10
		for i := range rounds * maxBusy {
			g.Add(Step{ID: fmt.Sprint("port/", i), Phase: "network", Timeout: 5 * time.Second, Check: once(time.Second, new(bool))})
		}
		g.Add(Step{ID: "server", Phase: "servers", Check: once(time.Second, new(bool))})
		g.Add(Step{ID: "router", Phase: "network", Check: once(time.Second, new(bool))})
		began := time.Now()
		endings, _, err := record(t.Context(), t, &g, Options{})
		for id, most := range map[string]time.Duration{"server": time.Second, "port/0": 2 * time.Second, "router": 3 * time.Second} {
			if took := endings[id].Time.Sub(began); err != nil || took > most {
				t.Errorf("%s took %s: %v", id, took, err)
			}
		}
	})
}

func TestAWaitThatCanBlockIsNotPolled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var g Graph
		checks, slow, began := 0, 0, time.Now()
		g.Add(Step{ID: "a", Check: Sequence(
			OnceEvery(5*time.Second, func(context.Context) (Verdict, error) { slow++; return Done(""), nil }),
			func(context.Context) (Verdict, error) {
				if checks++; time.Since(began) < 10*time.Second {
					return Wait("the moon").Until(func(context.Context) { time.Sleep(2 * time.Second) }), nil
				}
				return Done(""), nil
			},
		)})
		if _, err := Plan(t.Context(), &g); err != nil || time.Since(began) != 0 {
			t.Fatalf("the plan took %s: %v", time.Since(began), err)
		}
		if endings, _, err := record(t.Context(), t, &g, Options{}); err != nil || checks != 7 || slow != 2 || endings["a"].Lag != 0 {
			t.Errorf("%d and %d checks, and a lag of %g: %v", checks, slow, endings["a"].Lag, err)
		}
	})
}
