package report

import (
	"slices"
	"testing"
	"time"

	"example.com/kcl/internal/engine"
)

func TestTimingsFollowTheNeedThatEndedLast(t *testing.T) {
	var run Run
	run.Apply(engine.Event{Kind: engine.RunStarted, Steps: []engine.StepInfo{{ID: "quick"}, {ID: "slow"}, {ID: "both", Needs: []string{"quick", "slow"}}, {ID: "aside"}}})
	for id, span := range map[string][2]int64{"quick": {0, 1}, "slow": {0, 5}, "both": {5, 7}, "aside": {0, 6}} {
		run.Apply(engine.Event{Kind: engine.StepStarted, Step: id, Time: time.Unix(span[0], 0)})
		run.Apply(engine.Event{Kind: engine.StepDone, Step: id, Time: time.Unix(span[1], 0), Lag: 0.25})
	}
	got := run.Timings(time.Second, time.Second/4)
	if want := []PathStep{{"preflight", 1, 0.25}, {"slow", 5, 0.25}, {"both", 2, 0.25}}; !slices.Equal(got.Path, want) || got.Total != 8 || got.Lag != 0.75 {
		t.Errorf("got %+v", got)
	}
}
