package inventory

import (
	"slices"

	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

// SnapshotHolders names the workers that hold copies of etcd's snapshots: the oldest ones that are not being removed.
// A worker stays a holder for as long as it exists, even while it is down.
func SnapshotHolders(record state.Cluster) []string {
	if record.Spec.Swarm() || record.Spec.Backup.Disabled {
		return nil
	}
	return record.OldestWorkers(snapshot.Holders)
}

// MayHoldSnapshots reports whether a node is in the control plane, or is a worker that is a holder or was one until it began to leave.
func MayHoldSnapshots(nodes *state.Inventory, name string) bool {
	older := 0
	for _, member := range nodes.Members {
		if member.Name == name {
			return member.ControlPlane() || older < snapshot.Holders
		}
		if !member.ControlPlane() && member.Stage != state.Leaving {
			older++
		}
	}
	return false
}

// HoldsSnapshotCopies reports whether the node is one of the SnapshotHolders.
func (n Node) HoldsSnapshotCopies() bool {
	return slices.Contains(SnapshotHolders(n.State.Cluster()), n.Name)
}

// HandlesSnapshotCopies reports whether the node sends or holds copies of snapshots.
func (n Node) HandlesSnapshotCopies() bool {
	return n.ControlPlane && !n.State.Cluster().Spec.Swarm() || n.HoldsSnapshotCopies()
}
