package live

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/exp/golden"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/tails"
	"example.com/kcl/internal/tui/look"
)

func at(seconds int) time.Time { return time.Date(2030, 1, 2, 10, 0, seconds, 0, time.UTC) }

// quietNodes is a number of nodes whose lines the test supplies.
type quietNodes int

func (q quietNodes) Nodes() (nodes []tails.NodeInfo) {
	for i := range int(q) {
		nodes = append(nodes, tails.NodeInfo{Name: fmt.Sprint("node-", i), Pool: "default", Address: fmt.Sprintf("10.0.%d.%d", i/250, 2+i%250)})
	}
	return nodes
}

func (quietNodes) Follow(context.Context, string, func(node.Entry)) {}

// midRun is a create that has its servers, and is at work on the nodes.
func midRun(nodes quietNodes, width, height int) (*screen, *runBoard) {
	b := &runBoard{title: "create demo"}
	s := newScreen(b, nodes, func() {})
	steps := []engine.StepInfo{{ID: "network", Title: "Network", Phase: "network"}}
	for _, phase := range [][2]string{{"servers", "Server"}, {"flannel", "Downloads"}, {"cluster", "Join"}} {
		for _, n := range nodes.Nodes() {
			for i := range max(int(nodes)/125, 1) {
				steps = append(steps, engine.StepInfo{ID: fmt.Sprint(phase[0], i, n.Name), Title: phase[1], Phase: engine.Phase(phase[0]), Node: n.Name})
			}
		}
	}
	b.run.Apply(engine.Event{Kind: engine.RunStarted, Steps: steps})
	for _, step := range steps {
		switch step.Phase {
		case "network", "servers":
			b.run.Apply(engine.Event{Kind: engine.StepStarted, Step: step.ID, Time: at(0)})
			b.run.Apply(engine.Event{Kind: engine.StepDone, Step: step.ID, Time: at(4)})
		case "flannel":
			b.run.Apply(engine.Event{Kind: engine.StepStarted, Step: step.ID, Time: at(5)})
			b.run.Apply(engine.Event{Kind: engine.StepWaiting, Step: step.ID, Progress: "downloading etcd (12.0 MiB, 3.1 MiB/s), installing OS packages"})
		}
	}
	s.Update(tea.WindowSizeMsg{Width: width, Height: height})
	return withLines(s), b
}

// failedRun is midRun with a step that has failed.
func failedRun(width, height int) *screen {
	s, b := midRun(3, width, height)
	b.run.Apply(engine.Event{Kind: engine.StepFailed, Step: "flannel0node-1", Time: at(12), Error: "the download of etcd failed: DNS does not resolve the host"})
	return s
}

func withLines(s *screen) *screen {
	for i, text := range []string{
		"console Cloud-init is running", "etcd " + `{"level":"warn","ts":"now","msg":"slow disk"}`, "kubelet E0102 10:00:00.0 1 a.go:1] no network",
		"flanneld I0102 10:00:00.0 1 main.go:1] Wrote subnet file", "motd " + strings.Repeat("集群🚀", 60),
	} {
		source, message, _ := strings.Cut(text, " ")
		s.journal.Receive(node.Entry{Node: fmt.Sprint("node-", i%3), Time: at(i), Unit: source + ".service", Source: source, Priority: 6, Message: message})
	}
	s.Update(tick(at(17)))
	return s
}

func (s *screen) typed(keys ...string) *screen {
	codes := map[string]rune{"tab": tea.KeyTab, "left": tea.KeyLeft, "up": tea.KeyUp, "enter": tea.KeyEnter, "esc": tea.KeyEscape, "end": tea.KeyEnd}
	for _, key := range keys {
		if code, named := codes[key]; named {
			s.Update(tea.KeyPressMsg{Code: code})
			continue
		}
		for _, r := range key {
			s.Update(tea.KeyPressMsg{Code: r, Text: string(r)})
		}
	}
	return s
}

func (s *screen) text() string { return ansi.Strip(s.View().Content) }

func first[A, B any](a A, _ B) A { return a }

func TestGoldenViews(t *testing.T) {
	light := first(midRun(3, 80, 24))
	light.theme = look.NewTheme(false)
	for name, view := range map[string]string{
		"run-80x24":     first(midRun(3, 80, 24)).text(),
		"run-140x40":    first(midRun(3, 140, 40)).text(),
		"failed-80x24":  failedRun(80, 24).text(),
		"failed-140x40": failedRun(140, 40).text(),
		"failed-200x60": failedRun(200, 60).text(),
		"run-200x60":    first(midRun(3, 200, 60)).text(),
		"run-500-nodes": first(midRun(500, 80, 24)).text(),
		"zoom":          first(midRun(3, 80, 24)).typed("z", "tab").text(),
		"wrap":          first(midRun(3, 80, 24)).typed("w").text(),
		"help":          first(midRun(3, 80, 24)).typed("?").text(),
		"colours-dark":  first(midRun(3, 80, 24)).View().Content,
		"colours-light": light.View().Content,
	} {
		t.Run(name, func(t *testing.T) { golden.RequireEqual(t, view) })
	}
}

func TestEverySizeIsFilledExactly(t *testing.T) {
	for _, s := range []*screen{first(midRun(3, 1, 1)), first(midRun(60, 1, 1)).typed("left", "/"), newScreen(&runBoard{}, nil, nil)} {
		for width := 0; width < 210; width += 13 {
			for height := 0; height < 64; height += 4 {
				s.Update(tea.WindowSizeMsg{Width: width, Height: height})
				lines := s.lines()
				if width >= minWidth && height >= minHeight && len(lines) != height {
					t.Fatalf("%dx%d has %d lines", width, height, len(lines))
				}
				for _, line := range lines {
					if ansi.StringWidth(line) != width {
						t.Fatalf("%dx%d has the line %q", width, height, line)
					}
				}
			}
		}
	}
}

func TestKeysChooseLines(t *testing.T) {
	all := []string{"Cloud-init", "slow disk", "no network", "Wrote subnet"}
	for _, c := range []struct {
		keys []string
		want string
	}{
		{nil, "Cloud-init,slow disk,no network,Wrote subnet"},
		{[]string{"tab"}, "Cloud-init,Wrote subnet"},
		{[]string{"left"}, "no network"},
		{[]string{"tab", "a"}, "Cloud-init,slow disk,no network,Wrote subnet"},
		{[]string{"e"}, "no network"},
		{[]string{"u", "flannel", "enter"}, "Wrote subnet"},
		{[]string{"/", "SLOW", "enter"}, "slow disk"},
		{[]string{"/", "q", "esc", "e", "esc"}, "Cloud-init,slow disk,no network,Wrote subnet"},
	} {
		text := first(midRun(3, 80, 24)).typed(c.keys...).text()
		var shown []string
		for _, line := range all {
			if strings.Contains(text, line) {
				shown = append(shown, line)
			}
		}
		if strings.Join(shown, ",") != c.want {
			t.Errorf("%q shows %q", c.keys, shown)
		}
	}
}

func (s *screen) count(from, to int) *screen {
	for i := from; i < to; i++ {
		s.journal.Receive(node.Entry{Node: "node-1", Priority: 6, Message: fmt.Sprintf("<%d>", i)})
	}
	s.Update(tick(at(20)))
	return s
}

func TestPauseHoldsLinesThatAreLongGoneAndDropsAreCounted(t *testing.T) {
	const maxWaiting = 10_000
	s := first(midRun(3, 80, 24)).count(0, 50).typed("up", "up").count(50, 50+maxWaiting+7)
	if text := s.text(); !strings.Contains(text, "<47>") || strings.Contains(text, "<48>") || !strings.Contains(text, "7 dropped · paused, 2 back") {
		t.Errorf("paused:\n%s", text)
	}
	if text := s.typed("end").text(); !strings.Contains(text, fmt.Sprintf("<%d>", 49+maxWaiting)) {
		t.Errorf("going on:\n%s", text)
	}
	if text := s.typed("tab").text(); !strings.Contains(text, "Wrote subnet") {
		t.Errorf("a noisy node pushed a quiet one's lines out:\n%s", text)
	}
}

func TestEscapeSequencesAreShownAndNeverObeyed(t *testing.T) {
	const evil = "\x1b]0;x\a\x1b[2J\u009b\r\n"
	s, steps := midRun(3, 200, 60)
	steps.title += evil
	steps.run.Apply(engine.Event{Kind: engine.StepFailed, Step: "network", Error: evil})
	steps.run.All.Steps[1].Title = evil
	s.journal.Receive(node.Entry{Node: "node-0", Source: evil, Message: evil})
	s.Update(tick(at(20)))
	view := s.View().Content
	if strings.ContainsAny(view, "\a\u009b\r") || strings.Contains(view, "\x1b[2J") || !strings.Contains(view, `\x1b]0;x\a`) || strings.Count(view, "\n") != 59 {
		t.Errorf("%q", view)
	}
}
