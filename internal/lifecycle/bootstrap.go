package lifecycle

import (
	"cmp"
	"net/netip"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func (m machine) host() kubeadm.Host {
	cluster, record := m.store.Cluster(), m.store.Node(m.Name)
	return kubeadm.Host{
		Node: m.Node, Address: record.Address, ServerID: record.ServerID, ReadOnlyUsr: m.os.ReadOnlyUsr,
		CloudController: cluster.Choices.Addons.CloudController, QuickControllers: cluster.QuickControllers, QuickDNS: cluster.QuickDNS,
	}
}

func (m machine) components() []install.Component {
	catalog := install.Catalog{Cluster: m.file, Arch: m.build.Image.Arch, OS: m.os}
	return slices.Concat(m.flannelComponents(catalog), m.orchestrator().components(catalog, m.ControlPlane), m.snapshotComponents(catalog), catalog.Crictl())
}

// bootstrap merges everything that goes on the node. The addresses of the node
// and of the control plane must be in the state.
func (m machine) bootstrap() (bootstrap.Config, error) {
	c, keys := m.store.Cluster(), &issuer{store: m.store, node: m.Name}
	engine, engineErr := m.orchestrator().bootstrap(m, keys)
	proxy, proxyErr := install.Proxy(m.file.Proxy, c.ProxyPassword, m.orchestrator().runtimeUnit(), m.inside())
	config := bootstrap.Merge(
		m.system().Bootstrap(), proxy, install.Downloads(m.os, m.components()), m.flannelBootstrap(keys), engine, m.keepalived(), m.announcer(),
		m.featureBootstrap(), m.customBootstrap(),
	)
	return config, cmp.Or(engineErr, proxyErr, keys.err)
}

func (m machine) system() install.Host {
	c, os := m.store.Cluster(), m.os
	// A user who brings the system's update settings has a plan for reboots.
	os.NoReboots = slices.DeleteFunc(slices.Clone(os.NoReboots), func(ours bootstrap.File) bool {
		return slices.ContainsFunc(m.Files, func(theirs spec.File) bool { return theirs.Path == ours.Path })
	})
	return install.Host{
		OS: os, Arch: m.build.Image.Arch, Names: append([]install.Name{{Address: m.host().Address, Name: m.Server}}, m.orchestrator().names(m)...),
		Mirrors: m.file.Mirrors, CloudCA: c.CloudCA, NTP: m.file.Network.NTP, SSHKeys: c.Spec.Access.SSHKeys,
		Keepalived: m.runsKeepalived(), SSHProxies: m.sshProxies(),
	}
}

// inside lists the names and ranges that are the cluster's own.
func (m machine) inside() []string {
	c := m.store.Cluster()
	inside := append([]string{"localhost", "127.0.0.1"}, m.orchestrator().inside(c.Spec)...)
	for _, addresses := range nodeRanges(c) {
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

// firstBoot saves a one-time host key, and returns what a new server is given.
// A request that is repeated gets the same key, since the first may have worked.
func (m machine) firstBoot() (distro.Boot, error) {
	if record := m.store.Node(m.Name); record.OneTimeKey.Private == "" || record.ServerID != "" {
		key, err := pki.NewSSHKey()
		if err == nil {
			// A new server inherits nothing from the one that it replaces.
			err = m.store.UpdateNode(m.Name, func(n *state.Node) { *n = state.Node{Address: n.Address, Resources: n.Resources, OneTimeKey: key} })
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
