package inventory

import (
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/state"
)

// NoConsoleError is the error for a request for a bare-metal node's console log.
func NoConsoleError(n Node) error {
	return failure.New(failure.Failed, "%s is bare metal, for which Nova keeps no console log", n.Name).
		WithFix("Leave out --console for its journal. Only the cloud's operator can see its console.")
}

// CreateAgain is the advice for a cluster whose create has not finished.
const CreateAgain = "Run the cluster's `kcl create` again"

// RepairCommand names the command that fixes drift.
func RepairCommand(record state.Cluster) string {
	if record.IsCreated() {
		return "Run `kcl repair`"
	}
	return CreateAgain
}

// RepairOrRestore is the advice for a cluster whose etcd does not work.
const RepairOrRestore = "Run `kcl repair`. If etcd has permanently lost its quorum, run `kcl restore --snapshot latest`."

// ServerLostError is DataLostError for a node whose server is gone, and whose boot volume may still exist.
func ServerLostError(n Node) error {
	if n.Build.VolumeSize == 0 || len(n.ControlPlaneNodes) > 1 {
		return DataLostError(n)
	}
	return failure.New(failure.Refused, "the server of %s is gone, and the cluster's only copy of etcd is on its boot volume, if that is still there", n.Name).
		WithFix("Run `kcl restore --snapshot latest`, or `kcl restore` with a backup; both keep that volume. `kcl delete %s` removes it, unless you first run `openstack volume create --source %s NAME`.", n.State.Cluster().Name, n.Server)
}

// DataLostError is the error for a node that has lost its etcd data.
func DataLostError(n Node) error {
	if members := len(n.ControlPlaneNodes); members > 1 {
		// An empty member under the old name would have forgotten its votes.
		return failure.New(failure.Refused, "%s held one of etcd's %d members, and that is gone; kcl will not start an empty etcd in its place", n.Server, members).
			WithFix("While %d members run, `kcl replace %s` creates a new member. With fewer, run `kcl restore --snapshot latest`, or `kcl restore` with a backup.", members/2+1, n.Name)
	}
	return failure.New(failure.Refused, "%s held the cluster's only copy of etcd, and that is gone; kcl will not start an empty etcd in its place", n.Server).
		WithFix("Run `kcl restore --snapshot latest`, or `kcl restore` with a backup. If the data is permanently lost, run `kcl delete %s` and create the cluster again.", n.State.Cluster().Name)
}
