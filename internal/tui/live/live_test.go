//go:build unix

package live

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/tails"
	"example.com/kcl/internal/testkit/ptytest"
	"example.com/kcl/internal/tui/look"
)

const panicVariable = "KCL_TEST_PANIC"

// brokenNodes panics in the view's own goroutine, once told to.
type brokenNodes struct {
	quietNodes
	told <-chan struct{}
}

func (b brokenNodes) Nodes() []tails.NodeInfo {
	select {
	case <-b.told:
		panic("in the view")
	default:
		return b.quietNodes.Nodes()
	}
}

// TestMain lets the test binary be a program that panics at the first Ctrl-C.
func TestMain(m *testing.M) {
	where := os.Getenv(panicVariable)
	if where == "" {
		os.Exit(m.Run())
	}
	first, interrupts := make(chan struct{}), make(chan struct{}, 2)
	work := Work{Title: "about to panic", Interrupt: func() { interrupts <- struct{}{} }, Journals: quietNodes(1)}
	work.Run = func(func(engine.Event)) error {
		if <-interrupts; where == "work" {
			panic("in the work")
		}
		close(first)
		<-interrupts
		return errors.New("the work was stopped")
	}
	if where == "view" {
		work.Journals = brokenNodes{1, first}
	}
	fmt.Println("error:", strings.SplitN(Progress(look.Terminal{In: os.Stdin, Out: os.Stderr, Environ: os.Environ()}, work).Error(), "\n", 2)[0])
}

func TestTerminalIsRestoredAfterAPanic(t *testing.T) {
	for where, want := range map[string]string{"work": "kcl has a bug: in the work", "view": "the work was stopped"} {
		cmd := exec.Command(os.Args[0])
		cmd.Env = []string{panicVariable + "=" + where}
		terminal := ptytest.Start(t, cmd, ptytest.Options{Width: 80, Height: 24})
		terminal.Await(time.Minute, "about to panic")
		terminal.Type("\x03")
		terminal.Wait(time.Minute)
		terminal.Await(time.Minute, "error: "+want)
	}
}

// stuckTerminal takes no output until it is closed.
type stuckTerminal chan struct{}

func (s stuckTerminal) Write(p []byte) (int, error) {
	<-s
	return len(p), nil
}

func TestWorkEndsWhileTheTerminalIsStuck(t *testing.T) {
	out := make(stuckTerminal)
	in, keys := io.Pipe()
	defer keys.Close()
	rescue := time.AfterFunc(time.Minute, func() { panic("the work waits for the terminal") })
	defer rescue.Stop()
	err := Progress(look.Terminal{In: in, Out: out}, Work{Run: func(events func(engine.Event)) error {
		defer close(out)
		for range 100_000 {
			events(engine.Event{Kind: engine.StepWaiting})
		}
		return nil
	}})
	if err != nil {
		t.Error(err)
	}
}
