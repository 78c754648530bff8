package sim

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"

	"example.com/kcl/internal/agent/externalgrpc"
	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/ops/pause"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/testkit/autoscalertest"
	"example.com/kcl/internal/testkit/fakecluster"
)

// agentFile has an autoscaled pool, and repairs after one minute.
func agentFile(controlPlane, workers int) clusterFile {
	file := kubernetesFile(controlPlane, workers)
	file.more, file.morePool = ", autoRepair: true, agent: {repairAfter: 1m}", ", autoscale: {min: 0, max: 20}"
	return file
}

// withAgent plays the life of a cluster that has an agent.
func withAgent(t *testing.T, seed uint64, controlPlane, workers int, step func(*sequence), profiles ...string) {
	simulate(t, seed, func(q *sequence) { q.play(agentFile(controlPlane, workers), func() { step(q) }) }, profiles...)
}

func (q *sequence) autoscaler() autoscalertest.Client {
	stores, err := q.site.home.List(clusterName)
	q.must(err)
	return autoscalertest.New(stores[0].Cluster().Keys[state.KubernetesCA], "default", q.site.agents.dialLeader)
}

// await lets time pass until the condition holds.
func (q *sequence) await(what string, holds func() bool) {
	for began := time.Now(); !q.hasFailed() && !holds(); time.Sleep(time.Second + time.Since(began)/20) {
		if time.Since(began) > 45*time.Minute {
			q.violation("gave up waiting for %s", what)
		}
	}
}

func (q *sequence) awaitJournal(text string) {
	q.await(fmt.Sprintf("%q in the agent's journal", text), func() bool { return q.site.agents.said(text) })
}

func (q *sequence) workers() []*fakecluster.Server {
	return q.servers(func(s *fakecluster.Server) bool { return !s.IsControlPlane() })
}

// withCluster runs a command that takes no lock.
func (q *sequence) withCluster(use func(context.Context, *existing.Cluster) error) {
	ctx, cancel := context.WithCancel(context.Background())
	p := &process{site: q.site, cancel: cancel}
	defer p.exit() //nolint:errcheck // It is never killed.
	c, err := existing.Open(p.env(), clusterName)
	if q.must(err); err == nil {
		defer c.Close()
		c.PullState(ctx)
		q.must(use(ctx, c))
	}
}

func (q *sequence) status() (found status.Status) {
	q.withCluster(func(ctx context.Context, c *existing.Cluster) (err error) {
		found, err = status.Read(ctx, c)
		return err
	})
	return found
}

// settlesAt waits until the pool has that many running instances and the agent is idle. A person must then see a healthy cluster of that size.
func (q *sequence) settlesAt(size int) {
	q.await(fmt.Sprint("a pool of ", size), func() bool {
		instances, err := q.autoscaler().Instances()
		running := !slices.ContainsFunc(instances, func(i *externalgrpc.Instance) bool { return i.Status.State != externalgrpc.Running })
		if err != nil || !running || len(instances) != size || len(q.workers()) != size {
			return false
		}
		found := q.status()
		return found.Healthy && found.Running == nil && len(found.Nodes) == q.file.controlPlane+size
	})
	q.file.workers = size
	q.checkAgreement()
	q.cloudHas(q.file.controlPlane+size, "port", clusterName+"-node-")
}

// shrinkBy asks for the removal of the first workers.
func (q *sequence) shrinkBy(count int) {
	var ids []string
	for _, s := range q.workers()[:count] {
		q.note("the autoscaler removes %s", s.Hostname)
		q.site.agents.locked(func() { q.site.agents.unneeded = append(q.site.agents.unneeded, s.ID) })
		q.patchNode(s, `{"spec": {"taints": [{"key": "`+externalgrpc.DeletionTaint+`", "effect": "NoSchedule"}]}}`)
		ids = append(ids, "openstack:///"+s.ID)
	}
	q.must(q.autoscaler().Delete(ids...))
}

// growTo asks for nodes as the autoscaler does: again after each failure, for as long as the target size is too small.
func (q *sequence) growTo(size int) {
	q.note("the autoscaler wants %d nodes", size)
	q.await(fmt.Sprint(size, " workers"), func() bool {
		q.deleteFailedInstances()
		if target, err := q.autoscaler().TargetSize(); err == nil && target < size {
			_ = q.autoscaler().Increase(size - target) // The next turn asks again.
		}
		instances, _ := q.autoscaler().Instances()
		return len(slices.DeleteFunc(instances, func(i *externalgrpc.Instance) bool { return i.Status.State != externalgrpc.Running })) == size
	})
}

// deleteFailedInstances returns their error codes.
func (q *sequence) deleteFailedInstances() (codes []string) {
	instances, _ := q.autoscaler().Instances() // There may be no leader just now.
	for _, instance := range instances {
		if cause := instance.Status.Error; cause != nil && q.autoscaler().Delete(instance.ID) == nil {
			codes = append(codes, fmt.Sprint(cause.Code, "/", cause.Class))
		}
	}
	return codes
}

// atAgentsWrite makes something happen after that many further writes of an agent to the cloud.
func (q *sequence) atAgentsWrite(count int, happen func(*process)) {
	a := q.site.agents
	a.locked(func() {
		a.afterWrite = func(p *process, _ *http.Request) {
			due := false
			if a.locked(func() { count--; due = count == 0 }); due {
				happen(p)
			}
		}
	})
}

// seeds runs a scenario with each of the first seeds.
func seeds(t *testing.T, count uint64, run func(*testing.T, uint64)) {
	t.Parallel()
	for seed := range count {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { run(t, seed) })
	}
}

func TestAPoolGrowsFromZeroAndShrinksBack(t *testing.T) {
	t.Parallel()
	for _, profiles := range [][]string{nil, {"kolla"}, {"split-zones"}} {
		t.Run(fmt.Sprint(profiles), func(t *testing.T) {
			withAgent(t, 1, 1, 0, func(q *sequence) {
				unchanged := q.file
				q.must(q.autoscaler().Increase(2))
				q.settlesAt(2)
				q.finish(applyCommand(unchanged), false)
				q.settlesAt(2)
				q.shrinkBy(2)
				q.settlesAt(0)
			}, profiles...)
		})
	}
}

func TestSimulatedAgentRacesAPerson(t *testing.T) {
	seeds(t, 12, func(t *testing.T, seed uint64) {
		withAgent(t, seed, 1, 2, func(q *sequence) {
			relabelled := q.file
			relabelled.label = "b"
			commands := []command{applyCommand(relabelled), rebootCommand("node-2"), replaceCommand("node-2"), rotateCommand("ssh"), rotateCommand("credential"), rotateCommand("ca")}
			c := commands[seed/2]
			// Either the agent or the person has the lock first.
			if seed%2 == 0 {
				q.must(q.autoscaler().Increase(2))
				time.Sleep(time.Duration(q.random.IntN(1000)) * time.Millisecond)
				q.finish(c, false)
			} else if _, err := q.run(c, map[int]func(*process){2: func(*process) { go q.autoscaler().Increase(2) }}); err != nil { //nolint:errcheck // growTo asks again.
				q.violation("the command had to succeed")
			}
			q.growTo(4)
			q.settlesAt(4)
			q.shrinkBy(1)
			q.finish(repairCommand(), false)
			q.settlesAt(3)
		})
	})
}

func TestTheAgentWaitsForAnInterruptedCommand(t *testing.T) {
	withAgent(t, 1, 1, 2, func(q *sequence) {
		q.killWhen(replaceCommand("node-1"), "node-1", isCordoned)
		q.must(q.autoscaler().Increase(1))
		q.awaitJournal("is not resized")
		time.Sleep(15 * time.Minute)
		q.cloudHas(4, "server", clusterName)
		q.finish(replaceCommand("node-1"), false)
		q.settlesAt(3)
	})
}

func TestARemovalThatHasWaitedIsDroppedIfTheNodeIsInUseAgain(t *testing.T) {
	withAgent(t, 1, 1, 2, func(q *sequence) {
		q.site.outage.Store(true)
		q.shrinkBy(1)
		q.patchNode(q.workers()[0], `{"spec": {"taints": null}}`)
		q.site.agents.locked(func() { q.site.agents.unneeded = nil })
		q.site.outage.Store(false)
		q.awaitJournal("has not tainted it")
		q.settlesAt(2)
	})
}

func TestSimulatedChangeOfLeaderDuringAScaleUp(t *testing.T) {
	seeds(t, 8, func(t *testing.T, seed uint64) {
		withAgent(t, seed, 3, 0, func(q *sequence) {
			var lost *fakecluster.Server
			q.atAgentsWrite(int(seed)+1, func(p *process) {
				q.note("%s loses power", p.on.Hostname)
				q.site.change(func() { lost = p.on; lost.PowerOff() })
			})
			q.growTo(2)
			var leader *fakecluster.Server
			if q.site.agents.locked(func() { leader = q.site.agents.leader.on }); lost == nil || leader == lost {
				q.violation("another agent had to take over")
				return
			}
			q.finish(repairCommand(), false)
			q.settlesAt(2)
		})
	})
}

func TestSimulatedCloudOutageDuringAResize(t *testing.T) {
	seeds(t, 8, func(t *testing.T, seed uint64) {
		withAgent(t, seed, 1, 1, func(q *sequence) {
			outage := func(*process) {
				q.note("the cloud's APIs are down for 20 minutes")
				q.site.outage.Store(true)
				time.AfterFunc(20*time.Minute, func() { q.site.outage.Store(false) })
			}
			q.atAgentsWrite(int(seed)+1, outage)
			q.growTo(3)
			q.await("the cloud", func() bool { return !q.site.outage.Load() })
			q.settlesAt(3)
			q.atAgentsWrite(int(seed)+1, outage)
			q.shrinkBy(2)
			q.settlesAt(1)
		})
	})
}

// instancesFail demands that so many instances fail for lack of resources, and deletes them as the autoscaler does.
func (q *sequence) instancesFail(count int, code string) {
	var codes []string
	q.await("failed instances", func() bool { codes = append(codes, q.deleteFailedInstances()...); return len(codes) >= count })
	if want := slices.Repeat([]string{fmt.Sprint(code, "/", externalgrpc.OutOfResources)}, count); !slices.Equal(codes, want) {
		q.violation("the instances have failed with %q, want %q", codes, want)
	}
}

func TestANodeWithoutAHostComesBackAsAFailedInstance(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		file := agentFile(1, 0)
		file.morePool += ", zones: [az-1, arm]"
		q.play(file, func() {
			q.must(q.autoscaler().Increase(2))
			q.instancesFail(1, "NoValidHost")
			q.settlesAt(1)
			q.cloudHas(2, "server", clusterName)
		})
	}, "reserved-zone")
}

func TestNodesBeyondTheQuotaComeBackAsFailedInstances(t *testing.T) {
	withAgent(t, 1, 1, 0, func(q *sequence) {
		q.must(q.autoscaler().Increase(instanceQuota + 1))
		q.instancesFail(2, "QuotaExceeded")
		q.settlesAt(instanceQuota - 1)
	})
}

func TestAPausedAgentDoesNothingUntilItIsResumed(t *testing.T) {
	withAgent(t, 1, 1, 2, func(q *sequence) {
		q.withCluster(pause.Pause)
		if q.autoscaler().Increase(1) == nil {
			q.violation("a paused agent has taken a request")
		}
		q.deleteServer(q.workers()[0])
		q.agentChangesNothingFor(10 * time.Minute)
		if agent := q.status().Agent; agent == nil || !strings.HasPrefix(agent.String(), "paused by") {
			q.violation("the status shows the agent as %v", agent)
		}
		q.withCluster(pause.Resume)
		q.settlesAt(2)
	})
}

func TestTheAgentIsTurnedOnAndOff(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.play(kubernetesFile(3, 1), func() {
			q.file = agentFile(3, 1)
			q.finish(applyCommand(q.file), true)
			q.cloudHas(1, "application_credential", "agent")
			q.finish(rotateCommand("credential"), true)
			q.cloudHas(1, "application_credential", "agent")
			q.growTo(2)
			q.settlesAt(2)
			q.file.morePool = ""
			q.applyKeys("")
			q.cloudHas(0, "application_credential", "agent")
			if left := q.servers(func(s *fakecluster.Server) bool { return s.Disk.Has("/opt/kcl/bin/kcl") }); len(left) > 0 {
				q.violation("%s still has the agent", left[0].Hostname)
			}
		})
	})
}

func TestADeadCredentialShowsInTheStatusUntilItIsRotated(t *testing.T) {
	withAgent(t, 1, 1, 0, func(q *sequence) {
		for _, r := range q.site.cloud.Resources() {
			if r.Kind == "application_credential" && strings.Contains(r.Name, "agent") {
				q.inCloud(func(ctx context.Context, s *cloud.Session) error {
					return applicationcredentials.Delete(ctx, s.Identity, s.User.ID, r.ID).Err
				})
			}
		}
		time.Sleep(61 * time.Minute)
		if causes := q.status().Conditions.Causes(); len(causes) != 1 || causes[0].Name != health.Agent || !strings.Contains(causes[0].Fix, "kcl rotate credential") {
			q.violation("the status gives the causes %v", causes)
		}
		q.finish(rotateCommand("credential"), false)
		q.growTo(1)
		q.settlesAt(1)
	})
}
