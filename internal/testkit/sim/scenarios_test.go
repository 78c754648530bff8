package sim

import (
	"slices"
	"testing"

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

func TestANodeWhoseJoinWasInterruptedIsDrainedBeforeItIsDeleted(t *testing.T) {
	simulate(t, 1, func(q *sequence) {
		killOnceReady := func(p *process) {
			if slices.ContainsFunc(q.site.world.Nodes(), func(n fakecluster.Node) bool { return n.Name == clusterName+"-node-1" && n.Ready }) {
				p.kill()
			}
		}
		q.play(swarmFile(1, 0), func() {
			grow, at := scaleCommand("default", 1), map[int]func(*process){}
			for change := range grow.size {
				at[change] = killOnceReady
			}
			if killed, _ := q.run(grow, at); !killed {
				q.violation("the command had to be killed")
			}
			q.finish(scaleCommand("default", 0), false)
			q.checkAgreement()
		})
	})
}
