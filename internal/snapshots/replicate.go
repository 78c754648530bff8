package snapshots

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/snapshot"
)

// Replicate copies the essential snapshots from the fleet's nodes to the holders among them, and returns a step's note.
// fresh says that a snapshot has just been taken, so that finding none, or getting no list from the control plane, is a failure.
func Replicate(ctx context.Context, f *connect.Clients, fresh bool) (note string, err error) {
	keys, err := nodeconfig.SnapshotKeys(f.Store.Cluster())
	if err != nil {
		return "", err
	}
	replication := snapshot.Replication{Local: localSnapshots(f, keys)}
	for _, m := range f.Nodes {
		switch {
		case m.HoldsSnapshotCopies():
			replication.Holders = append(replication.Holders, workerSnapshots(f, m, keys))
		case m.ControlPlane:
			replication.Sources = append(replication.Sources, snapshot.ControlPlane{SSH: f.SSH(m.Name)})
		case inventory.MayHoldSnapshots(f.Store.Cluster().Nodes(), m.Name):
			replication.Sources = append(replication.Sources, workerSnapshots(f, m, keys))
		}
	}
	outcome, err := replication.Run(ctx)
	silent := slices.ContainsFunc(f.ControlPlane(), func(m inventory.Node) bool { return !m.IsJoining() && slices.Contains(outcome.Unreachable, m.Name) })
	if err == nil && fresh && (silent || len(outcome.Locations) == 0) {
		return "", failure.New(failure.Transient, "the snapshot that was just taken could not be copied").WithEvidence(outcome.Problems)
	}
	note = "there is no snapshot to copy"
	if len(outcome.Locations) > 0 {
		note = strings.Join(outcome.Locations, ", ")
	}
	return strings.Join(append([]string{note}, outcome.Problems...), "; "), err
}
