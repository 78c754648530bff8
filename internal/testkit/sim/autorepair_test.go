package sim

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fakecluster"
)

// agentChangesNothingFor lets time pass, and demands that no server is created, deleted or rebooted meanwhile.
func (q *sequence) agentChangesNothingFor(period time.Duration) {
	boots := func() (all []string) {
		q.site.change(func() {
			for _, s := range q.site.world.Servers {
				all = append(all, s.ID+"/"+s.BootID())
			}
		})
		return all
	}
	before := boots()
	time.Sleep(period)
	same(q.history, "the servers and their boots", boots(), before)
}

func (q *sequence) patchNode(s *fakecluster.Server, patch string) {
	q.withCluster(func(ctx context.Context, c *existing.Cluster) error {
		api, err := c.Clients.Kubernetes.EndpointAPI()
		if err == nil {
			_, err = api.Core.Nodes().Patch(ctx, s.Hostname, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		}
		return err
	})
}

func TestTheAgentUsesTheMildestRemedyThatHelps(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		cause   func(*sequence, *fakecluster.Server)
		outcome string
	}{
		"no power": {func(q *sequence, s *fakecluster.Server) { q.site.change(s.PowerOff) }, "node-1 has recovered"},
		"crashed kubelet": {func(q *sequence, s *fakecluster.Server) {
			q.site.change(func() { s.Systemd.Crash(fakecluster.KubeletUnit) })
		}, "node-1 has recovered"},
		"broken disk":    {func(q *sequence, s *fakecluster.Server) { q.site.change(func() { breakDisk(s) }) }, "node-1 has been replaced with node-3"},
		"deleted server": {(*sequence).deleteServer, "node-1 has been replaced with node-3"},
	} {
		t.Run(name, func(t *testing.T) {
			withAgent(t, 1, 1, 2, func(q *sequence) {
				fault.cause(q, q.workers()[0])
				q.agentChangesNothingFor(55 * time.Second)
				q.awaitJournal(fault.outcome)
				q.settlesAt(2)
			})
		})
	}
}

func TestTheAgentLeavesAloneANodeThatAPersonHolds(t *testing.T) {
	t.Parallel()
	for reason, patches := range map[string][2]string{
		"it is cordoned":                      {`{"spec": {"unschedulable": true}}`, `{"spec": {"unschedulable": false}}`},
		"it has the annotation kcl/no-repair": {`{"metadata": {"annotations": {"kcl/no-repair": ""}}}`, `{"metadata": {"annotations": {"kcl/no-repair": null}}}`},
	} {
		t.Run(reason, func(t *testing.T) {
			withAgent(t, 1, 1, 2, func(q *sequence) {
				victim := q.workers()[0]
				q.patchNode(victim, patches[0])
				q.site.change(victim.PowerOff)
				q.agentChangesNothingFor(10 * time.Minute)
				q.awaitJournal("node-1 is down, and is not repaired: " + reason)
				q.patchNode(victim, patches[1])
				q.settlesAt(2)
			})
		})
	}
}

func TestTheAgentRepairsNothingWhileManyNodesAreDown(t *testing.T) {
	withAgent(t, 1, 1, 2, func(q *sequence) {
		workers := q.workers()
		q.site.change(func() { workers[0].PowerOff(); workers[1].PowerOff() })
		q.agentChangesNothingFor(10 * time.Minute)
		q.awaitJournal("a common cause")
		q.site.change(workers[0].PowerOn)
		q.settlesAt(2)
	})
}

func TestTheAgentRepairsNothingDuringACloudOutage(t *testing.T) {
	withAgent(t, 1, 1, 2, func(q *sequence) {
		q.site.outage.Store(true)
		victim := q.workers()[0]
		q.site.change(func() { breakDisk(victim) })
		q.agentChangesNothingFor(20 * time.Minute)
		q.awaitJournal("cannot log in to the cloud")
		q.site.outage.Store(false)
		q.settlesAt(2)
	})
}

func TestTheAgentDeletesNoNodeWithLocalData(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		file := kubernetesFile(1, 2)
		file.more, file.morePool = agentFile(1, 2).more, ", volumes: [{name: data, size: 1, mount: /srv/data}]"
		q.play(file, func() {
			victim := q.workers()[0]
			q.site.change(func() { breakDisk(victim) })
			q.awaitJournal("it has local data, in the volume data")
			q.cloudHas(1, "server", "node-1")
			q.finish(replaceCommand("node-1"), false)
			q.checkAgreement()
			q.file.morePool = ""
			q.applyKeys(q.file.more)
		})
	})
}

func TestTheAgentNeedsNoFileFromThePersonsMachine(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		local := filepath.Join(filepath.Dir(string(q.site.home)), "motd")
		q.must(os.WriteFile(local, []byte("welcome"), 0o600))
		file := agentFile(1, 0)
		file.more += ", files: [{path: /etc/motd, from: " + local + "}]"
		q.play(file, func() {
			q.must(os.Rename(local, local+".away"))
			q.must(q.autoscaler().Increase(1))
			q.settlesAt(1)
			if with := q.servers(func(s *fakecluster.Server) bool { return s.Disk.Read("/etc/motd") == "welcome" }); len(with) != 2 {
				q.violation("%d of 2 nodes have the file", len(with))
			}
			q.must(os.Rename(local+".away", local))
		})
	})
}

func TestTheAgentLeavesAStoppedClusterAlone(t *testing.T) {
	withAgent(t, 1, 1, 2, func(q *sequence) {
		q.finish(stopCommand(false), false)
		controlPlane := q.servers((*fakecluster.Server).IsControlPlane)[0]
		q.site.change(controlPlane.PowerOn)
		time.Sleep(time.Second)
		q.agentChangesNothingFor(10 * time.Minute)
		q.finish(startCommand(), false)
		q.settlesAt(2)
	})
}

func TestAnIdleAgentAsksTheCloudOnlyToTestItsCredential(t *testing.T) {
	withAgent(t, 1, 3, 1, func(q *sequence) {
		a := q.site.agents
		a.locked(func() { a.requests, a.writes = 0, 0 })
		time.Sleep(10 * time.Minute)
		a.locked(func() {
			if a.requests != 0 {
				q.violation("the agents have made %d requests", a.requests)
			}
		})
	})
}

func TestANodeThatComesBackAfterAnInterruptedReplacementReturnsToService(t *testing.T) {
	withAgent(t, 1, 1, 2, func(q *sequence) {
		victim, asAgent := q.workers()[0], repairCommand()
		asAgent.plan = func(ctx context.Context, env session.Env, target operation.Target, pace rollout.Options) (*operation.Operation, error) {
			target.Command = state.AgentCommand
			return repairCommand().plan(ctx, env, target, pace)
		}
		q.site.change(func() { breakDisk(victim) })
		q.killWhen(asAgent, "node-1", isCordoned)
		q.site.change(func() { victim.Broken = false; victim.PowerOff(); victim.PowerOn() })
		q.await("node-1 to be uncordoned", func() (done bool) {
			q.site.agents.locked(func() { done = !slices.ContainsFunc(q.site.world.Nodes(), isCordoned) })
			return done
		})
		q.settlesAt(2)
		q.cloudHas(1, "server", "node-1")
	})
}

func TestANodeIsSparedForTheHostPathOfAPodThatHasBeenEvictedSince(t *testing.T) {
	withAgent(t, 1, 1, 2, func(q *sequence) {
		victim := q.workers()[0]
		withPods := func(use func(context.Context, kubeapi.Pods) error) {
			q.withCluster(func(ctx context.Context, c *existing.Cluster) error {
				api, err := c.Clients.Kubernetes.EndpointAPI()
				if err != nil {
					return err
				}
				return use(ctx, api.Core.Pods("default"))
			})
		}
		withPods(func(ctx context.Context, pods kubeapi.Pods) error {
			_, err := pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: corev1.PodSpec{
				NodeName:   victim.Hostname,
				Volumes:    []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/srv/db"}}}},
				Containers: []corev1.Container{{Name: "db", VolumeMounts: []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}}},
			}}, metav1.CreateOptions{})
			return err
		})
		q.site.change(func() { breakDisk(victim) })
		time.Sleep(40 * time.Second)
		q.site.change(func() { q.site.world.Kubernetes.DeleteObject("/api/v1/namespaces/default/pods/db") })
		q.awaitJournal("it has local data, in the hostPath")
		q.cloudHas(1, "server", "node-1")
		q.finish(replaceCommand("node-1"), false)
	})
}
