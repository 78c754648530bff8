package nodeconfig

import (
	"cmp"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func flannelComponents(m inventory.Node, catalog install.Catalog) []install.Component {
	return []install.Component{catalog.Etcd(m.RunsEtcd()), catalog.Flannel()}
}

// flannelBootstrap is flannel and, on the control plane, an etcd member.
func flannelBootstrap(m inventory.Node) bootstrap.Config {
	c, address, members := m.State.Cluster(), m.Record().Address, m.EtcdMembers()
	flannel := netcfg.Node{Address: address, Prefix: c.Spec.Flannel.EtcdPrefix}
	if c.Spec.Flannel.HasExternalEtcd() {
		// Offline no file has been read. Its path stands in, so that user-data is the same.
		login, paths := ExternalEtcdLogin(c), TLSFilesOf(c.Spec.Flannel)
		flannel.Endpoints, flannel.CA = c.Spec.Flannel.EtcdEndpoints, cmp.Or(login.CA, paths.CA)
		flannel.Client = cmp.Or(login.Client, pki.Pair{Cert: paths.Cert, Key: paths.Key})
	} else {
		flannel.Endpoints, flannel.Member = etcd.Endpoints(members), m.ControlPlane
		flannel.CA, flannel.Client = c.Keys[state.EtcdCA].Cert, m.Record().Keys[state.FlannelCert]
	}
	config := flannel.Bootstrap()
	if !m.RunsEtcd() {
		return config
	}
	member := m.EtcdMember()
	start := etcd.Start{Peers: cmp.Or(m.Member.EtcdPeers, etcd.Peers(members)), Token: c.ID, Joins: m.Member.EtcdJoined}
	return bootstrap.Merge(config, member.Bootstrap(start, etcd.Keys{
		CA: c.Keys[state.EtcdCA].Cert, Server: m.Record().Keys[state.EtcdServerCert],
		PeerCA: c.Keys[state.EtcdPeerCA].Cert, Peer: m.Record().Keys[state.EtcdPeerCert],
	}, etcd.Options{OwnUser: m.Cluster.Security.Harden, Tuned: m.Cluster.Reliability.MaintainEtcd}))
}

// FlannelSeedFiles is what a control-plane node gets after the first seeding.
func FlannelSeedFiles(m inventory.Node) (bootstrap.Config, error) {
	flannel := m.State.Cluster().Spec.Flannel
	if flannel.HasExternalEtcd() {
		return netcfg.ExternalSeedCopy(netcfg.NewConfig(flannel), flannel.EtcdPrefix), nil
	}
	return netcfg.SeedCopy(netcfg.NewConfig(flannel), flannel.EtcdPrefix, m.Record().Keys[state.EtcdRootCert]), nil
}

func ExternalEtcdLogin(c state.Cluster) etcd.Login {
	return etcd.Login{CA: c.Keys[state.ExternalEtcdCA].Cert, Client: c.Keys[state.ExternalEtcdClient]}
}

// TLSFiles are the paths of a login to etcd. Any may be empty.
type TLSFiles struct{ CA, Cert, Key string }

func TLSFilesOf(f spec.Flannel) TLSFiles {
	return TLSFiles{CA: f.EtcdCAFile, Cert: f.EtcdCertFile, Key: f.EtcdKeyFile}
}

// FlannelRole is the etcd role of every node's flanneld.
const FlannelRole = "flannel"
