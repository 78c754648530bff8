package nodeconfig

import (
	"cmp"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// flannelBootstrap returns the files of flannel and, on the control plane, of an etcd member.
func flannelBootstrap(n inventory.Node) bootstrap.Config {
	c, address, members := n.State.Cluster(), n.Record().Address, n.EtcdMembers()
	flannel := netcfg.Node{Address: address, Prefix: c.Spec.Flannel.EtcdPrefix}
	if c.Spec.Flannel.HasExternalEtcd() {
		// An offline command has not read these files. Their paths stand in for them, so that user-data comes out the same.
		login, paths := ExternalEtcdLogin(c), TLSFilesOf(c.Spec.Flannel)
		flannel.Endpoints, flannel.CA = c.Spec.Flannel.EtcdEndpoints, cmp.Or(login.CA, paths.CA)
		flannel.Client = cmp.Or(login.Client, pki.Pair{Cert: paths.Cert, Key: paths.Key})
	} else {
		flannel.Endpoints, flannel.Member = etcd.Endpoints(members), n.ControlPlane
		flannel.CA, flannel.Client = c.Keys[state.EtcdCA].Cert, n.Record().Keys[state.FlannelCert]
	}
	config := flannel.Bootstrap()
	if !n.RunsEtcd() {
		return config
	}
	member := n.EtcdMember()
	start := etcd.Start{Peers: cmp.Or(n.Member.EtcdPeers, etcd.Peers(members)), Token: c.ID, Joins: n.Member.EtcdJoined}
	return bootstrap.Merge(config, member.Bootstrap(start, etcd.Keys{
		CA: c.Keys[state.EtcdCA].Cert, Server: n.Record().Keys[state.EtcdServerCert],
		PeerCA: c.Keys[state.EtcdPeerCA].Cert, Peer: n.Record().Keys[state.EtcdPeerCert],
	}, etcd.Options{OwnUser: n.Cluster.Security.Harden, Tuned: n.Cluster.Reliability.MaintainEtcd, Metrics: n.Cluster.Monitoring}))
}

// FlannelSeedFiles returns the copy of flannel's config that a control-plane node gets once etcd has been seeded.
func FlannelSeedFiles(n inventory.Node) (bootstrap.Config, error) {
	flannel := n.State.Cluster().Spec.Flannel
	if flannel.HasExternalEtcd() {
		return netcfg.ExternalSeedCopy(netcfg.NewConfig(flannel), flannel.EtcdPrefix), nil
	}
	return netcfg.SeedCopy(netcfg.NewConfig(flannel), flannel.EtcdPrefix, n.Record().Keys[state.EtcdRootCert]), nil
}

// ExternalEtcdLogin returns the cluster's saved login to an external etcd.
func ExternalEtcdLogin(c state.Cluster) etcd.Login {
	return etcd.Login{CA: c.Keys[state.ExternalEtcdCA].Cert, Client: c.Keys[state.ExternalEtcdClient]}
}

// TLSFiles are the paths of a login to etcd. Any may be empty.
type TLSFiles struct{ CA, Cert, Key string }

// TLSFilesOf returns the paths that a cluster file gives.
func TLSFilesOf(f spec.Flannel) TLSFiles {
	return TLSFiles{CA: f.EtcdCAFile, Cert: f.EtcdCertFile, Key: f.EtcdKeyFile}
}

// FlannelRole is the etcd role of every node's flanneld.
const FlannelRole = "flannel"
