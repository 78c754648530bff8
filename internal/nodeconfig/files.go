package nodeconfig

import (
	"cmp"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/spec"
)

func KubeHost(m inventory.Node) kubeadm.Host {
	cluster, record := m.State.Cluster(), m.Record()
	return kubeadm.Host{
		Node: m.Node, Address: record.Address, ServerID: record.ServerID, ReadOnlyUsr: m.Distro.ReadOnlyUsr,
		CloudController: cluster.Choices.Addons.CloudController, QuickControllers: cluster.QuickControllers, QuickDNS: cluster.QuickDNS,
	}
}

func Components(m inventory.Node) []install.Component {
	catalog := install.Catalog{Cluster: m.Cluster, Arch: m.Build.Image.Arch, OS: m.Distro}
	return slices.Concat(flannelComponents(m, catalog), RuntimeOf(m).components(catalog, m.ControlPlane), snapshotComponents(m, catalog), catalog.Crictl())
}

// Files merges everything that goes on the node. The node's certificates and
// address, and the addresses of the control plane, must be in the state.
func Files(m inventory.Node) (bootstrap.Config, error) {
	c := m.State.Cluster()
	engine, engineErr := RuntimeOf(m).files(m)
	proxy, proxyErr := install.Proxy(m.Cluster.Proxy, c.ProxyPassword, RuntimeOf(m).Unit(), NoProxy(m))
	config := bootstrap.Merge(
		HostSetup(m).Bootstrap(), proxy, install.Downloads(m.Distro, Components(m)), flannelBootstrap(m), engine, keepalivedFiles(m), announcerFiles(m),
		featureBootstrap(m), customBootstrap(m),
	)
	return config, cmp.Or(engineErr, proxyErr)
}

func HostSetup(m inventory.Node) install.Host {
	c, os := m.State.Cluster(), m.Distro
	// A user who brings the system's update settings has a plan for reboots.
	os.NoReboots = slices.DeleteFunc(slices.Clone(os.NoReboots), func(ours bootstrap.File) bool {
		return slices.ContainsFunc(m.Files, func(theirs spec.File) bool { return theirs.Path == ours.Path })
	})
	return install.Host{
		OS: os, Arch: m.Build.Image.Arch, Names: append([]install.Name{{Address: m.Record().Address, Name: m.Server}}, RuntimeOf(m).hostNames(m)...),
		Mirrors: m.Cluster.Mirrors, CloudCA: c.CloudCA, NTP: m.Cluster.Network.NTP, SSHKeys: c.Spec.Access.SSHKeys,
		Keepalived: m.RunsKeepalived(), SSHProxies: m.SSHProxies(),
	}
}

// NoProxy lists the names and ranges that are the cluster's own.
func NoProxy(m inventory.Node) []string {
	c := m.State.Cluster()
	inside := append([]string{"localhost", "127.0.0.1"}, RuntimeOf(m).noProxy(c.Spec)...)
	for _, addresses := range inventory.NodeCIDRs(c) {
		inside = append(inside, addresses.String())
	}
	return inside
}

func EarlyFiles(m inventory.Node) (bootstrap.Config, error) {
	config, err := Files(m)
	return config.Early(), err
}

// Renderer returns some of a node's files. It is a pure function of the node and of the state that the node reads.
type Renderer func(inventory.Node) (bootstrap.Config, error)

func DownloadUnits(m inventory.Node) []string {
	units := []string{install.PrepareUnit, install.PackagesUnit}
	for _, component := range Components(m) {
		units = append(units, component.Unit())
	}
	// The file sync only enables these, so on a node that has booted already they are started along with the downloads.
	return append(units, featureBootstrap(m).Enabled()...)
}

// Services lists the units without which the node is down, in the order in which they start.
func Services(m inventory.Node) []string {
	units := append([]string{netcfg.Unit}, RuntimeOf(m).Services()...)
	if m.RunsEtcd() {
		units = append([]string{etcd.Unit}, units...)
	}
	return units
}

func keepalivedFiles(m inventory.Node) bootstrap.Config {
	if !m.RunsKeepalived() {
		return bootstrap.Config{}
	}
	k := install.Keepalived{Address: m.Record().Address, Shared: m.State.Cluster().VirtualIP, Check: RuntimeOf(m).API().check}
	for _, n := range m.NearestFirst() {
		if n.Name != m.Name {
			k.Peers = append(k.Peers, m.State.Node(n.Name).Address)
		}
	}
	return k.Bootstrap()
}

// announcerFiles lets `kcl recover` check the host key of a node that keeps a copy.
func announcerFiles(m inventory.Node) bootstrap.Config {
	if !m.ControlPlane {
		return bootstrap.Config{}
	}
	return node.Announcer(m.Distro.User)
}

// HasPinnedAgent is true of a node whose agent is a file of the user's choice, which may call itself anything.
func HasPinnedAgent(m inventory.Node) bool {
	return m.Cluster.Components.Kubelet.URL != "" || m.Cluster.Swarm() && m.Cluster.Components.Docker.URL != ""
}

// Prefetch need not be complete: what is not among them is asked by itself.
func Prefetch(m inventory.Node) node.Prefetch {
	file := m.State.Cluster().Spec
	// The steps that need these report their errors.
	own, _ := Files(m)
	q := node.Prefetch{Configs: []bootstrap.Config{own}, Units: slices.Concat(DownloadUnits(m), RuntimeOf(m).Services(), []string{netcfg.Unit})}
	if m.ControlPlane {
		keeper, _ := FlannelSeedFiles(m)
		q.Configs, q.Paths, q.Units = append(q.Configs, keeper), []string{etcd.DataMarker}, append(q.Units, etcd.Unit)
	}
	for _, feature := range Features(m) {
		q.Paths = append(q.Paths, feature.Marker)
	}
	if q.Paths = append(q.Paths, node.RestartMarker); !file.Swarm() {
		if q.Paths = append(q.Paths, kube.CheckedFiles(m.ControlPlane)...); m.ControlPlane {
			q.Configs, q.Units = append(q.Configs, SnapshotOwner(m).Timer(file.Backup, snapshot.Destination{})), append(q.Units, kubeadm.RenewTimer)
		}
	}
	if m.HandlesSnapshotCopies() {
		copies, _ := SnapshotCopyFiles(m)
		q.Configs, q.Paths = append(q.Configs, copies), append(q.Paths, CheckpointMarker, snapshot.StoreUserMarker)
	}
	return q
}
