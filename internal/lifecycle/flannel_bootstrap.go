package lifecycle

import (
	"cmp"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
)

// runsEtcd is true of a member of the cluster's own etcd.
func (m machine) runsEtcd() bool { return m.ControlPlane && m.store.Cluster().Spec.RunsEtcd() }

func (m machine) etcdMember() etcd.Member {
	return etcd.Member{Name: m.Server, Address: m.host().Address}
}

func (m machine) etcdMembers() []etcd.Member {
	if !m.store.Cluster().Spec.RunsEtcd() {
		return nil
	}
	members := make([]etcd.Member, len(m.controlPlane))
	for i, n := range m.controlPlane {
		members[i] = m.sibling(n).etcdMember()
	}
	return members
}

func (m machine) flannelComponents(catalog install.Catalog) []install.Component {
	return []install.Component{catalog.Etcd(m.runsEtcd()), catalog.Flannel()}
}

// flannelBootstrap is flannel and, on the control plane, an etcd member.
func (m machine) flannelBootstrap(keys *issuer) bootstrap.Config {
	c, address, members := m.store.Cluster(), m.host().Address, m.etcdMembers()
	flannel := netcfg.Node{Address: address, Prefix: c.Spec.Flannel.EtcdPrefix}
	if c.Spec.Flannel.HasExternalEtcd() {
		// Offline no file has been read. Its path stands in, so that user-data is the same.
		login, paths := outsideLogin(c), tlsFilesOf(c.Spec.Flannel)
		flannel.Endpoints, flannel.CA = c.Spec.Flannel.EtcdEndpoints, cmp.Or(login.CA, paths.CA)
		flannel.Client = cmp.Or(login.Client, pki.Pair{Cert: paths.Cert, Key: paths.Key})
	} else {
		flannel.Endpoints, flannel.Member = etcd.Endpoints(members), m.ControlPlane
		flannel.CA, flannel.Client = c.Keys[etcdCA].Cert, keys.issue("flannel", etcdCA, etcd.UserRequest(m.Server))
	}
	config := flannel.Bootstrap()
	if !m.runsEtcd() {
		return config
	}
	member := m.etcdMember()
	start := etcd.Start{Peers: cmp.Or(m.member.EtcdPeers, etcd.Peers(members)), Token: c.ID, Joins: m.member.EtcdJoined}
	return bootstrap.Merge(config, member.Bootstrap(start, etcd.Keys{
		CA: c.Keys[etcdCA].Cert, Server: keys.issue("etcd-server", etcdCA, member.ServerRequest()),
		PeerCA: c.Keys[etcdPeerCA].Cert, Peer: keys.issue("etcd-peer", etcdPeerCA, member.PeerRequest()),
	}, etcd.Options{OwnUser: m.file.Security.Harden, Tuned: m.file.Reliability.MaintainEtcd}))
}

func (i *issuer) etcdRoot() pki.Pair {
	return i.issue("etcd-root", etcdCA, etcd.UserRequest(etcd.RootUser))
}

// flannelKeeper is what a control-plane node gets after the first seeding.
func (m machine) flannelKeeper() (bootstrap.Config, error) {
	keys, flannel := &issuer{store: m.store, node: m.Name}, m.store.Cluster().Spec.Flannel
	if flannel.HasExternalEtcd() {
		return netcfg.ExternalSeedCopy(netcfg.NewConfig(flannel), flannel.EtcdPrefix), nil
	}
	config := netcfg.SeedCopy(netcfg.NewConfig(flannel), flannel.EtcdPrefix, keys.etcdRoot())
	return config, keys.err
}
