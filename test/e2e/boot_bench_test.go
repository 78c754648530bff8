//go:build linux && e2e && bench

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/report"
	"example.com/kcl/internal/testkit/figures"
)

const bootRounds = 3

// BenchmarkBoot races kcl and a plain script from no server to Ready nodes, in turns, on one network and image.
func BenchmarkBoot(b *testing.B) {
	for _, size := range [][2]int{{1, 2}, {3, 3}} {
		b.Run(fmt.Sprintf("%d+%d", size[0], size[1]), func(b *testing.B) {
			c, t := newCluster(b, startDemoLab(b, "--baked-image"), "race", size[0]+size[1], ""), figures.Set{}
			c.write(b, "spec.yaml", fmt.Sprintf("name: race\nimage: debian-12-baked\nflavor: m1.medium\n"+
				"controlPlane: {count: %d}\nworkers: [{count: %d}]\n", size[0], size[1])+map[int]string{3: "api: {endpoint: nodes}\n"}[size[0]])
			for round := range bootRounds + 1 {
				// The first round only warms the sandbox up.
				into := map[bool]figures.Set{true: t, false: {}}[round > 0]
				keys := c.timedCreate(b, "--until", "network").Path[0].Lag
				into.Add("script-s", c.bootByScript(b, size[0]).Seconds())
				c.bootByKcl(b, into, keys)
				c.changeNothing(b, into)
				c.kcl(b, "delete", c.name, "--yes").ok(b)
			}
			t.Report(b)
			t.Ratio(b, "kcl-s", "script-s")
		})
	}
}

// timedRun is what a create told of its time.
type timedRun struct {
	report.Timings
	// ready has the times at which nodes became Ready.
	ready []time.Time
}

func (c *cluster) timedCreate(b *testing.B, flags ...string) (run timedRun) {
	for line := range strings.Lines(c.create(b, append(flags, "--timings", "-o", "json")...).ok(b)) {
		var event struct {
			Kind, Step string
			Time       time.Time
		}
		switch must(0, json.Unmarshal([]byte(line), &event)); {
		case event.Kind == "step.done" && strings.HasPrefix(event.Step, "ready/"):
			run.ready = append(run.ready, event.Time)
		case event.Kind == "timings":
			must(0, json.Unmarshal([]byte(line), &run.Timings))
		}
	}
	return run
}

// bootByKcl adds the seconds that its keys took, which were made with the network.
func (c *cluster) bootByKcl(b *testing.B, t figures.Set, keys float64) {
	began := time.Now()
	run := c.timedCreate(b)
	if len(run.ready) != c.nodes {
		b.Fatalf("%d nodes became Ready", len(run.ready))
	}
	ready := run.ready[c.nodes-1].Sub(began).Seconds() + keys
	t.Add("kcl-s", ready)
	t.Add("kcl-verified-s", run.Total+keys)
	t.Add("kcl-lag-%", 100*(run.Lag+keys)/(run.Total+keys))
	var path []string
	for _, leg := range run.Path {
		path = append(path, fmt.Sprintf("%s %.1f", leg.Step, leg.Seconds))
	}
	b.Logf("Ready after %.1f: keys %.1f, %s", ready, keys, strings.Join(path, ", "))
}

func (c *cluster) changeNothing(b *testing.B, t figures.Set) {
	for range 3 {
		began := time.Now()
		c.kcl(b, "apply", "--yes", "-f", "spec.yaml").is(b, 0, "Nothing to change")
		t.Add("apply-s", time.Since(began).Seconds())
		began = time.Now()
		c.kcl(b, "status").ok(b)
		t.Add("status-s", time.Since(began).Seconds())
	}
}
