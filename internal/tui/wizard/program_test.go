//go:build unix

package wizard

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"example.com/kcl/internal/testkit/ptytest"
)

// TestMain, as a child, asks a question and panics: in the screen's goroutine
// after a key, or in the interview's after Enter.
func TestMain(m *testing.M) {
	if os.Getenv("WIZARD_CHILD") == "" {
		os.Exit(m.Run())
	}
	q := question{page: page{topic: "name"}, title: "Ready?", check: func(text string) (remark, error) {
		if text != "" {
			panic("in the screen")
		}
		return remark{}, nil
	}}
	fmt.Println(onScreen(context.Background(), Terminal{In: os.Stdin, Out: os.Stderr, Environ: os.Environ()}, func(ctx context.Context, user asker) error {
		if _, err := user.ask(ctx, q); err != nil {
			return err
		}
		panic("in the interview")
	}))
	os.Exit(1)
}

func startChild(t *testing.T, env ...string) *ptytest.Terminal {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(env, "WIZARD_CHILD=1")
	terminal := ptytest.Start(t, cmd, ptytest.Options{Width: 200, Height: 60})
	terminal.Await(30*time.Second, "Ready?")
	return terminal
}

func TestAPanicRestoresTheTerminal(t *testing.T) {
	for keys, want := range map[string]string{"x": "screen failed", "\r": "kcl has a bug: in the interview"} {
		terminal := startChild(t)
		terminal.Type(keys)
		if exit := terminal.Wait(30 * time.Second); exit != 1 {
			t.Errorf("after %q it exits with %d", keys, exit)
		}
		terminal.Await(30*time.Second, want)
	}
}

func TestNoColor(t *testing.T) {
	colour := regexp.MustCompile(`\x1b\[(\d+;)*(3[0-8]|9[0-7])(;\d+)*m`)
	for variable, want := range map[string]bool{"NO_COLOR=": true, "NO_COLOR=1": false} {
		if raw := startChild(t, variable).Raw(); colour.MatchString(raw) != want {
			t.Errorf("with %s it writes %.600q", variable, raw)
		}
	}
}
