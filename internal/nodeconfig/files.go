// Package nodeconfig says which files, units, components and certificates a node should have.
// Its functions only read the node and its state. Package keygen issues the certificates that they need.
package nodeconfig

import (
	"cmp"
	"net/netip"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/spec"
)

// Components lists the binaries that the node downloads.
func Components(n inventory.Node) []install.Component {
	catalog := install.Catalog{Cluster: n.Cluster, Arch: n.Build.Image.Arch, OS: n.Distro}
	components := append([]install.Component{catalog.Flannel()}, RuntimeOf(n).components(catalog, n.ControlPlane)...)
	if n.ControlPlane {
		components = slices.Insert(components, 0, catalog.Etcd(n.RunsEtcd()))
	}
	if n.ControlPlane && n.Cluster.Backup.Copies() {
		components = append(components, catalog.Age())
	}
	return append(components, catalog.Crictl()...)
}

// Files merges everything that goes on the node. The node's certificates and
// address, and the addresses of the control plane, must be in the state.
func Files(n inventory.Node) (bootstrap.Config, error) {
	orchestrator, err := RuntimeOf(n).files(n)
	daemons := []string{RuntimeOf(n).Unit}
	if n.ControlPlane && n.Cluster.HasAgent() {
		daemons = append(daemons, kubeagent.Unit)
	}
	proxy, proxyErr := install.Proxy(n.Cluster.Proxy, n.State.Cluster().ProxyPassword, daemons, NoProxy(n))
	var announcer bootstrap.Config
	if n.ControlPlane {
		// It lets `kcl recover` check the host key of a node that keeps a copy of the state.
		announcer = node.Announcer(n.Distro.User)
	}
	config := bootstrap.Merge(
		HostSetup(n).Bootstrap(), proxy, install.Downloads(n.Distro, Components(n)), flannelBootstrap(n), orchestrator, keepalivedFiles(n), announcer,
		bootstrap.Config{Files: RuntimeOf(n).registryFiles(n)}, featureBootstrap(n), volumeBootstrap(n), userBootstrap(n),
	)
	return config, cmp.Or(err, proxyErr)
}

// HostSetup returns the settings of the node's operating system.
func HostSetup(n inventory.Node) install.Host {
	c, os := n.State.Cluster(), n.Distro
	// The user's own settings for OS updates replace kcl's, which turn automatic reboots off.
	os.NoReboots = slices.DeleteFunc(slices.Clone(os.NoReboots), func(ours bootstrap.File) bool { return HasUserFile(n, ours.Path) })
	hosts := []install.HostsEntry{{Address: n.Record().Address, Name: n.Server}}
	if name := RuntimeOf(n).apiName; name != "" {
		for _, peer := range n.NearestFirst() {
			hosts = append(hosts, install.HostsEntry{Address: n.State.Node(peer.Name).Address, Name: name})
		}
	}
	dns := n.Cluster.Network.DNS
	if c.Choices.Existing != nil {
		dns = nil
	}
	return install.Host{
		OS: os, Arch: n.Build.Image.Arch, HostsEntries: hosts, DNS: dns,
		Mirrors: n.Cluster.Mirrors, CloudCA: c.CloudCA, NTP: n.Cluster.Network.NTP, SSHKeys: c.Spec.Access.SSHKeys,
		Keepalived: n.RunsKeepalived(), SSHProxies: n.SSHProxies(),
		Volumes: slices.ContainsFunc(n.Volumes, func(v spec.Volume) bool { return v.Mount != "" }),
	}
}

// NoProxy lists the cluster's own names and CIDRs, which are reached without a proxy.
func NoProxy(n inventory.Node) []string {
	c := n.State.Cluster()
	inside := append([]string{"localhost", "127.0.0.1"}, RuntimeOf(n).internalNames...)
	for _, addresses := range append([]netip.Prefix{c.Spec.Flannel.Network, c.Spec.Network.Services}, inventory.NodeCIDRs(c)...) {
		inside = append(inside, addresses.String())
	}
	return inside
}

// EarlyFiles returns the files that a node holds from kcl's first contact on.
func EarlyFiles(n inventory.Node) (bootstrap.Config, error) {
	config, err := Files(n)
	return config.Early(), err
}

// Renderer returns some of a node's files. It is a pure function of the node and of the state that the node reads.
type Renderer func(inventory.Node) (bootstrap.Config, error)

// DownloadUnits lists the units that prepare the node, and download its components.
func DownloadUnits(n inventory.Node) []string {
	units := []string{install.PrepareUnit, install.PackagesUnit}
	for _, component := range Components(n) {
		units = append(units, component.Unit())
	}
	// The file sync only enables these, so on a node that has booted already they are started along with the downloads.
	return append(units, featureBootstrap(n).Enabled()...)
}

// Services lists the units without which the node is down, in the order in which they start.
func Services(n inventory.Node) []string {
	units := append([]string{netcfg.Unit}, RuntimeOf(n).Services...)
	if n.RunsEtcd() {
		units = append([]string{etcd.Unit}, units...)
	}
	return units
}

func keepalivedFiles(n inventory.Node) bootstrap.Config {
	if !n.RunsKeepalived() {
		return bootstrap.Config{}
	}
	k := install.Keepalived{Address: n.Record().Address, Shared: n.State.Cluster().VirtualIP, Check: RuntimeOf(n).API.check}
	for _, peer := range n.NearestFirst() {
		if peer.Name != n.Name {
			k.Peers = append(k.Peers, n.State.Node(peer.Name).Address)
		}
	}
	return k.Bootstrap()
}

// HasPinnedAgent reports whether the kubelet or Docker comes from a URL of the user's, and so may report any version.
func HasPinnedAgent(n inventory.Node) bool {
	return n.Cluster.Components.Kubelet.URL != "" || n.Cluster.Swarm() && n.Cluster.Components.Docker.URL != ""
}

// Prefetch lists what the checks will ask a node, so that one request can fetch it all.
// It need not be complete: whatever it lacks is asked for separately.
func Prefetch(n inventory.Node) node.Prefetch {
	file := n.State.Cluster().Spec
	// Errors are ignored here, because the steps that need these files report them.
	files, _ := Files(n)
	p := node.Prefetch{Configs: []bootstrap.Config{files}, Units: slices.Concat(DownloadUnits(n), RuntimeOf(n).Services, []string{netcfg.Unit})}
	if n.ControlPlane {
		seed, _ := FlannelSeedFiles(n)
		p.Configs, p.Paths, p.Units = append(p.Configs, seed), []string{etcd.DataMarker}, append(p.Units, etcd.Unit)
	}
	for _, feature := range Features(n) {
		p.Paths = append(p.Paths, feature.Marker)
	}
	p.Paths = append(p.Paths, node.RestartMarker)
	if !file.Swarm() {
		p.Paths = append(p.Paths, kube.CheckedFiles(n.ControlPlane)...)
	}
	if !file.Swarm() && n.ControlPlane {
		p.Configs, p.Units = append(p.Configs, SnapshotOwner(n).Timer(file.Backup, snapshot.Destination{})), append(p.Units, kubeadm.RenewTimer)
	}
	if n.HandlesSnapshotCopies() {
		copies, _ := SnapshotCopyFiles(n)
		p.Configs, p.Paths = append(p.Configs, copies), append(p.Paths, CheckpointMarker, snapshot.StoreUserMarker)
	}
	return p
}
