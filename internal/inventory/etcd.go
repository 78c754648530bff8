package inventory

import (
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
)

// RunsEtcd is true of a member of the cluster's own etcd.
func (m Node) RunsEtcd() bool { return m.ControlPlane && m.State.Cluster().Spec.RunsEtcd() }

func (m Node) EtcdMember() etcd.Member {
	return etcd.Member{Name: m.Server, Address: m.Record().Address}
}

func (m Node) EtcdMembers() []etcd.Member {
	if !m.State.Cluster().Spec.RunsEtcd() {
		return nil
	}
	members := make([]etcd.Member, len(m.ControlPlaneNodes))
	for i, n := range m.ControlPlaneNodes {
		members[i] = m.sibling(n).EtcdMember()
	}
	return members
}

// HoldsData is true of a node whose loss a new, empty one cannot make up for.
func (m Node) HoldsData() bool {
	return m.ControlPlane && !m.IsJoining() && !m.GetsNewServer && m.State.Cluster().EtcdClusterID != ""
}

// ServerLostError is dataLost for a node whose server is gone, which its boot volume outlives.
func ServerLostError(m Node) error {
	if m.Build.VolumeSize == 0 || len(m.ControlPlaneNodes) > 1 {
		return DataLostError(m)
	}
	return failure.New(failure.Refused, "the server of %s is gone, and the cluster's only copy of etcd is on its boot volume, if that is still there", m.Name).
		WithFix("Run `kcl restore --snapshot latest`, or `kcl restore` with a backup; both keep that volume. `kcl delete %s` removes it, unless you first run `openstack volume create --source %s NAME`.", m.State.Cluster().Name, m.Server)
}

func DataLostError(m Node) error {
	if members := len(m.ControlPlaneNodes); members > 1 {
		// An empty member under the old name would have forgotten its votes.
		return failure.New(failure.Refused, "%s held one of etcd's %d members, and that is gone; kcl will not start an empty etcd in its place", m.Server, members).
			WithFix("While %d members run, `kcl replace %s` makes another. With fewer, run `kcl restore --snapshot latest`, or `kcl restore` with a backup.", members/2+1, m.Name)
	}
	return failure.New(failure.Refused, "%s held the cluster's only copy of etcd, and that is gone; kcl will not start an empty etcd in its place", m.Server).
		WithFix("Run `kcl restore --snapshot latest`, or `kcl restore` with a backup. If the data is lost for good, run `kcl delete %s` and create the cluster again.", m.State.Cluster().Name)
}
