package statesync

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kcl/internal/state"
)

func TestRepeatRunsAtEachIntervalAndOnASignalUntilItIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now, calls := make(chan struct{}), make(chan struct{}, 10)
		stop := repeat(t.Context(), time.Minute, now, func(context.Context) { calls <- struct{}{} })
		time.Sleep(150 * time.Second)
		now <- struct{}{}
		stop()
		time.Sleep(time.Hour)
		if len(calls) != 3 {
			t.Errorf("two intervals and one signal made %d calls", len(calls))
		}
	})
}

func TestOnlyANewVersionAsksForARenewal(t *testing.T) {
	lock := &Lock{renewNow: make(chan struct{}, 1)}
	lock.Record(state.Version{Serial: 1})
	<-lock.renewNow
	if lock.Record(state.Version{Serial: 1}); len(lock.renewNow) > 0 {
		t.Error("the same version asked for another renewal")
	}
	if lock.Record(state.Version{Serial: 2}); len(lock.renewNow) == 0 || lock.recorded().Serial != 2 {
		t.Error("a later version was not recorded")
	}
}

func TestACopyFailsOnlyIfNoNodeStoredIt(t *testing.T) {
	down, version := errors.New("down"), state.Version{Serial: 3}
	c := &Copier{Lock: &Lock{}, stored: map[string]state.Version{}, failedAt: map[string]time.Time{}}
	if err := c.noteResults([]string{"a", "b"}, []error{errSkipped, down}, version); !errors.Is(err, down) || c.Lock.recorded().Serial != 0 {
		t.Errorf("with no copy, the error is %v and the lock has version %s", err, c.Lock.recorded())
	}
	if err := c.noteResults([]string{"a", "b"}, []error{nil, down}, version); err != nil || c.Lock.recorded() != version || c.latest != version {
		t.Errorf("with one copy, the error is %v and the lock has version %s", err, c.Lock.recorded())
	}
	if !c.failedAt["a"].IsZero() || c.failedAt["b"].IsZero() {
		t.Errorf("the failures are %v", c.failedAt)
	}
}
