package report

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

func TestCleanLeavesNothingForATerminalToObey(t *testing.T) {
	for text, want := range map[string]string{
		"plain 集群":                "plain 集群",
		"\x1b[0;32mOK\x1b[0m":     "OK",
		"\x1b]0;title\a\x1b[2J":   `\x1b]0;title\a\x1b[2J`,
		"a\rb\nc\td":              `a\rb\nc d`,
		"\u009b31m \u202e \x9b":   `\u009b31m \u202e \ufffd`,
		"\x1b\x1b[0m[2J disguise": `\x1b[2J disguise`,
	} {
		if got := Clean(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestErrorShowsCauseEvidenceAndFix(t *testing.T) {
	var out strings.Builder
	inner := failure.New(failure.Failed, "unit down").WithEvidence([]string{"one\x1b[2J\ntwo"}).WithFix("Fix it.")
	Error(&out, failure.New(failure.Refused, "step: %w", inner))
	if want := "Error: step: unit down\n  | one\\x1b[2J\n  | two\nFix it.\n"; out.String() != want {
		t.Errorf("got %q", out.String())
	}
}

func TestProgressIsNeverSilentForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := NewProgress(&out)
		send := func(e engine.Event) {
			e.Time, e.Phase, e.Step, e.Node = time.Now(), "flannel", "downloads/node-0", "node-0"
			p.Event(e)
		}
		send(engine.Event{Kind: engine.RunStarted, Steps: []engine.StepInfo{{ID: "downloads/node-0", Title: "Downloads", Phase: "flannel", Node: "node-0"}}})
		send(engine.Event{Kind: engine.StepStarted})
		send(engine.Event{Kind: engine.StepWaiting, Message: "the host"})
		send(engine.Event{Kind: engine.StepWaiting, Message: "etcd", Progress: "downloading etcd"})
		send(engine.Event{Kind: engine.StepProgress, Message: "etcd", Progress: "downloading etcd (1.0 MiB)"})
		send(engine.Event{Kind: engine.StepProgress, Message: "etcd", Progress: "downloading etcd (2.0 MiB)"})
		time.Sleep(20 * time.Second)
		send(engine.Event{Kind: engine.StepDone})
		send(engine.Event{Kind: engine.RunFinished})
		time.Sleep(time.Minute)
		want := `   0.0s  node setup node-0: waiting for the host
   0.0s  node setup node-0: downloading etcd
  15.0s             still running: node-0 Downloads, downloading etcd (2.0 MiB)
  20.0s  node setup == done
`
		if out.String() != want {
			t.Errorf("got:\n%s", out.String())
		}
	})
}
