package lifecycle

import (
	"cmp"
	"io/fs"
	"net/netip"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// machine is a node of a cluster, with what the state knows of it.
type machine struct {
	spec.Node
	store *state.Store
	os    distro.OS
	image state.Image
	// controlPlane lists the cluster's control-plane nodes.
	controlPlane []spec.Node
}

// machines lists a cluster's nodes, the control plane first.
func machines(store *state.Store) ([]machine, error) {
	c := store.Cluster()
	nodes := c.Spec.Nodes()
	all := make([]machine, len(nodes))
	for i, n := range nodes {
		image := c.Choices.Images[n.Image]
		os, err := distro.Lookup(cmp.Or(n.OS, image.OS))
		if err != nil {
			return nil, err
		}
		all[i] = machine{Node: n, store: store, os: os, image: image, controlPlane: nodes[:c.Spec.ControlPlane.Count]}
	}
	return all, nil
}

func (m machine) host() kube.Host {
	record := m.store.Node(m.Name)
	return kube.Host{Node: m.Node, Address: record.Address, ServerID: record.ServerID}
}

func (m machine) etcdMembers() []etcd.Member {
	members := make([]etcd.Member, len(m.controlPlane))
	for i, n := range m.controlPlane {
		members[i] = etcd.Member{Name: n.Server, Address: m.store.Node(n.Name).Address}
	}
	return members
}

func (m machine) components() []install.Component {
	catalog := install.Catalog{Cluster: m.store.Cluster().Spec, Arch: m.image.Arch}
	return append([]install.Component{
		catalog.Etcd(m.ControlPlane), catalog.Flannel(), catalog.Containerd(), catalog.Runc(), catalog.CNI(),
	}, catalog.Kubernetes(m.ControlPlane)...)
}

// bootstrap merges everything that goes on the node. The addresses of the node
// and of the control plane must be in the state.
func (m machine) bootstrap() (bootstrap.Config, error) {
	c, host, members := m.store.Cluster(), m.host(), m.etcdMembers()
	keys := &issuer{store: m.store, node: m.Name}

	names := []install.Name{{Address: host.Address, Name: m.Server}}
	for _, member := range members {
		names = append(names, install.Name{Address: member.Address, Name: kube.APIName})
	}
	flannel := netcfg.Node{
		Address: host.Address, Endpoints: etcd.Endpoints(members), Prefix: c.Spec.Flannel.EtcdPrefix, RunsEtcd: m.ControlPlane,
		CA: c.Keys[etcdCA].Cert, Client: keys.issue("flannel", etcdCA, etcd.UserRequest(m.Server)),
	}
	engine, engineErr := kube.Bootstrap(c.Spec)
	proxy, proxyErr := install.Proxy(c.Spec.Proxy, c.ProxyPassword, kube.RuntimeUnit, insideOf(c))
	err := cmp.Or(engineErr, proxyErr)
	config := bootstrap.Merge(
		install.Host{
			OS: m.os, Names: names, Mirrors: c.Spec.Mirrors, CloudCA: c.CloudCA, NTP: c.Spec.Network.NTP, SSHKeys: c.Spec.Access.SSHKeys,
		}.Bootstrap(),
		proxy,
		install.Downloads(m.os, m.components()),
		flannel.Bootstrap(),
		engine,
		userFiles(c.Spec.Files),
	)
	if err == nil && m.ControlPlane {
		var extra bootstrap.Config
		extra, err = m.controlPlaneBootstrap(keys)
		config = bootstrap.Merge(config, extra)
	}
	return config, cmp.Or(err, keys.err)
}

// insideOf lists the names and ranges that are the cluster's own.
func insideOf(c state.Cluster) []string {
	inside := []string{"localhost", "127.0.0.1", kube.APIName, ".svc", ".cluster.local"}
	for _, addresses := range append([]netip.Prefix{c.Spec.Flannel.Network, c.Spec.Network.Services}, nodeRanges(c)...) {
		inside = append(inside, addresses.String())
	}
	return inside
}

// nodeRanges holds the address of each node's own NIC.
func nodeRanges(c state.Cluster) []netip.Prefix {
	if c.Choices.Existing != nil {
		return c.Choices.Existing.Ranges
	}
	return []netip.Prefix{c.Spec.Network.Subnet}
}

func (m machine) earlyBootstrap() (bootstrap.Config, error) {
	config, err := m.bootstrap()
	return config.Early(), err
}

func (m machine) controlPlaneBootstrap(keys *issuer) (bootstrap.Config, error) {
	c, host := m.store.Cluster(), m.host()
	member := etcd.Member{Name: m.Server, Address: host.Address}
	store := member.Bootstrap(m.etcdMembers(), c.ID, etcd.Keys{
		CA: c.Keys[etcdCA].Cert, Server: keys.issue("etcd-server", etcdCA, member.ServerRequest()),
		PeerCA: c.Keys[etcdPeerCA].Cert, Peer: keys.issue("etcd-peer", etcdPeerCA, member.PeerRequest()),
	})
	kubernetes, err := kube.ControlPlane(c.Spec, host, m.store.Address(), kube.Keys{
		CA: c.Keys[kubernetesCA], FrontProxyCA: c.Keys[frontProxyCA], ServiceAccount: c.Keys[serviceAccount],
		EtcdCA: c.Keys[etcdCA].Cert, EtcdClient: keys.etcdRoot(),
	})
	return bootstrap.Merge(store, kubernetes), err
}

func (i *issuer) etcdRoot() pki.Pair {
	return i.issue("etcd-root", etcdCA, etcd.UserRequest(etcd.RootUser))
}

// flannelKeeper is what a control-plane node gets after the first seeding.
func (m machine) flannelKeeper() (bootstrap.Config, error) {
	keys, flannel := &issuer{store: m.store, node: m.Name}, m.store.Cluster().Spec.Flannel
	config := netcfg.Keeper(netcfg.NewConfig(flannel), flannel.EtcdPrefix, keys.etcdRoot())
	return config, keys.err
}

func userFiles(files []spec.File) (config bootstrap.Config) {
	for _, f := range files {
		mode, _ := f.Permissions() // The file has been validated.
		config.Files = append(config.Files, bootstrap.File{Path: f.Path, Mode: fs.FileMode(mode), Content: f.Content})
	}
	return config
}

// firstBoot saves a one-time host key, and returns what a new server is given.
// A request that is repeated gets the same key, since the first may have worked.
func (m machine) firstBoot() (distro.Boot, error) {
	if record := m.store.Node(m.Name); record.OneTimeKey.Private == "" || record.ServerID != "" {
		key, err := pki.NewSSHKey()
		if err == nil {
			// A new server inherits nothing from the one that it replaces.
			err = m.store.UpdateNode(m.Name, func(n *state.Node) { *n = state.Node{Address: n.Address, OneTimeKey: key} })
		}
		if err != nil {
			return distro.Boot{}, err
		}
	}
	config, err := m.bootstrap()
	return distro.Boot{
		Hostname: m.Server, AuthorizedKey: m.store.Cluster().SSHKey.Public,
		OneTimeKey: m.store.Node(m.Name).OneTimeKey, Config: config,
	}, err
}

func (m machine) userData() ([]byte, error) {
	boot, err := m.firstBoot()
	if err != nil {
		return nil, err
	}
	return m.os.UserData(boot)
}
