package keygen

import (
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Draft starts a new cluster's state, with its ID and its authorities.
func Draft(home state.Home, file *clusterfile.Resolved, place state.Binding) (*state.Store, error) {
	c := state.Cluster{
		ID: resource.NewID(), Name: file.Name, Created: time.Now().UTC().Truncate(time.Second), Cloud: place,
		Spec: file.Cluster, Defaults: file.Defaults, Keys: map[string]pki.Pair{}, QuickControllers: true, QuickDNS: true,
	}
	var err error
	if c.SSHKey, err = pki.NewSSHKey(); err != nil {
		return nil, err
	}
	for _, name := range append(nodeconfig.RuntimeFor(file.Cluster).CANames(), state.EtcdCA, state.EtcdPeerCA) {
		if c.Keys[name], err = pki.NewCA(name); err != nil {
			return nil, err
		}
	}
	encryption.StartEncrypted(&c)
	return home.Draft(c), nil
}

// AddSigningKey is apart from draft because it is slow, and user-data does not need it.
func AddSigningKey(store *state.Store) error {
	if store.Cluster().Spec.Swarm() {
		return nil
	}
	key, err := pki.NewSigningKey()
	if err != nil {
		return err
	}
	return store.Update(func(c *state.Cluster) { c.Keys[state.ServiceAccountKey] = key })
}

// IssueCertificates saves each certificate that the node lacks, or whose names have changed.
// They last as long as their CA, since no node can renew them. So it also replaces the one-year certificates that
// a state of format 1 can hold, except Docker's, since a new one restarts the node's containers.
func IssueCertificates(store *state.Store, m inventory.Node) error {
	for _, wanted := range nodeconfig.Certificates(m) {
		have, ca := m.Record().Keys[wanted.Name], store.Cluster().Keys[wanted.CA]
		if have.Satisfies(wanted.Request) && (wanted.Name == state.DockerServerCert || have.LastsAsLongAs(ca)) {
			continue
		}
		wanted.Request.Lifetime = pki.CALifetime
		pair, err := ca.Issue(wanted.Request)
		if err == nil {
			err = store.UpdateNode(m.Name, func(n *state.Node) { n.Keys[wanted.Name] = pair })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Render issues the node's certificates, and then renders its files from an immutable view of the state.
func Render(store *state.Store, m inventory.Node, render nodeconfig.Renderer) (bootstrap.Config, error) {
	if err := IssueCertificates(store, m); err != nil {
		return bootstrap.Config{}, err
	}
	names := []string{m.Name}
	for _, n := range m.ControlPlaneNodes {
		names = append(names, n.Name)
	}
	m.State = store.View(names...)
	return render(m)
}

// FirstBoot saves a one-time host key, and returns what a new server is given.
// A request that is repeated gets the same key, since the first may have worked.
func FirstBoot(store *state.Store, m inventory.Node) (distro.Boot, error) {
	if record := m.Record(); record.OneTimeKey.Private == "" || record.ServerID != "" {
		key, err := pki.NewSSHKey()
		if err == nil {
			// A new server inherits nothing from the one that it replaces.
			err = store.UpdateNode(m.Name, func(n *state.Node) { *n = state.Node{Address: n.Address, Resources: n.Resources, OneTimeKey: key} })
		}
		if err != nil {
			return distro.Boot{}, err
		}
	}
	config, err := Render(store, m, nodeconfig.Files)
	return distro.Boot{
		Hostname: m.Server, AuthorizedKey: m.State.Cluster().SSHKey.Public,
		OneTimeKey: m.Record().OneTimeKey, Config: config,
	}, err
}

// UserData renders what Nova gives a new server.
func UserData(store *state.Store, m inventory.Node) ([]byte, error) {
	boot, err := FirstBoot(store, m)
	if err != nil {
		return nil, err
	}
	return m.Distro.UserData(boot)
}
