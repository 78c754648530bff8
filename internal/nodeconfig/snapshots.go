package nodeconfig

import (
	"cmp"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

func SnapshotOwner(m inventory.Node) snapshot.Owner {
	c := m.State.Cluster()
	return snapshot.Owner{ClusterID: c.ID, Cluster: c.Name, Node: m.Name, Settings: c.Nodes().Published}
}

func snapshotComponents(m inventory.Node, catalog install.Catalog) []install.Component {
	if !m.ControlPlane || !m.Cluster.Backup.Copies() {
		return nil
	}
	return []install.Component{catalog.Age()}
}

// SnapshotKeys derives the keys of the copies from the key of etcd's CA, which never changes and which no worker has.
// So every export and backup of the state opens every copy.
func SnapshotKeys(record state.Cluster) (snapshot.Keys, error) {
	return snapshot.DeriveKeys(record.Keys[state.EtcdCA].Key)
}

// SnapshotCopyFiles is the files with which a control-plane node sends copies, or with which a worker holds them.
// The login is derived from kcl's own SSH key, so that `kcl rotate ssh` replaces both.
func SnapshotCopyFiles(m inventory.Node) (bootstrap.Config, error) {
	record := m.State.Cluster()
	login, loginErr := snapshot.DeriveLogin(record.SSHKey.Private)
	if !m.ControlPlane {
		return snapshot.StoreConfig(login.Public, record.Spec.Backup.Kept()), loginErr
	}
	var recipients []snapshot.Recipient
	for _, name := range inventory.SnapshotHolders(record) {
		if worker := m.State.Node(name); worker.HostKey.Public != "" {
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
