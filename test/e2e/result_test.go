//go:build linux && e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// result is what a command did.
type result struct {
	command, stdout, stderr string
	exit                    int
}

func (r result) String() string {
	return fmt.Sprintf("%s\nexit %d\nstdout: %s\nstderr: %s", r.command, r.exit, r.stdout, r.stderr)
}

// ok demands success, and returns the output.
func (r result) ok(t testing.TB) string {
	t.Helper()
	r.is(t, 0)
	return strings.TrimSpace(r.stdout)
}

// is demands an exit code, and each text somewhere in the output.
func (r result) is(t testing.TB, exit int, texts ...string) {
	t.Helper()
	if r.exit != exit {
		t.Fatalf("want exit %d from %s", exit, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout+r.stderr, text) {
			t.Fatalf("want %q from %s", text, r)
		}
	}
}

// prints is for eventually: it is "" if the command printed exactly that.
func (r result) prints(want string) string {
	if r.exit == 0 && strings.TrimSpace(r.stdout) == want {
		return ""
	}
	return fmt.Sprintf("want %q from %s", want, r)
}

func (r result) mustPrint(t testing.TB, want string) {
	t.Helper()
	if problem := r.prints(want); problem != "" {
		t.Fatal(problem)
	}
}

func (r result) decode(t testing.TB, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(r.ok(t)), into); err != nil {
		t.Fatalf("%v in %s", err, r)
	}
}

// changes lists the changes that a successful run with -o json made.
func (r result) changes(t testing.TB) (changes []string) {
	t.Helper()
	var event struct{ Kind, Step, Message string }
	for line := range strings.Lines(r.ok(t)) {
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatalf("%v in %q", err, line)
		}
		if event.Kind == "step.changed" {
			changes = append(changes, event.Step+": "+event.Message)
		}
	}
	if event.Kind != "run.finished" {
		t.Fatalf("the last event is %s", event.Kind)
	}
	return changes
}
