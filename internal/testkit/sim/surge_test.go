package sim

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/replace"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
)

func replaceWorkersCommand(maxSurge string) command {
	c := upgradeCommand(reconcile.Upgrades{Flavor: "m1.large", Pool: "default"})
	c.maxSurge = maxSurge
	return c
}

// extremes holds the least capacity and the most servers that a pool has had.
type extremes struct{ inService, servers int }

// watchWorkers runs the function, and returns the extremes of the workers meanwhile.
func (q *sequence) watchWorkers(run func()) extremes {
	world, seen := q.site.world, extremes{inService: q.file.workers}
	q.site.change(func() {
		q.site.monitor.watch = func() {
			seen = extremes{min(seen.inService, workersInService(world)), max(seen.servers, len(world.Servers)-q.file.controlPlane)}
		}
	})
	run()
	q.site.change(func() { q.site.monitor.watch = nil })
	return seen
}

func (q *sequence) expectWorkers(want extremes, run func()) {
	if got := q.watchWorkers(run); got != want {
		q.violation("the workers' extremes were %+v, want %+v", got, want)
	}
}

func TestASurgeKeepsThePoolAtFullCapacity(t *testing.T) {
	onBothEngines(t, 1, 5, func(q *sequence) {
		q.expectWorkers(extremes{inService: 5, servers: 8}, func() { q.finish(replaceWorkersCommand("50%"), false) })
		q.checkAgreement()
	})
}

func TestThePoolsKeyCanTurnTheSurgeOff(t *testing.T) {
	file := swarmFile(1, 3)
	file.morePool = ", maxSurge: 0"
	simulate(t, 1, func(q *sequence) {
		q.play(file, func() {
			q.expectWorkers(extremes{inService: 2, servers: 3}, func() { q.finish(replaceWorkersCommand(""), false) })
		})
	})
}

// With eight workers, the quota of servers has room for three more, and a server group for two.
func TestASurgeStaysWithinTheQuotas(t *testing.T) {
	t.Parallel()
	for antiAffinity, room := range map[string]int{spec.AntiAffinityNone: 3, spec.AntiAffinitySoft: 2} {
		t.Run(antiAffinity, func(t *testing.T) {
			file := swarmFile(1, 8)
			file.more = ", antiAffinity: " + antiAffinity
			simulate(t, 1, func(q *sequence) {
				q.play(file, func() {
					q.expectWorkers(extremes{inService: 8, servers: 8 + room}, func() { q.finish(replaceWorkersCommand("100%"), false) })
					if told := strings.Join(q.site.warnings.lines, "\n"); !strings.Contains(told, fmt.Sprint(room, " at a time instead of 8")) {
						q.violation("the warnings were %q", told)
					}
				})
			})
		})
	}
}

// resourceCounts counts what the cloud has, by kind.
func (q *sequence) resourceCounts() map[string]int {
	counts := map[string]int{}
	for _, r := range q.site.cloud.Resources() {
		counts[r.Kind]++
	}
	return counts
}

// The name makes scripts/unit.sh run this without the race detector.
func TestASurgeThatIsKilledAtAnyOfItsChangesLeaksNothing(t *testing.T) {
	t.Parallel()
	// The replacement makes a few more changes than this, in its final verification. The orchestrators take turns.
	const changes = 148
	files := []clusterFile{swarmFile(1, 3), kubernetesFile(1, 3)}
	for at := 1; at <= changes; at++ {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			simulate(t, 1, func(q *sequence) {
				q.play(files[at%2], func() { q.killAndResumeSurge(at) })
			})
		})
	}
}

func (q *sequence) killAndResumeSurge(at int) {
	before, c := q.resourceCounts(), replaceWorkersCommand("2")
	q.expectWorkers(extremes{inService: 3, servers: 5}, func() {
		if killed, _ := q.run(c, map[int]func(*process){at: (*process).kill}); !killed {
			q.violation("the command had to be killed")
		}
		q.finish(c, false)
	})
	if after := q.resourceCounts(); !maps.Equal(after, before) {
		q.violation("the cloud had %v, and has %v", before, after)
	}
	q.checkAgreement()
}

func TestASurgeCanBeResumedInSmallerBatches(t *testing.T) {
	onBothEngines(t, 1, 4, func(q *sequence) {
		q.killWhen(replaceWorkersCommand("4"), "node-8", isReady)
		q.finish(replaceWorkersCommand("1"), false)
		q.checkAgreement()
	})
}

func TestAReplaceInSmallerBatchesNeedsNoFurtherConfirmation(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.play(swarmFile(1, 3), func() {
			c := replaceCommand("node-1")
			c.nodes, c.maxSurge = []string{"node-1", "node-2", "node-3"}, "3"
			q.killWhen(c, "node-6", isReady)
			c.maxSurge = "1"
			c.plan = func(ctx context.Context, env session.Env, target operation.Target, opts rollout.Options) (*operation.Operation, error) {
				op, err := replace.Plan(ctx, env, target, opts)
				if err == nil {
					q.must(op.Plan.RefuseUnrequested())
				}
				return op, err
			}
			q.finish(c, false)
			q.checkAgreement()
		})
	})
}

func TestTheNodesOfABatchTakeTurnsUnderAPDB(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.play(kubernetesFile(1, 4), func() {
			world, c := q.site.world, replaceWorkersCommand("4")
			q.site.change(func() {
				world.Deploy(8)
				world.Kubernetes.MaxDisrupted = new(0)
			})
			if _, err := q.run(c, nil); err == nil || !strings.Contains(err.Error(), "disruption budget") || q.lastRunTook > rollout.DefaultDrainTimeout+time.Minute {
				q.violation("a PDB that allows nothing had to stop the run after one drain timeout, and after %s the error is %v", q.lastRunTook, err)
			}
			// Eight pods in turn take longer than one drain timeout.
			q.site.change(func() { world.Kubernetes.MaxDisrupted, world.Timing.PodStop = new(1), rollout.DefaultDrainTimeout/5 })
			q.finish(c, false)
			q.checkAgreement()
		})
	})
}
