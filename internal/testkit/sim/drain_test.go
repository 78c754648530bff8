package sim

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/drain"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/statesync"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/testkit/fakecluster"
)

func drainCommand(name string) command {
	return command{line: "drain " + name, nodes: []string{name}, size: 10, plan: drain.Plan}
}

func uncordonCommand(name string) command {
	return command{line: "uncordon " + name, nodes: []string{name}, size: 10,
		plan: func(ctx context.Context, env session.Env, target operation.Target, _ rollout.Options) (*operation.Operation, error) {
			return drain.PlanUncordon(ctx, env, target)
		}}
}

func (q *sequence) isDrained(name string, want bool) {
	q.site.change(func() {
		drained := slices.ContainsFunc(q.site.world.Nodes(), func(n fakecluster.Node) bool { return n.Name == clusterName+"-"+name && n.Cordoned && n.Pods == 0 })
		if drained != want {
			q.violation("%s is drained: %v, want %v", name, drained, want)
		}
	})
	if shown := slices.ContainsFunc(q.status().Nodes, func(n status.NodeStatus) bool { return n.Name == name && n.Cordoned }); shown != want {
		q.violation("the status shows %s as cordoned: %v, want %v", name, shown, want)
	}
}

func TestADrainedNodeStaysDrainedUntilItIsUncordoned(t *testing.T) {
	onBothEngines(t, 1, 3, func(q *sequence) {
		for _, name := range []string{"node-1", "node-0"} {
			q.finish(drainCommand(name), true)
			q.isDrained(name, true)
			for _, other := range []command{repairCommand(), rebootCommand(name)} {
				q.finish(other, false)
				q.isDrained(name, true)
			}
			q.finish(uncordonCommand(name), false)
			q.isDrained(name, false)
		}
		q.checkAgreement()
	})
}

func TestTheControlPlaneKeepsTheHistoryThroughItsReplacement(t *testing.T) {
	onBothEngines(t, 1, 1, func(q *sequence) {
		q.finish(rebootCommand("node-1"), false)
		q.finish(replaceCommand("node-0"), false)
		q.withCluster(func(ctx context.Context, c *existing.Cluster) error {
			// A colleague's state directory has no history.
			if err := os.Remove(filepath.Join(c.Store.Dir(), "history.jsonl")); err != nil {
				return err
			}
			var runs []string
			for _, e := range statesync.ReadHistory(ctx, c.Clients) {
				if runs = append(runs, e.Operation+" "+e.Outcome); !strings.Contains(e.Who, "@") {
					q.violation("%s was run by %q", e.Operation, e.Who)
				}
			}
			if got := strings.Join(runs, ", "); got != "replace done, reboot done, create done" {
				q.violation("the history is %q", got)
			}
			return nil
		})
	})
}
