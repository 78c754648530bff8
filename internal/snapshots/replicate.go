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

// Replicate copies the essential snapshots from the clients' nodes to the workers that hold copies, and returns a step's note.
// fresh says that a snapshot has just been taken, so that finding none, or getting no list from the control plane, is a failure.
func Replicate(ctx context.Context, clients *connect.Clients, fresh bool) (note string, err error) {
	keys, err := nodeconfig.SnapshotKeys(clients.Store.Cluster())
	if err != nil {
		return "", err
	}
	replication := snapshot.Replication{Local: localSnapshots(clients, keys)}
	for _, n := range clients.Nodes {
		switch {
		case n.HoldsSnapshotCopies():
			replication.Holders = append(replication.Holders, workerSnapshots(clients, n, keys))
		case n.ControlPlane:
			replication.Sources = append(replication.Sources, snapshot.ControlPlane{SSH: clients.SSH(n.Name)})
		case inventory.MayHoldSnapshots(clients.Store.Cluster().Nodes(), n.Name):
			replication.Sources = append(replication.Sources, workerSnapshots(clients, n, keys))
		}
	}
	outcome, err := replication.Run(ctx)
	silent := slices.ContainsFunc(clients.ControlPlane(), func(n inventory.Node) bool { return !n.IsJoining() && slices.Contains(outcome.Unreachable, n.Name) })
	if err == nil && fresh && (silent || len(outcome.Locations) == 0) {
		return "", failure.New(failure.Transient, "the snapshot that was just taken could not be copied").WithEvidence(outcome.Problems)
	}
	note = "there is no snapshot to copy"
	if len(outcome.Locations) > 0 {
		note = strings.Join(outcome.Locations, ", ")
	}
	return strings.Join(append([]string{note}, outcome.Problems...), "; "), err
}
