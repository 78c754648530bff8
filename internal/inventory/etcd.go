package inventory

import (
	"example.com/kcl/internal/etcd"
)

// RunsEtcd reports whether the node runs a member of the cluster's own etcd.
func (n Node) RunsEtcd() bool { return n.ControlPlane && n.State.Cluster().Spec.RunsEtcd() }

// EtcdMember returns the name and address of the node's etcd member.
func (n Node) EtcdMember() etcd.Member {
	return etcd.Member{Name: n.Server, Address: n.Record().Address}
}

// EtcdMembers returns the members of the cluster's own etcd, or nil if it has none.
func (n Node) EtcdMembers() []etcd.Member {
	if !n.State.Cluster().Spec.RunsEtcd() {
		return nil
	}
	members := make([]etcd.Member, len(n.ControlPlaneNodes))
	for i, peer := range n.ControlPlaneNodes {
		members[i] = n.sibling(peer).EtcdMember()
	}
	return members
}

// HoldsData reports whether the node holds etcd data, so that an empty server cannot take its place.
func (n Node) HoldsData() bool {
	return n.ControlPlane && !n.IsJoining() && !n.GetsNewServer && n.State.Cluster().EtcdClusterID != ""
}
