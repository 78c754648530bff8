package dashboard

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	uv "github.com/charmbracelet/ultraviolet"
	"github.com/charmbracelet/x/ansi"
	"github.com/charmbracelet/x/exp/golden"

	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tui/look"
)

// everyView returns each tab, the help and the list of clusters.
func everyView(c *fakeCluster, width, height int, dark bool) (views []string) {
	d := watch(c, width, height)
	d.theme = look.NewTheme(dark)
	for _, key := range "12345678?" {
		views = append(views, d.typed(string(key)).View().Content)
	}
	other := status.Summary{Name: "staging", ID: "fedcba9876543210", Cloud: "cloud", Project: "test", Region: "south", Engine: "swarm", Version: "29.10.1", Nodes: 3}
	list := picker{clusters: []status.Summary{c.overview.Summary, other}, theme: d.theme, width: width, height: height}
	return append(views, list.View().Content)
}

func TestGoldenViews(t *testing.T) {
	for state, cluster := range map[string]func() *fakeCluster{"healthy": func() *fakeCluster { return healthyCluster(5) }, "broken": brokenCluster} {
		for _, size := range [][2]int{{80, 24}, {140, 40}, {200, 60}} {
			dark, light := strings.Join(everyView(cluster(), size[0], size[1], true), "\n\n"), strings.Join(everyView(cluster(), size[0], size[1], false), "\n\n")
			t.Run(fmt.Sprintf("%s-%dx%d", state, size[0], size[1]), func(t *testing.T) {
				golden.RequireEqual(t, ansi.Strip(dark))
				if ansi.Strip(light) != ansi.Strip(dark) {
					t.Error("the light theme has another text")
				}
			})
			// The colors do not depend on the size.
			if size[0] == 80 {
				t.Run(state+"-dark", func(t *testing.T) { golden.RequireEqual(t, dark) })
				t.Run(state+"-light", func(t *testing.T) { golden.RequireEqual(t, light) })
			}
		}
	}
	t.Run("no-api", func(t *testing.T) {
		golden.RequireEqual(t, ansi.Strip(strings.Join(everyView(clusterWithoutAPI(), 80, 24, true)[:3], "\n\n")))
	})
	t.Run("500-nodes", func(t *testing.T) { golden.RequireEqual(t, watch(healthyCluster(500), 80, 24).text()) })
}

func TestEverySizeIsFilledExactly(t *testing.T) {
	for _, d := range []*Dashboard{watch(brokenCluster(), 1, 1), watch(healthyCluster(70), 1, 1)} {
		for _, key := range "12345678" {
			d.typed(string(key))
			for _, size := range [][2]int{{0, 0}, {59, 30}, {minWidth, minHeight}, {61, 17}, {80, 24}, {129, 35}, {wideFrom, 16}, {131, 36}, {201, 61}} {
				d.Update(tea.WindowSizeMsg{Width: size[0], Height: size[1]})
				lines := strings.Split(d.typed("j").View().Content, "\n")
				if size[0] >= minWidth && len(lines) != size[1] || slices.ContainsFunc(lines, func(line string) bool { return ansi.StringWidth(line) != size[0] }) {
					t.Fatalf("tab %c at %v:\n%s", key, size, d.text())
				}
			}
		}
	}
}

func TestNothingIsCutWhileThereAreRowsToSpare(t *testing.T) {
	for _, size := range [][2]int{{80, 60}, {140, 40}, {200, 60}} {
		for _, view := range append(everyView(brokenCluster(), size[0], size[1], true), everyView(healthyCluster(5), size[0], size[1], true)...) {
			if strings.Contains(view, "…") {
				t.Errorf("at %v:\n%s", size, ansi.Strip(view))
			}
		}
	}
}

func TestKeysRequestCommandsForTheSelectedNode(t *testing.T) {
	for _, c := range []struct {
		keys []string
		want Request
	}{
		{[]string{"r"}, Request{Command: "reboot", Node: "node-3"}},
		{[]string{"down", "R"}, Request{Command: "replace", Node: "node-4"}},
		{[]string{"2", "g", "s"}, Request{Command: "ssh", Node: "node-0"}},
		{[]string{"down", "2", "d"}, Request{Command: "drain", Node: "node-4"}},
		{[]string{"2", "/", "CORDON", "enter", "u"}, Request{Command: "uncordon", Node: "node-3"}},
		{[]string{"/", "rsd"}, Request{}},
		{[]string{"/", "absent", "enter", "r"}, Request{}},
		{[]string{"3", "r"}, Request{}},
		{[]string{"8", "r"}, Request{}},
		{[]string{"c"}, Request{}},
	} {
		if got := watch(brokenCluster(), 80, 24).typed(c.keys...).request; got != c.want {
			t.Errorf("%q requests %+v", c.keys, got)
		}
	}
}

func TestTheSelectionStaysOnItsNodeWhenAnotherBreaks(t *testing.T) {
	for keys, want := range map[string]string{"": "node-0", "j": "node-1"} {
		c := healthyCluster(5)
		d := watch(c, 80, 24).typed(keys)
		c.overview.Nodes[4].Node = "NotReady"
		if got := d.pass(time.Minute).typed("r").request.Node; got != want {
			t.Errorf("after %q, the reboot is for %s", keys, got)
		}
	}
}

func TestLogsOpenOnTheSelectedNode(t *testing.T) {
	text := watch(healthyCluster(5), 80, 24).typed("down", "enter").text()
	if !strings.Contains(text, "[8 Logs]") || !strings.Contains(text, "no network") || strings.Contains(text, "Wrote subnet") {
		t.Error(text)
	}
}

func TestAFailedReadingIsNotShownAsHealthy(t *testing.T) {
	c := healthyCluster(5)
	d := watch(c, 80, 24)
	c.overviewErr = errors.New("the state cannot be read")
	if text := d.pass(time.Minute).text(); strings.Contains(text, "healthy") || !strings.Contains(text, "? not known 60s ago") || !strings.Contains(text, "the state cannot be read") {
		t.Error(text)
	}
	if text := d.typed("2", "r").text(); strings.Contains(text, "Ready") || !strings.Contains(text, "the state cannot be read") || d.request.Command != "" {
		t.Error(d.request, text)
	}
	c.overviewErr = status.ErrNodesChanged
	if !d.pass(time.Minute).request.Reopen {
		t.Error("the dashboard does not ask for the changed nodes")
	}
}

func TestOnlyWhatIsInViewIsRead(t *testing.T) {
	c := healthyCluster(500)
	d := watch(c, 80, 24).typed("2", "end").pass(time.Minute)
	if c.cloudReadings != 0 || len(c.measured) != measuredNodes || !slices.Contains(c.measured, "node-499") {
		t.Errorf("%d readings of the cloud, and of the nodes %v", c.cloudReadings, c.measured)
	}
	if text := d.typed("5", "end").pass(time.Second).typed("end").text(); c.cloudReadings != 1 || !strings.Contains(text, "demo-node-499") {
		t.Errorf("%d readings of the cloud:\n%s", c.cloudReadings, text)
	}
}

func TestEscapeSequencesAreShownAndNeverObeyed(t *testing.T) {
	const evil = "\x1b]0;x\a\x1b[2J\u009b\r\n"
	c := brokenCluster()
	o := &c.overview
	for _, text := range []*string{
		&o.Project, &o.Version, &o.API, &o.Credential, &o.Conditions[0].Reason, &o.Conditions[0].Fix, &o.Members[0].Error, &o.Nodes[4].Server, &o.Nodes[0].ServerID,
		&o.Agent.Activity, &o.Agent.Events[0].Message, &c.trouble.Unhealthy[0].Message, &c.trouble.Warnings[0].Object, &c.cloud.Resources[0].Name, &c.history[0].Who,
	} {
		*text = evil
	}
	for _, height := range []int{24, 60} {
		for _, view := range everyView(c, 200, height, true)[:8] {
			if strings.ContainsAny(view, "\a\u009b\r") || strings.Contains(view, "\x1b[2J") || !strings.Contains(view, `\x1b]0;x\a`) || strings.Count(view, "\n") != height-1 {
				t.Errorf("%q", view)
			}
		}
	}
}

// BenchmarkFrame draws the Nodes tab on a screen of 200 by 60, and turns it into cells as the renderer does.
func BenchmarkFrame(b *testing.B) {
	for _, size := range []int{50, 500} {
		b.Run(fmt.Sprint(size, "-nodes"), func(b *testing.B) {
			d, cells := watch(healthyCluster(size), 200, 60).typed("2"), uv.NewScreenBuffer(200, 60)
			for b.Loop() {
				uv.NewStyledString(d.View().Content).Draw(cells, cells.Bounds())
			}
		})
	}
}
