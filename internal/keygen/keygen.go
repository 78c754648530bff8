// Package keygen generates and saves a cluster's keys and certificates, and then renders the files that contain them.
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

// Draft starts a new cluster's state, with its ID and its CAs.
func Draft(home state.Home, file *clusterfile.Resolved, binding state.Binding) (*state.Store, error) {
	c := state.Cluster{
		ID: resource.NewID(), Name: file.Name, Created: time.Now().UTC().Truncate(time.Second), Cloud: binding,
		Spec: file.Cluster, Defaults: file.Defaults, Keys: map[string]pki.Pair{},
	}
	var err error
	if c.SSHKey, err = pki.NewSSHKey(); err != nil {
		return nil, err
	}
	for _, name := range nodeconfig.RuntimeFor(file.Cluster).CANames {
		if c.Keys[name], err = pki.NewCA(name); err != nil {
			return nil, err
		}
	}
	encryption.StartEncrypted(&c)
	return home.Draft(c), nil
}

// AddSigningKey adds the key that signs service account tokens. It is separate from Draft because it is slow, and user-data does not need it.
func AddSigningKey(store *state.Store, newKey func() (pki.Pair, error)) error {
	if store.Cluster().Spec.Swarm() {
		return nil
	}
	if newKey == nil {
		newKey = pki.NewSigningKey
	}
	key, err := newKey()
	if err != nil {
		return err
	}
	return store.Update(func(c *state.Cluster) { c.Keys[state.ServiceAccountKey] = key })
}

// IssueCertificates saves each certificate that the node lacks, or whose names or CA have changed.
// No node can renew them, so it also replaces one that expires before its CA. Docker's is left to `kcl rotate certs`,
// because a new one restarts the node's containers.
func IssueCertificates(store *state.Store, n inventory.Node) error {
	for _, wanted := range nodeconfig.Certificates(n) {
		have, ca := n.Record().Keys[wanted.Name], store.Cluster().Keys[wanted.CA]
		if have.Satisfies(wanted.Request) && have.SignedBy(ca) && (wanted.Name == state.DockerServerCert || have.LastsAsLongAs(ca)) {
			continue
		}
		wanted.Request.Lifetime = pki.CALifetime
		pair, err := ca.Issue(wanted.Request)
		if wanted.CA == state.KubernetesCA {
			pair.Cert += store.Cluster().Rotation.CrossCertificates
		}
		if err == nil {
			err = store.UpdateNode(n.Name, func(record *state.Node) { record.Keys[wanted.Name] = pair })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Render issues the node's certificates, and then renders its files from an immutable view of the state.
func Render(store *state.Store, n inventory.Node, render nodeconfig.Renderer) (bootstrap.Config, error) {
	if err := IssueCertificates(store, n); err != nil {
		return bootstrap.Config{}, err
	}
	names := append(inventory.SnapshotHolders(store.Cluster()), n.Name)
	for _, peer := range n.ControlPlaneNodes {
		names = append(names, peer.Name)
	}
	n.State = store.View(names...)
	return render(n)
}

// FirstBoot saves a one-time host key, and returns what a new server is given.
// A repeated request gets the same key, since the first request may have created the server.
func FirstBoot(store *state.Store, n inventory.Node) (distro.Boot, error) {
	if record := n.Record(); record.OneTimeKey.Private == "" || record.ServerID != "" {
		key, err := pki.NewSSHKey()
		if err == nil {
			// A new server inherits nothing from the one that it replaces.
			err = store.UpdateNode(n.Name, func(r *state.Node) { *r = state.Node{Address: r.Address, Resources: r.Resources, OneTimeKey: key} })
		}
		if err != nil {
			return distro.Boot{}, err
		}
	}
	config, err := Render(store, n, nodeconfig.Files)
	return distro.Boot{
		Hostname: n.Server, AuthorizedKey: n.State.Cluster().SSHKey.Public,
		OneTimeKey: n.Record().OneTimeKey, Config: config,
	}, err
}

// UserData renders what Nova gives a new server.
func UserData(store *state.Store, n inventory.Node) ([]byte, error) {
	boot, err := FirstBoot(store, n)
	if err != nil {
		return nil, err
	}
	return n.Distro.UserData(boot)
}
