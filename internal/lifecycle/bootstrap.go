package lifecycle

import (
	"cmp"
	"net/netip"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube"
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
		n = inChosenZone(n, i, c.Choices)
		image := c.Choices.Images[n.Image]
		os, err := distro.Lookup(cmp.Or(n.OS, image.OS))
		if err != nil {
			return nil, err
		}
		all[i] = machine{Node: n, store: store, os: os, image: image, controlPlane: nodes[:c.Spec.ControlPlane.Count]}
	}
	return all, nil
}

// inChosenZone gives a node that the file puts in no zone the one that kcl chose, if any.
func inChosenZone(n spec.Node, number int, choices state.Choices) spec.Node {
	if zones := choices.Pools[n.Pool].Zones; n.Zone == "" && len(zones) > 0 {
		n.Zone = zones[number%len(zones)]
	}
	return n
}

func (m machine) host() kube.Host {
	record := m.store.Node(m.Name)
	return kube.Host{
		Node: m.Node, Address: record.Address, ServerID: record.ServerID, ReadOnlyUsr: m.os.ReadOnlyUsr,
		CloudController: m.store.Cluster().Choices.Addons.CloudController,
	}
}

func (m machine) components() []install.Component {
	catalog := install.Catalog{Cluster: m.store.Cluster().Spec, Arch: m.image.Arch, OS: m.os}
	return append(m.flannelComponents(catalog), m.orchestrator().components(catalog, m.ControlPlane)...)
}

// bootstrap merges everything that goes on the node. The addresses of the node
// and of the control plane must be in the state.
func (m machine) bootstrap() (bootstrap.Config, error) {
	c, keys := m.store.Cluster(), &issuer{store: m.store, node: m.Name}
	engine, engineErr := m.orchestrator().bootstrap(m, keys)
	proxy, proxyErr := install.Proxy(c.Spec.Proxy, c.ProxyPassword, m.orchestrator().runtimeUnit(), m.inside())
	config := bootstrap.Merge(
		m.system().Bootstrap(), proxy, install.Downloads(m.os, m.components()), m.flannelBootstrap(keys), engine, m.keepalived(), m.customBootstrap(),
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
		OS: os, Arch: m.image.Arch, Names: append([]install.Name{{Address: m.host().Address, Name: m.Server}}, m.orchestrator().names(m)...),
		Mirrors: c.Spec.Mirrors, CloudCA: c.CloudCA, NTP: c.Spec.Network.NTP, SSHKeys: c.Spec.Access.SSHKeys,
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
