package sim

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/rotate"
	"example.com/kcl/internal/ops/verify"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fakecluster"
)

// These sequences are fixed, because the random ones reach them too rarely.

func swarmFile(controlPlane, workers int) clusterFile {
	version, _ := versions(true)
	return clusterFile{
		swarm: true, version: version, controlPlane: controlPlane, workers: workers,
		endpoint: "keepalived", flavors: [2]string{"m1.medium", "m1.medium"}, label: "a",
	}
}

func TestReplacingAManagerRestartsDriftedNodesOneAtATime(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.play(swarmFile(3, 2), func() {
			q.editOnEveryNode("/etc/kcl/proxy.env")
			q.finish(replaceCommand("node-0"), false)
			q.checkAgreement()
		})
	})
}

func kubernetesFile(controlPlane, workers int) clusterFile {
	file := swarmFile(controlPlane, workers)
	file.swarm = false
	file.version, _ = versions(false)
	return file
}

func onBothEngines(t *testing.T, controlPlane, workers int, step func(*sequence)) {
	t.Parallel()
	for name, file := range map[string]clusterFile{"Swarm": swarmFile(controlPlane, workers), "Kubernetes": kubernetesFile(controlPlane, workers)} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(q *sequence) { q.play(file, func() { step(q) }) })
		})
	}
}

// killWhen runs a command, and kills it at the first change after which the named node matches.
func (q *sequence) killWhen(c command, name string, match func(fakecluster.Node) bool) {
	at := map[int]func(*process){}
	for change := range 2 * c.size {
		at[change] = func(p *process) {
			if slices.ContainsFunc(q.site.world.Nodes(), func(n fakecluster.Node) bool { return n.Name == clusterName+"-"+name && match(n) }) {
				p.kill()
			}
		}
	}
	if killed, _ := q.run(c, at); !killed {
		q.violation("the command had to be killed")
	}
}

func isReady(n fakecluster.Node) bool        { return n.Ready }
func isCordoned(n fakecluster.Node) bool     { return n.Cordoned }
func isBeingUpdated(n fakecluster.Node) bool { return n.Cordoned && n.Server.Interrupted() }

// On Swarm, the kill comes between the node's join and its label.
func TestANodeWhoseJoinWasInterruptedIsDrainedBeforeItIsDeleted(t *testing.T) {
	onBothEngines(t, 1, 0, func(q *sequence) {
		q.killWhen(scaleCommand("default", 1), "node-1", isReady)
		q.finish(scaleCommand("default", 0), false)
		q.checkAgreement()
	})
}

func TestAControlPlaneNodeWhoseJoinWasInterruptedCanBeRemoved(t *testing.T) {
	onBothEngines(t, 1, 0, func(q *sequence) {
		q.killWhen(scaleCommand(spec.ControlPlanePool, 3), "node-1", isReady)
		q.finish(scaleCommand(spec.ControlPlanePool, 1), false)
		q.checkAgreement()
	})
}

func TestANodeThatBreaksAfterAnInterruptedJoinIsCreatedAgain(t *testing.T) {
	onBothEngines(t, 1, 0, func(q *sequence) {
		q.killWhen(scaleCommand("default", 1), "node-1", isReady)
		q.site.change(func() { breakDisk(q.site.world.Servers[1]) })
		q.nodeIsDown = true
	})
}

func TestAHalfUpdatedNodeIsRemovedBeforeAnotherIsDrained(t *testing.T) {
	onBothEngines(t, 3, 0, func(q *sequence) {
		newer := q.file
		_, newer.version = versions(newer.swarm)
		q.killWhen(applyCommand(newer), "node-2", isBeingUpdated)
		q.finish(scaleCommand(spec.ControlPlanePool, 1), false)
		q.checkAgreement()
	})
}

func TestAnAbandonedDrainEndsBeforeAnotherBegins(t *testing.T) {
	onBothEngines(t, 1, 2, func(q *sequence) {
		q.killWhen(rebootCommand("node-1"), "node-1", isCordoned)
		q.killWhen(rebootCommand("node-2"), "node-2", func(n fakecluster.Node) bool { return n.Server.Interrupted() })
		q.finish(replaceCommand("node-1"), false)
		q.checkAgreement()
	})
}

func TestNoControlPlaneNodeRestartsWhileAnotherIsDrained(t *testing.T) {
	onBothEngines(t, 3, 0, func(q *sequence) {
		q.editOnEveryNode("/etc/kcl/proxy.env")
		q.finish(rebootCommand("node-1"), false)
		q.checkAgreement()
		// The other nodes keep their drift until the next apply.
		q.hasDrift = true
	})
}

func TestANewKubeadmConfigRestartsOneKubeletAtATime(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.play(kubernetesFile(3, 0), func() {
			file := q.file
			file.extraSANs = []string{"api.example.org"}
			q.finish(applyCommand(file), false)
			q.checkAgreement()
		})
	})
}

func TestAResumedUpdateRestartsNoOtherControlPlaneNodeBesideIt(t *testing.T) {
	onBothEngines(t, 3, 0, func(q *sequence) {
		newer := q.file
		_, newer.version = versions(newer.swarm)
		q.killWhen(applyCommand(newer), "node-0", isBeingUpdated)
		q.editOnEveryNode("/etc/kcl/proxy.env")
		q.finish(applyCommand(newer), false)
		q.checkAgreement()
	})
}

func TestAHalfUpdatedNodeIsBackBeforeANodeIsAdded(t *testing.T) {
	onBothEngines(t, 3, 0, func(q *sequence) {
		newer := q.file
		_, newer.version = versions(newer.swarm)
		q.killWhen(applyCommand(newer), "node-0", isBeingUpdated)
		q.editOnEveryNode("/etc/kcl/proxy.env")
		q.finish(scaleCommand("default", 1), false)
		q.checkAgreement()
	})
}

func TestARotationEndsAnAbandonedDrainBeforeItRestartsANode(t *testing.T) {
	onBothEngines(t, 3, 0, func(q *sequence) {
		q.killWhen(rebootCommand("node-1"), "node-1", isCordoned)
		q.finish(rotateCommand("certs"), false)
		q.checkAgreement()
	})
}

func TestARotationWaitsForAnUnfinishedUpdate(t *testing.T) {
	onBothEngines(t, 3, 0, func(q *sequence) {
		newer := q.file
		_, newer.version = versions(newer.swarm)
		q.killWhen(applyCommand(newer), "node-0", isBeingUpdated)
		if _, err := q.run(rotateCommand("certs"), nil); !failure.Is(err, failure.Refused) {
			q.violation("the rotation had to be refused")
		}
		q.finish(applyCommand(newer), false)
		q.finish(rotateCommand("certs"), false)
		q.checkAgreement()
	})
}

func TestARepairBesideAHalfRemovedNodeKeepsThePoolInService(t *testing.T) {
	onBothEngines(t, 1, 2, func(q *sequence) {
		// Only kcl's state shows that a removal has become final.
		at := map[int]func(*process){}
		for change := range 300 {
			at[change] = func(p *process) {
				if stores, _ := q.site.home.List(clusterName); len(stores) == 1 && stores[0].Cluster().Nodes().Find("node-1").Stage == state.Leaving {
					p.kill()
				}
			}
		}
		if killed, _ := q.run(replaceCommand("node-1"), at); !killed {
			q.violation("the command had to be killed")
		}
		q.editOnEveryNode("/etc/kcl/proxy.env")
		q.finish(repairCommand(), false)
		q.finish(replaceCommand("node-1"), false)
		q.checkAgreement()
	})
}

func TestTheFirstOperationSavesTheIDOfTheLock(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.play(swarmFile(1, 0), func() {
			q.finish(applyCommand(q.file), false)
			stores, err := q.site.home.List(clusterName)
			q.must(err)
			saved := stores[0].Cluster().Resources[resource.KindPort][resource.LockName(clusterName)]
			if !slices.ContainsFunc(q.site.cloud.Resources(), func(r api.Resource) bool {
				return r.ID == saved && strings.HasPrefix(r.Name, resource.LockName(clusterName))
			}) {
				q.violation("the state has %q as the ID of the lock", saved)
			}
		})
	})
}

func TestAManagerThatLeftTheSwarmDuringItsUpdateJoinsAgain(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.play(swarmFile(3, 0), func() {
			newer := q.file
			_, newer.version = versions(true)
			q.killWhen(applyCommand(newer), "node-0", isBeingUpdated)
			manager := q.servers(func(s *fakecluster.Server) bool { return s.Hostname == clusterName+"-node-0" })[0]
			q.site.change(func() { q.site.world.Swarm.Leave(manager) })
			q.finish(applyCommand(newer), false)
			q.checkAgreement()
		})
	})
}

func TestAControlPlaneThatMeetsADeadProviderAsItGrowsHasEveryWayOut(t *testing.T) {
	t.Parallel()
	for name, correct := range map[string]func(*clusterFile){
		"another provider":  func(f *clusterFile) { f.more = ", loadBalancer: {provider: ovn}" },
		"keepalived":        func(f *clusterFile) { f.endpoint = spec.EndpointKeepalived },
		"no shared address": func(f *clusterFile) { f.endpoint = spec.EndpointNodes },
		"one node":          func(f *clusterFile) { f.controlPlane = 1 },
	} {
		t.Run(name, func(t *testing.T) {
			file := kubernetesFile(1, 0)
			file.endpoint = spec.EndpointAuto
			simulate(t, 1, func(q *sequence) {
				q.play(file, func() {
					file.controlPlane = 3
					if _, err := q.run(applyCommand(file), nil); err == nil || !strings.Contains(failure.Describe(err).Fix, "loadBalancer.provider") {
						q.violation("the load balancer had to fail, with advice")
					}
					correct(&file)
					q.file = file
					q.finish(applyCommand(file), false)
					q.checkAgreement()
					if has := slices.ContainsFunc(q.site.cloud.Resources(), func(r api.Resource) bool { return r.Kind == "loadbalancer" }); has != (file.more != "") {
						q.violation("the cloud has a load balancer: %t", has)
					}
				})
			}, "dead-amphora")
		})
	}
}

func TestScalingDownSaysWhichServersItLeavesToNovasReclaim(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.file = swarmFile(1, 1)
		q.create()
		q.site.forbidden = func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/action") }
		q.finish(scaleCommand("default", 0), false)
		if told := strings.Join(q.site.notes.lines, "\n"); !strings.Contains(told, "until Nova reclaims it") {
			q.violation("the user was told only %q", told)
		}
	}, "soft-delete")
}

func TestAClusterIsReadyOnlyOnceItsDefaultStorageClassHasWorked(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		cluster := q.site.world.Kubernetes
		q.file = kubernetesFile(1, 0)
		q.file.addons, cluster.VolumesAreBroken = true, true
		if _, err := q.run(createCommand(q.file), nil); err == nil || !strings.Contains(err.Error(), "could not write to the test volume") {
			q.violation("the create had to fail at the volume")
		}
		cluster.VolumesAreBroken = false
		q.create()
		for _, step := range []struct {
			addons string
			tests  int
		}{{"{}", 2}, {"{storageClasses: [{name: fast, type: fast, default: true}]}", 3}, {"{cinderCSI: false}", 3}, {"{cinderCSI: true}", 4}} {
			q.file.more = ", addons: " + step.addons
			if q.finish(applyCommand(q.file), false); cluster.VolumeTests != step.tests {
				q.violation("volumes have been tested %d times, want %d", cluster.VolumeTests, step.tests)
			}
		}
	})
}

func verifyCommand(opts verify.Options) command {
	return command{line: "verify", plan: func(ctx context.Context, env session.Env, target operation.Target, _ rollout.Options) (*operation.Operation, error) {
		return verify.Plan(ctx, env, target, opts)
	}}
}

// mustFail runs a command, and requires the text in its error or in that error's advice.
func (q *sequence) mustFail(c command, text string) {
	if _, err := q.run(c, nil); !q.hasFailed() && (err == nil || !strings.Contains(err.Error()+failure.Describe(err).Fix, text)) {
		q.violation("the command had to fail with %q", text)
	}
}

func TestBrokenVolumesFailVerifyAndBlockNoOtherOperation(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.file = kubernetesFile(1, 0)
		q.file.addons = true
		q.create()
		q.site.world.Kubernetes.VolumesAreBroken = true
		q.finish(scaleCommand("default", 1), false)
		q.finish(repairCommand(), false)
		q.mustFail(verifyCommand(verify.Options{}), "could not write to the test volume")
	})
}

func TestACreateWhoseVolumeFailsCanFinishWithoutCinderCSI(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.file = kubernetesFile(1, 0)
		q.file.addons, q.site.world.Kubernetes.VolumesAreBroken = true, true
		q.mustFail(createCommand(q.file), "addons.cinderCSI to false")
		q.file.more = ", addons: {cinderCSI: false}"
		q.create()
	})
}

// The fake cluster has no cloud controller that would create the load balancer.
func TestVerifyOfALoadBalancerSaysWhatToDo(t *testing.T) {
	t.Parallel()
	for profile, advice := range map[string]string{"no-octavia": "Leave out --load-balancer.", "dead-amphora": "loadBalancer.provider"} {
		t.Run(profile, func(t *testing.T) {
			simulate(t, 1, func(q *sequence) {
				q.file = kubernetesFile(1, 0)
				q.file.addons = true
				q.create()
				q.mustFail(verifyCommand(verify.Options{LoadBalancer: true}), advice)
			}, profile)
		})
	}
}

func TestACredentialIsTriedForANewAddonUntilItWorks(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		const identity = ", identity: {mode: application-credential}"
		q.file = kubernetesFile(1, 0)
		q.file.addons, q.file.more = true, identity+", addons: {cinderCSI: false}"
		q.create()
		q.file.more = identity + ", addons: {cinderCSI: true}"
		for range 2 {
			q.mustFail(applyCommand(q.file), "kcl rotate credential --no-access-rules")
		}
		q.finish(command{line: "rotate credential --no-access-rules",
			plan: func(ctx context.Context, env session.Env, target operation.Target, _ rollout.Options) (*operation.Operation, error) {
				return rotate.Credential(ctx, env, target, rotate.Options{NoAccessRules: true})
			}}, false)
		q.finish(applyCommand(q.file), false)
	}, "kolla")
}

func TestAPoolInAZoneWithoutStorageKeepsVolumesAwayFromIt(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.file = kubernetesFile(1, 0)
		q.file.addons, q.file.more = true, ", zones: [az-1]"
		q.create()
		moved := q.file
		moved.more = ", zones: [az-1, arm]"
		moved.workers = 1
		q.finish(applyCommand(moved), false)
		stores, err := q.site.home.List(clusterName)
		if q.must(err); !slices.Equal(stores[0].Cluster().Choices.Addons.VolumeNodeZones, []string{"az-1", "az-2", "az-3"}) {
			q.violation("volumes are not kept to Cinder's zones")
		}
	}, "reserved-zone")
}

func TestAnUpgradeWaitsForTheStaticPodsThatANewKubeletReplaces(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		_, next := versions(false)
		q.site.monitor.watch = func() {
			for _, n := range q.site.world.Nodes() {
				if !n.Cordoned && n.Server != nil && n.Server.StaticPodsWillRestart() {
					q.violation("%s is back in service, and its API server has yet to restart", n.Name)
				}
			}
		}
		q.play(kubernetesFile(3, 0), func() { q.finish(upgradeCommand(reconcile.Upgrades{Version: next}), false) })
	})
}

func TestEveryNodeHasDownloadedAheadBeforeTheFirstDrain(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		_, next := versions(false)
		q.play(kubernetesFile(1, 3), func() {
			q.killWhen(upgradeCommand(reconcile.Upgrades{Version: next}), "node-0", isCordoned)
			ready := q.servers(func(s *fakecluster.Server) bool {
				return s.Disk.Variable("/run/kcl-ahead/kubelet.env", "KCL_VERSION") == next && slices.Contains(s.Pulled, "registry.k8s.io/kube-proxy:v"+next)
			})
			if len(ready) != 4 {
				q.violation("only %d nodes have the new kubelet and kube-proxy", len(ready))
			}
			q.finish(upgradeCommand(reconcile.Upgrades{Version: next}), false)
		})
	})
}
