package inventory

import (
	"slices"

	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

// SnapshotHolders names the workers that hold copies: the oldest ones that are not being removed.
// A worker stays a holder for as long as it exists, also while it is down.
func SnapshotHolders(record state.Cluster) (names []string) {
	if record.Spec.Swarm() || record.Spec.Backup.Disabled {
		return nil
	}
	for _, member := range record.Nodes().Members {
		if !member.ControlPlane() && member.Stage != state.Leaving && len(names) < snapshot.Holders {
			names = append(names, member.Name)
		}
	}
	return names
}

// MayHoldSnapshots reports whether a node is of the control plane, or has too few older workers ahead of it not to be a holder.
func MayHoldSnapshots(roster *state.Roster, name string) bool {
	older := 0
	for _, member := range roster.Members {
		if member.Name == name {
			return member.ControlPlane() || older < snapshot.Holders
		}
		if !member.ControlPlane() && member.Stage != state.Leaving {
			older++
		}
	}
	return false
}

func (m Node) HoldsSnapshotCopies() bool {
	return slices.Contains(SnapshotHolders(m.State.Cluster()), m.Name)
}

// HandlesSnapshotCopies is true of the nodes that send copies, and of those that hold them.
func (m Node) HandlesSnapshotCopies() bool {
	return m.ControlPlane && !m.State.Cluster().Spec.Swarm() || m.HoldsSnapshotCopies()
}
