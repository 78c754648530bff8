package sim

import (
	"crypto/x509"
	"slices"
	"strings"
	"testing"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/testkit/fakecluster"
)

// stopAndStart stops a healthy cluster for longer than flannel's leases last. Either command may be killed and run again.
func (q *sequence) stopAndStart() {
	q.finish(stopCommand(q.chance(50)), q.chance(50))
	q.finish(repairCommand(), false)
	if _, err := q.run(scaleCommand("default", q.file.workers+1), nil); !q.hasFailed() && (err == nil || !strings.Contains(err.Error(), "is stopped")) {
		q.violation("a change to a stopped cluster had to be refused")
	}
	if on := q.servers((*fakecluster.Server).Powered); len(on) > 0 {
		q.violation("%s is on in a stopped cluster", on[0].Hostname)
	}
	q.site.change(q.site.world.Etcd.ExpireFlannelLeases)
	q.finish(startCommand(), q.chance(50))
	q.checkAgreement()
}

// trustedCAs lists the certificates that any running component trusts.
func (q *sequence) trustedCAs() (all []*x509.Certificate) {
	q.site.change(func() {
		for _, s := range q.site.world.Servers {
			all = append(all, pki.Certificates(s.TrustedCAs())...)
		}
	})
	return all
}

// rotateCA replaces the CAs of a healthy cluster. It calls interrupt, which may begin the rotation, and then finishes it.
func (q *sequence) rotateCA(interrupt func()) {
	old := q.trustedCAs()
	interrupt()
	q.finish(rotateCommand("ca"), false)
	if slices.ContainsFunc(q.trustedCAs(), func(ca *x509.Certificate) bool { return slices.ContainsFunc(old, ca.Equal) }) {
		q.violation("an old CA is still trusted")
	}
	q.checkAgreement()
}

// sharedClusterStep stops and starts the cluster, or rotates its CAs. A rotation may be left unfinished for the steps that follow.
func (q *sequence) sharedClusterStep() {
	c := rotateCommand("ca")
	kill := func() bool {
		killed, _ := q.run(c, map[int]func(*process){1 + q.random.IntN(c.size): (*process).kill})
		return killed
	}
	switch q.random.IntN(3) {
	case 0:
		q.stopAndStart()
	case 1:
		q.rotateCA(func() { kill() })
	default:
		if kill() {
			q.unfinished = append(q.unfinished, c)
		}
	}
}

// killInStage kills a rotation of the CAs a few changes after it has begun a stage.
func (q *sequence) killInStage(stage int) {
	at, left := map[int]func(*process){}, 8
	for change := range 2000 {
		at[change] = func(p *process) {
			if stores, _ := q.site.home.List(clusterName); len(stores) == 1 && stores[0].Cluster().Rotation.CA.Stage == stage {
				if left--; left == 0 {
					p.kill()
				}
			}
		}
	}
	if killed, _ := q.run(rotateCommand("ca"), at); !killed {
		q.violation("the rotation had to be killed in stage %d", stage)
	}
}

func TestAStoppedClusterStartsAgain(t *testing.T) {
	onBothEngines(t, 3, 1, (*sequence).stopAndStart)
}

func TestARotationOfTheCAsSurvivesAKillInEachStage(t *testing.T) {
	onBothEngines(t, 3, 1, func(q *sequence) {
		q.rotateCA(func() {
			for stage := 1; stage <= 3; stage++ {
				q.killInStage(stage)
			}
		})
	})
}

func TestASnapshotFromBeforeTheRotationOfTheCAsRestoresAndNodesStillJoin(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		q.play(kubernetesFile(1, 1), func() {
			// The newest snapshot is then the one that the rotation took before its first stage.
			q.rotateCA(func() {})
			q.finish(restoreCommand(), false)
			q.finish(scaleCommand("default", 2), false)
			q.checkAgreement()
		})
	})
}
