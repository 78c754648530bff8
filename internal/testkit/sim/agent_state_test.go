package sim

import (
	"context"
	"path"
	"testing"
	"time"

	"example.com/kcl/internal/node"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/handover"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
)

// leaderMisses runs a command, and then gives the leader's node the copy of the state that it had before.
func (q *sequence) leaderMisses(c command) {
	a, old := q.site.agents, map[string]string{}
	a.locked(func() {
		for _, name := range []string{path.Join(node.CopyDir, node.CopyFile), node.CopyDir + node.VersionSuffix} {
			old[name] = a.leader.on.Disk.Read(name)
		}
	})
	q.finish(c, false)
	a.locked(func() {
		for name, text := range old {
			a.leader.on.Disk.Write(name, 0o644, text)
		}
	})
}

func TestALeaderThatHasMissedAnOperationUpdatesItsCopyOfTheState(t *testing.T) {
	withAgent(t, 1, 3, 1, func(q *sequence) {
		q.leaderMisses(replaceCommand("node-3"))
		// The old copy has node-3, which looks down.
		time.Sleep(3 * time.Minute)
		if !q.site.agents.said("was out of date, and has been updated") {
			q.violation("the leader still has the old copy")
		}
		q.growTo(2)
		q.settlesAt(2)
	})
}

func TestALeaderThatHasMissedANewCredentialLetsAnotherLead(t *testing.T) {
	withAgent(t, 1, 3, 0, func(q *sequence) {
		q.leaderMisses(rotateCommand("credential"))
		q.growTo(1)
		q.awaitJournal("releases leadership to another agent")
		q.settlesAt(1)
	})
}

func TestAClusterIsRestoredAfterTheAgentsStateIsLostWithTheOnlyControlPlaneNode(t *testing.T) {
	withAgent(t, 1, 1, 2, func(q *sequence) {
		q.snapshotByTimer()
		q.deleteServer(q.workers()[1])
		q.awaitJournal("node-2 has been replaced with node-3")
		forgotten := q.workers()[1]
		q.loseControlPlane()
		if _, err := q.run(restoreCommand(), nil); err == nil {
			q.violation("a restore has begun from an outdated state")
		}
		q.finish(command{line: "recover --keep-local", plan: func(ctx context.Context, env session.Env, _ operation.Target, _ rollout.Options) (*operation.Operation, error) {
			return handover.Recover(ctx, env, handover.RecoverOptions{KeepLocal: true})
		}}, false)
		q.deleteServer(forgotten)
		q.finish(restoreCommand(), false)
		q.await("a full pool", func() bool { return len(q.workers()) == 2 && q.status().Healthy })
	})
}
