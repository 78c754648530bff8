//go:build unix

package cli

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/ptytest"
)

const patience = time.Minute

// liveCreate starts a create on a terminal.
func (w *world) liveCreate(light bool, env ...string) (*ptytest.Terminal, *exec.Cmd) {
	file := filepath.Join(w.TempDir(), "spec.yaml")
	w.check(os.WriteFile(file, []byte(minimal), 0o600))
	cmd := exec.Command("kcl", "create", "--yes", "--until", "servers", "-f", file)
	for name, value := range w.env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	cmd.Env = append(cmd.Env, env...)
	return ptytest.Start(w.T, cmd, ptytest.Options{Width: 80, Height: 24, Light: light}), cmd
}

// holdServers keeps each request for a server unanswered. It returns a channel
// that tells of each, and a function that lets them through.
func (w *world) holdServers() (held <-chan struct{}, release func()) {
	arrived, released := make(chan struct{}, 10), make(chan struct{})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, "/servers") {
			arrived <- struct{}{}
			select {
			case <-released:
			case <-r.Context().Done():
				return
			}
		}
		cloud.ServeHTTP(rw, r)
	})
	return arrived, func() { close(released) }
}

func TestFirstCtrlCFinishesChangesAndSecondAborts(t *testing.T) {
	t.Parallel()
	for _, second := range []string{"none", "Ctrl-C", "SIGTERM"} {
		t.Run(second, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			held, release := w.holdServers()
			terminal, cmd := w.liveCreate(false)
			terminal.Await(patience, "Steps", "node-2 Server")
			<-held
			terminal.Type("\x03")
			terminal.Await(patience, "Ctrl-C again aborts")
			switch second {
			case "none":
				release()
			case "Ctrl-C":
				terminal.Type("\x03")
			case "SIGTERM":
				w.check(cmd.Process.Signal(syscall.SIGTERM))
			}
			if exit := terminal.Wait(patience); exit != 130 || (len(w.added("server")) > 0) != (second == "none") {
				t.Errorf("exit %d, servers %v", exit, w.added("server"))
			}
			terminal.Await(patience, "✓ trust", "· servers", "Run the same command again to continue")
		})
	}
}

func TestLiveViewFollowsTheTerminal(t *testing.T) {
	t.Parallel()
	const onLight, anyColour = "38;2;31;95;208", `\x1b\[([0-9]+;)*(3[0-8]|9[0-7])(;[0-9]+)*m`
	for name, c := range map[string]struct {
		light bool
		env   []string
	}{"dark": {}, "light": {light: true}, "NO_COLOR": {env: []string{"NO_COLOR=1"}}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, api.Options{})
			_, release := w.holdServers()
			terminal, _ := w.liveCreate(c.light, c.env...)
			terminal.Await(patience, "node-2 Server", "╭─ Journal")
			terminal.Resize(200, 60)
			terminal.AwaitThat(patience, "the journal beside the steps, in the background's colours", func(screen string) bool {
				return strings.Contains(screen, "─╮╭─ Journal") && strings.Contains(terminal.Raw(), onLight) == c.light
			})
			release()
			if exit := terminal.Wait(patience); exit != 0 || regexp.MustCompile(anyColour).MatchString(terminal.Raw()) == (name == "NO_COLOR") {
				t.Errorf("exit %d: %q", exit, terminal.Raw())
			}
			terminal.Await(patience, "✓ servers", "has passed the servers phase")
		})
	}
}

func TestDumbTerminalGetsPlainLines(t *testing.T) {
	terminal, _ := newWorld(t, api.Options{}).liveCreate(false, "TERM=dumb")
	terminal.Await(patience, "has passed the servers phase")
	if exit, raw := terminal.Wait(patience), terminal.Raw(); exit != 0 || strings.Contains(raw, "\x1b") || !strings.Contains(raw, "create server demo-node-0") {
		t.Errorf("exit %d: %q", exit, raw)
	}
}

func TestFailureStaysInTheScrollback(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.check(w.cloud.Inject(api.Fault{Kind: api.FaultServerError}))
	terminal, _ := w.liveCreate(false)
	if exit := terminal.Wait(patience); exit != 1 {
		t.Errorf("exit %d", exit)
	}
	terminal.Await(patience, "✗ servers", "Error: server/node-", "Fix the cause")
}

func TestWatchWithNoTerminalPrintsTheStatus(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "trust").is(t, 0)
	var stdout lockedBuffer
	go func() {
		for deadline := time.Now().Add(patience); stdout.String() == "" && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		w.signals <- os.Interrupt
	}()
	getenv := func(name string) string { return w.env[name] }
	exit := Run(Process{Args: []string{"status", "--watch"}, Getenv: getenv, Stdout: &stdout, Stderr: &stdout, Signals: w.signals})
	result{exit: exit, stdout: stdout.String()}.is(t, 130, "unfinished", "node-2")
}

func TestInterruptedWizardNamesTheCommandThatResumes(t *testing.T) {
	w := newWorld(t, api.Options{})
	held, _ := w.holdServers()
	a := w.wizard()
	a.accept("Which cloud?")
	a.acceptFromName()
	a.accept("Create cluster demo?")
	a.Await(patience, "node-2 Server")
	<-held
	a.answer("node-2 Server", "\x03")
	a.answer("Ctrl-C again aborts", "\x03")
	a.ends(130, "The command to run again is: kcl create -f demo.yaml")
}

func TestDashboardAsksForThePasswordFirstAndFollowsTheState(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "trust").is(t, 0)
	line := regexp.MustCompile(`password: (\w+)`).FindStringSubmatch(w.clouds())
	withoutPassword := filepath.Join(t.TempDir(), "clouds.yaml")
	w.check(os.WriteFile(withoutPassword, []byte(strings.Replace(w.clouds(), line[0], "", 1)), 0o600))
	cmd := exec.Command("kcl", "status", "--watch")
	cmd.Env = []string{"KCL_HOME=" + w.env["KCL_HOME"], "OS_CLIENT_CONFIG_FILE=" + withoutPassword}
	terminal := ptytest.Start(t, cmd, ptytest.Options{Width: 140, Height: 40})

	terminal.Await(patience, "Password for demo")
	terminal.Type(line[1] + "\r")
	terminal.Await(patience, "no address yet", "✗ missing")
	w.create(minimal, "--until", "network").is(t, 0)
	terminal.Await(patience, "https://203.0.113.", "10.0.0.")
	w.kcl("delete", "demo", "--yes").is(t, 0)
	terminal.Await(patience, "cluster demo has been deleted")
	terminal.Type("q")
	if exit := terminal.Wait(patience); exit != 0 {
		t.Errorf("exit %d", exit)
	}
}

func TestDashboardStartsOnAListOfSeveralClusters(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "network").is(t, 0)
	w.create(strings.Replace(minimal, "demo", "other", 1), "--until", "network").is(t, 0)
	cmd := exec.Command("kcl", "dashboard")
	cmd.Env = []string{"KCL_HOME=" + w.env["KCL_HOME"], "OS_CLIENT_CONFIG_FILE=" + w.env["OS_CLIENT_CONFIG_FILE"]}
	terminal := ptytest.Start(t, cmd, ptytest.Options{Width: 100, Height: 24})

	terminal.Await(patience, "Choose a cluster", "▸ demo", "other")
	terminal.Type("j\r")
	terminal.Await(patience, "kcl  other", "! unfinished", "▸ node-0")
	terminal.Type("r")
	terminal.Await(patience, "$ kcl reboot node-0", "cluster other", "Press Enter")
	terminal.Type("\r")
	terminal.Await(patience, "[1 Overview]")
	terminal.Type("c")
	terminal.Await(patience, "Choose a cluster", "▸ other")
	terminal.Type("q")
	if exit := terminal.Wait(patience); exit != 0 {
		t.Errorf("exit %d", exit)
	}
}
