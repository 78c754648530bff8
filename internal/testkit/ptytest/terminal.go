//go:build unix

// Package ptytest runs a program in a pseudo-terminal and shows what a person
// would see. It is for tests, and for the README's picture.
package ptytest

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/charmbracelet/x/vt"
	"github.com/creack/pty"
	"golang.org/x/term"
)

// Terminal is a running program and its screen.
type Terminal struct {
	t        testing.TB
	cmd      *exec.Cmd
	pty, tty *os.File
	modes    *term.State
	ended    chan struct{}
	light    bool

	mu     sync.Mutex
	screen *vt.Emulator
	raw    bytes.Buffer
}

// Options describes the terminal.
type Options struct {
	Width, Height int
	Light         bool
}

// Start runs cmd, which is killed when the test ends.
func Start(t testing.TB, cmd *exec.Cmd, o Options) *Terminal {
	t.Helper()
	m := &Terminal{t: t, cmd: cmd, light: o.Light, screen: vt.NewEmulator(o.Width, o.Height), ended: make(chan struct{})}
	background, _ := m.colours()
	m.screen.SetDefaultBackgroundColor(background)
	var err error
	m.pty, m.tty, err = pty.Open()
	m.check(err)
	m.Resize(o.Width, o.Height)
	m.modes, err = term.GetState(int(m.tty.Fd()))
	m.check(err)

	cmd.Env = append([]string{"TERM=xterm-256color", "COLORTERM=truecolor"}, cmd.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = m.tty, m.tty, m.tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	m.check(cmd.Start())
	// Both copies end when the terminal closes. The first carries its answers to queries.
	go func() { _, _ = io.Copy(m.pty, m.screen) }()
	go func() { _, _ = io.Copy(m, m.pty) }()
	go func() {
		defer close(m.ended)
		_ = cmd.Wait() // Wait reports the exit code.
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It has usually ended.
		<-m.ended
		m.tty.Close()
		m.pty.Close()
	})
	return m
}

func (m *Terminal) check(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

// Write takes the program's output.
func (m *Terminal) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.raw.Write(p)
	return m.screen.Write(p)
}

// Type sends keys, such as "\r" for Enter and "\x03" for Ctrl-C.
func (m *Terminal) Type(keys string) {
	m.t.Helper()
	_, err := m.pty.WriteString(keys)
	m.check(err)
}

// Resize changes the terminal's size, as a window would.
func (m *Terminal) Resize(width, height int) {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.screen.Resize(width, height)
	m.check(pty.Setsize(m.tty, &pty.Winsize{Cols: uint16(width), Rows: uint16(height)}))
}

// Screen returns the text on the screen.
func (m *Terminal) Screen() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.screen.String()
}

// Raw returns every byte that the program has written.
func (m *Terminal) Raw() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.raw.String()
}

// Await returns the screen once all of the texts are on it together.
func (m *Terminal) Await(limit time.Duration, texts ...string) string {
	m.t.Helper()
	return m.AwaitThat(limit, strings.Join(texts, " | "), func(screen string) bool {
		for _, text := range texts {
			if !strings.Contains(screen, text) {
				return false
			}
		}
		return true
	})
}

// AwaitThat returns the screen once it passes a test.
func (m *Terminal) AwaitThat(limit time.Duration, what string, passes func(screen string) bool) string {
	m.t.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(20 * time.Millisecond) {
		screen := m.Screen()
		if passes(screen) {
			return screen
		}
		if time.Now().After(deadline) {
			m.t.Fatalf("gave up after %s on %q. The screen:\n%s", limit, what, screen)
		}
	}
}

// Wait returns the exit code, and demands that the terminal is as it was found.
func (m *Terminal) Wait(limit time.Duration) int {
	m.t.Helper()
	select {
	case <-m.ended:
	case <-time.After(limit):
		m.t.Fatalf("the program has not ended after %s. The screen:\n%s", limit, m.Screen())
	}
	if modes, err := term.GetState(int(m.tty.Fd())); err != nil || !reflect.DeepEqual(modes, m.modes) {
		m.t.Errorf("the terminal's modes were not restored (%v)", err)
	}
	m.AwaitThat(5*time.Second, "the normal screen, with a cursor", func(string) bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return !m.screen.IsAltScreen() && !m.screen.CursorHidden()
	})
	return m.cmd.ProcessState.ExitCode()
}
