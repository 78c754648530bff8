package nodeconfig

import (
	"cmp"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

// SnapshotOwner returns the names that the node writes into its etcd snapshots.
func SnapshotOwner(n inventory.Node) snapshot.Owner {
	c := n.State.Cluster()
	return snapshot.Owner{ClusterID: c.ID, Cluster: c.Name, Node: n.Name, Settings: c.Nodes().Published}
}

// SnapshotKeys derives the keys of the copies from the key of etcd's CA, which never changes and which no worker has.
// So every export and backup of the state opens every copy.
func SnapshotKeys(record state.Cluster) (snapshot.Keys, error) {
	return snapshot.DeriveKeys(record.Seed())
}

// SnapshotCopyFiles returns the files with which a control-plane node sends copies of snapshots, or with which a worker holds them.
// The login is derived from kcl's own SSH key, so that `kcl rotate ssh` replaces both.
func SnapshotCopyFiles(n inventory.Node) (bootstrap.Config, error) {
	record := n.State.Cluster()
	login, loginErr := snapshot.DeriveLogin(record.SSHKey.Private)
	if !n.ControlPlane {
		return snapshot.StoreConfig(login.Public, record.Spec.Backup.Kept()), loginErr
	}
	var recipients []snapshot.Recipient
	for _, name := range inventory.SnapshotHolders(record) {
		if worker := n.State.Node(name); worker.HostKey.Public != "" {
			recipients = append(recipients, snapshot.Recipient{Name: name, Address: worker.Address, HostKey: worker.HostKey.Public})
		}
	}
	keys, keysErr := SnapshotKeys(record)
	return snapshot.SenderConfig(keys, login, recipients), cmp.Or(loginErr, keysErr)
}

const (
	// CopySetupTimeout is how long an operation tries to set a node up for copies before it continues without that node.
	CopySetupTimeout = 45 * time.Second
	// CheckpointMarker is a file on a control-plane node. It names the set of nodes for which a checkpoint was last taken and copied.
	CheckpointMarker = bootstrap.DoneDir + "/snapshot-checkpoint"
)
