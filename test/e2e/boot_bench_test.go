//go:build linux && e2e && bench

package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/figures"
)

const bootRounds = 3

// BenchmarkBoot races kcl and a plain script from no server to Ready nodes, in turns, on one network and image.
func BenchmarkBoot(b *testing.B) {
	for _, size := range [][2]int{{1, 2}, {3, 3}} {
		b.Run(fmt.Sprintf("%d+%d", size[0], size[1]), func(b *testing.B) {
			c, t := newCluster(b, startLab(b, "--baked-image"), "race", size[0]+size[1], ""), figures.Set{}
			c.write(b, "spec.yaml", fmt.Sprintf("name: race\nimage: debian-12-baked\nflavor: m1.medium\n"+
				"controlPlane: {count: %d}\nworkers: [{count: %d}]\n", size[0], size[1])+map[int]string{3: "api: {endpoint: nodes}\n"}[size[0]])
			for range bootRounds {
				c.create(b, "--until", "network").ok(b)
				t.Add("script-s", c.bootByScript(b, size[0]).Seconds())
				c.bootByKcl(b, t)
				c.changeNothing(b, t)
				c.kcl(b, "delete", c.name, "--yes").ok(b)
			}
			t.Report(b)
			t.Ratio(b, "kcl-s", "script-s")
		})
	}
}

func (c *cluster) bootByKcl(b *testing.B, t figures.Set) {
	began, ready := time.Now(), map[string]time.Time{}
	var last time.Time
	for line := range strings.Lines(c.create(b, "--timings", "-o", "json").ok(b)) {
		var event struct {
			Kind, Step string
			Time       time.Time
			Total, Lag float64
			Path       []struct {
				Step    string
				Seconds float64
			}
		}
		switch must(0, json.Unmarshal([]byte(line), &event)); {
		case event.Kind == "step.done" && strings.HasPrefix(event.Step, "ready/"):
			ready[event.Step], last = event.Time, event.Time
		case event.Kind == "timings":
			t.Add("kcl-verified-s", event.Total)
			t.Add("kcl-lag-%", 100*event.Lag/event.Total)
			var path []string
			for _, leg := range event.Path {
				path = append(path, fmt.Sprintf("%s %.1f", leg.Step, leg.Seconds))
			}
			b.Log(strings.Join(path, ", "))
		}
	}
	if len(ready) != c.nodes {
		b.Fatalf("these nodes became Ready: %v", ready)
	}
	t.Add("kcl-s", last.Sub(began).Seconds())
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
