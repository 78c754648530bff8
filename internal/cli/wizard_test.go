//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/testkit/ptytest"
)

const (
	wizardPatience = 30 * time.Second
	enterKey       = "\r"
	backKey        = "\x1b[Z"
	downKey        = "\x1b[B"
	quotaKey       = "\t"
)

// asked is someone who runs kcl create on a terminal, in a directory of their own.
type asked struct {
	*ptytest.Terminal
	t   *testing.T
	cmd *exec.Cmd
}

func startWizard(t *testing.T, env map[string]string, flags ...string) asked {
	cmd := exec.Command("kcl", append([]string{"create"}, flags...)...)
	cmd.Dir = t.TempDir()
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return asked{ptytest.Start(t, cmd, ptytest.Options{Width: 80, Height: 24}), t, cmd}
}

func (w *world) wizard() asked { return startWizard(w.T, w.env, "--until", "servers") }

// answer types keys once the question is on the screen.
func (a asked) answer(question, keys string) {
	a.t.Helper()
	a.Await(wizardPatience, question)
	a.Type(keys)
}

// accept takes the default of each question.
func (a asked) accept(questions ...string) {
	a.t.Helper()
	for _, question := range questions {
		a.answer(question, enterKey)
	}
}

func (a asked) acceptFromName() {
	a.t.Helper()
	a.accept("cluster's name?", "Which engine?", "Which image?")
	a.acceptFromFlavor()
}

func (a asked) acceptFromFlavor() {
	a.t.Helper()
	a.accept("Which flavor?", "control-plane nodes?", "How many workers?", "Which external network?", "Who may reach", "Change anything else?")
}

// ends demands an exit code, a restored terminal, and each text in what was written.
func (a asked) ends(exit int, texts ...string) {
	a.t.Helper()
	if got := a.Wait(wizardPatience); got != exit {
		a.t.Fatalf("want exit %d, got %d:\n%s", exit, got, a.Screen())
	}
	for _, text := range texts {
		a.AwaitThat(wizardPatience, text, func(string) bool { return strings.Contains(a.Raw(), text) })
	}
}

func (a asked) saved(name string) string {
	text, _ := os.ReadFile(filepath.Join(a.cmd.Dir, name))
	return string(text)
}

func TestWizardEnterOnEveryDefaultMakesACluster(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	a := w.wizard()
	a.accept("Which cloud?")
	a.acceptFromName()
	a.Await(wizardPatience, "trust, a trustee is set up", "open to every address", "3+3/10", "demo-2.yaml")
	a.accept("Create cluster demo-2?")
	a.ends(0, "kcl create -f demo-2.yaml --os-region-name RegionOne --until servers --yes", "has passed the servers phase")
	if got := len(w.added("server")); got != 6 {
		t.Errorf("the two clusters have %d servers", got)
	}
	w.create(a.saved("demo-2.yaml")).is(t, 0, "Nothing to change")
}

func TestWizardNeedsAreWhatACreateTakes(t *testing.T) {
	w := newWorld(t, api.Options{})
	// Neutron adds the project's default group when it first lists them.
	w.create(minimal).is(t, 0)
	figures := func() (all [][]string) {
		a := w.wizard()
		a.accept("Which cloud?")
		a.acceptFromName()
		a.answer("Create cluster", quotaKey)
		return regexp.MustCompile(`(\d+)\+(\d+)/`).FindAllStringSubmatch(a.Await(wizardPatience, "Create cluster", "sec. rules"), -1)
	}
	before := figures()
	w.create(strings.Replace(minimal, "demo", "second", 1)).is(t, 0)
	after := figures()
	if len(before) != 10 || len(after) != 10 {
		t.Fatalf("the reviews show %q and %q", before, after)
	}
	for i := range before {
		var used, needed int
		_, err := fmt.Sscanf(before[i][0], "%d+%d", &used, &needed)
		w.check(err)
		if fmt.Sprint(used+needed) != after[i][1] {
			t.Errorf("quota %d was %s, and after a create is %s", i, before[i][0], after[i][0])
		}
	}
}

func TestWizardValidatesAndGoesBack(t *testing.T) {
	w := newWorld(t, api.Options{})
	a := startWizard(t, w.env, "--dry-run")
	a.accept("Which cloud?")
	a.answer("cluster's name?", "Bad"+enterKey)
	a.answer("cannot be part of a host name", "\x15first"+enterKey)
	a.answer("Which engine?", backKey)
	a.answer("first-node-0", "no"+enterKey)
	a.accept("Which engine?", "Which image?")
	a.answer("Which flavor?", "small"+enterKey)
	a.answer("cannot be used: too small", "\x15large"+enterKey)
	a.accept("control-plane nodes?")
	a.answer("How many workers?", "1"+enterKey)
	a.accept("Which external network?")
	a.answer("Who may reach", "192.0.2.7, 198.51.100.0/24"+enterKey)
	a.accept("Change anything else?")
	a.Await(wizardPatience, "192.0.2.7/32 198.51.100.0/24", "1 × m1.large")
	a.Resize(200, 60)
	a.Await(wizardPatience, "Cluster file", `name: "no"`)
	a.accept("print the plan of no?")
	a.ends(0, "--dry-run", "Plan: create cluster no")
	w.isUntouched()
	if file := a.saved("no.yaml"); !strings.Contains(file, "flavor: m1.large") {
		t.Errorf("the file is %q", file)
	}
}

func TestWizardsOptionsReachAPlanThatFitsTheScreen(t *testing.T) {
	w := newWorld(t, api.Options{})
	a := startWizard(t, w.env, "--dry-run")
	a.accept("Which cloud?", "cluster's name?", "Which engine?", "Which image?", "Which flavor?")
	a.accept("control-plane nodes?", "How many workers?", "Which external network?", "Who may reach")
	older := releases.All()[len(releases.All())-2].Patch
	a.answer("Change anything else?", downKey+enterKey)
	a.answer("Which Kubernetes version?", older+enterKey)
	a.answer("Change anything else?", strings.Repeat(downKey, 5)+enterKey)
	a.answer("pool's name?", "batch"+enterKey)
	a.answer("Which flavor for pool batch?", "small"+enterKey)
	a.accept("How many workers in pool batch?", "Change anything else?", "print the plan")
	a.ends(0, "steps remaining")
	a.Await(wizardPatience, "Plan: create cluster demo", older, "Pool batch", "1 × m1.small", "steps remaining")
	w.isUntouched()
}

func TestWizardMakesASwarm(t *testing.T) {
	w := newWorld(t, api.Options{})
	a := startWizard(t, w.env, "--dry-run")
	a.accept("Which cloud?", "cluster's name?")
	a.answer("Which engine?", downKey+enterKey)
	a.accept("Which image?", "Which flavor?")
	a.answer("How many managers?", downKey+enterKey)
	a.accept("How many workers?", "Which external network?", "Who may reach", "Change anything else?")
	a.Await(wizardPatience, "Docker Swarm", "0+5/10")
	a.accept("print the plan")
	a.ends(0, "Plan: create")
	if file := a.saved("demo.yaml"); !strings.Contains(file, "engine: swarm\n") || !strings.Contains(file, "controlPlane:\n  count: 3\n") {
		t.Errorf("the file is %q", file)
	}
}

func TestWizardAsksForAPasswordUntilItIsRight(t *testing.T) {
	w := newWorld(t, api.Options{})
	line := regexp.MustCompile(`password: (\w+)`).FindStringSubmatch(w.clouds())
	w.editClouds(func(text string) string { return strings.Replace(text, line[0], "", 1) })
	a := w.wizard()
	a.accept("Which cloud?")
	a.answer("Password for demo on sandbox", "mistyped"+enterKey)
	a.answer("rejected that password", line[1]+enterKey)
	a.acceptFromName()
	a.accept("Create cluster demo?")
	a.ends(0, "has passed the servers phase")
	if shown := a.Raw() + a.saved("demo.yaml"); strings.Contains(shown, line[1]) || strings.Contains(shown, "mistyped") {
		t.Error("a password was shown or saved")
	}
}

func TestWizardShowsEscapeSequencesHarmlessly(t *testing.T) {
	w := newWorld(t, api.Options{})
	const id = "0b9f1c1e-0000-4000-8000-000000000001"
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/images") {
			cloud.ServeHTTP(rw, r)
			return
		}
		rw.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(rw).Encode(map[string]any{"images": []any{map[string]any{"id": id, "name": "基本\x1b]0;owned\a", "status": "active", "disk_format": "raw", "size": 1 << 30}}})
	})
	a := startWizard(t, w.env, "--dry-run")
	a.accept("Which cloud?", "cluster's name?", "Which engine?", `\x1b]0;owned\a`, "Which OS does it hold?")
	a.acceptFromFlavor()
	a.accept("print the plan")
	a.ends(0, "Plan: create")
	if strings.Contains(a.Raw(), "\x1b]0;") {
		t.Error("the sequence reached the terminal")
	}
	if file := a.saved("demo.yaml"); !strings.Contains(file, "image: "+id+"\nos: debian\n") {
		t.Errorf("the file is %q", file)
	}
}

func TestWizardExplainsASlowAndAFailingCloud(t *testing.T) {
	w := newWorld(t, api.Options{})
	release := make(chan struct{})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if !strings.HasSuffix(r.URL.Path, "/images") {
			cloud.ServeHTTP(rw, r)
			return
		}
		select {
		case <-release:
			rw.WriteHeader(http.StatusForbidden)
		case <-r.Context().Done():
		}
	})
	a := w.wizard()
	a.accept("Which cloud?")
	a.answer("Waiting for the images", backKey)
	a.accept("Which cloud?")
	close(release)
	a.Await(wizardPatience, "answered 403", "roles do not allow that")
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if strings.Contains(r.URL.Path, "/quotas/") {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	a.accept("Try again")
	a.acceptFromName()
	a.answer("Create cluster demo?", quotaKey)
	a.Await(wizardPatience, "unknown", "?+1/?", "0+3/10")
}

func TestWizardKeepsWithinTheQuota(t *testing.T) {
	w := newWorld(t, api.Options{Quota: map[string]int{"instances": 2}})
	a := w.wizard()
	a.accept("Which cloud?", "cluster's name?", "Which engine?", "Which image?", "Which flavor?", "control-plane nodes?")
	a.Await(wizardPatience, "How many workers?")
	a.answer("› 1", "5")
	a.accept("over the quota of servers", "Which external network?", "Who may reach", "Change anything else?", "0+6/2", "too little quota left", "Change anything else?")
	a.answer("Create cluster demo?", "\x03")
	a.ends(130, "interrupted")
	w.isUntouched()
	if a.saved("demo.yaml") != "" {
		t.Error("a file was saved after Ctrl-C")
	}
}

func TestWizardAsksForOneOfSeveralRegions(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.editClouds(func(text string) string {
		return strings.ReplaceAll(text, "region_name: RegionOne", "regions: [Gone, {name: RegionOne}]")
	})
	a := startWizard(t, w.env, "--dry-run")
	a.accept("Which cloud?", "Which region?")
	a.answer(`has no region "Gone"`, backKey)
	a.answer("Which region?", "regionone"+enterKey)
	a.acceptFromName()
	a.accept("print the plan")
	a.ends(0, "--os-region-name RegionOne --dry-run", "Plan: create")
}

func TestWizardEndsOnSIGTERM(t *testing.T) {
	w := newWorld(t, api.Options{})
	a := w.wizard()
	a.Await(wizardPatience, "Which cloud?")
	w.check(a.cmd.Process.Signal(syscall.SIGTERM))
	a.ends(130, "interrupted")
}

func TestWizardOnADumbTerminalWritesPlainLines(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.env["TERM"] = "dumb"
	a := w.wizard()
	a.accept("[sandbox] >", "[demo] >")
	a.answer("Which engine?", "<\rplain\r\r\r1\r")
	a.answer("cannot be used: too small", "large\r")
	a.accept("control-plane nodes?", "[2] >", "[public] >", "[anyone] >", "[Continue] >", "[yes] >")
	a.ends(0, "3/10", "2 × m1.large", "Cluster plain has passed the servers phase")
	if strings.Contains(a.Raw(), "\x1b") {
		t.Errorf("a control sequence was written: %q", a.Raw())
	}
}

func TestWizardDoesNotStartForJSON(t *testing.T) {
	w := newWorld(t, api.Options{})
	startWizard(t, w.env, "-o", "json").ends(2, "no cluster file was specified")
	w.kcl("create").is(t, 2, "no cluster file was specified")
}

func TestWizardOffersTheSandboxWithoutACloud(t *testing.T) {
	t.Parallel()
	env := map[string]string{"KCL_HOME": t.TempDir(), "KCL_SANDBOX_HOME": t.TempDir(), "OS_CLIENT_CONFIG_FILE": os.DevNull}
	sandbox := func(args ...string) {
		cmd := exec.Command("kcl", append([]string{"sandbox"}, args...)...)
		cmd.Env = []string{"KCL_HOME=" + env["KCL_HOME"], "KCL_SANDBOX_HOME=" + env["KCL_SANDBOX_HOME"]}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%v: %s", err, out)
		}
	}
	t.Cleanup(func() { sandbox("down") })
	if os.Geteuid() == 0 {
		// Root would get real nodes, unless a sandbox runs already.
		sandbox("up", "--no-nodes")
	}
	a := startWizard(t, env)
	a.Await(wizardPatience, "dashboard", "no node will boot")
	a.accept("Use the sandbox", "Which cloud?")
	a.acceptFromName()
	a.accept("Create cluster demo?")
	a.ends(0, `eval "$(kcl sandbox env)"`, "--until servers --yes", "has passed the servers phase")
}
