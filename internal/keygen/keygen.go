// Package keygen generates and saves a cluster's keys and certificates, and then renders the files that contain them.
package keygen

import (
	"cmp"
	"maps"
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
	issued, err := issue(store.Cluster(), n, n.Record().Keys)
	if err != nil || len(issued) == 0 {
		return err
	}
	return store.UpdateNode(n.Name, func(record *state.Node) { maps.Copy(record.Keys, issued) })
}

// issue returns the certificates that a node with these keys needs. The caller must save them.
func issue(record state.Cluster, n inventory.Node, keys map[string]pki.Pair) (map[string]pki.Pair, error) {
	issued := map[string]pki.Pair{}
	for _, wanted := range nodeconfig.Certificates(n) {
		have, ca := keys[wanted.Name], record.Keys[wanted.CA]
		if have.Satisfies(wanted.Request) && have.SignedBy(ca) && (wanted.Name == state.DockerServerCert || have.LastsAsLongAs(ca)) {
			continue
		}
		wanted.Request.Lifetime = pki.CALifetime
		pair, err := ca.Issue(wanted.Request)
		if err != nil {
			return nil, err
		}
		if wanted.CA == state.KubernetesCA {
			pair.Cert += record.Rotation.CrossCertificates
		}
		issued[wanted.Name] = pair
	}
	return issued, nil
}

// Render issues the node's certificates, and then renders its files from an immutable view of the state.
func Render(store *state.Store, n inventory.Node, render nodeconfig.Renderer) (bootstrap.Config, error) {
	if err := IssueCertificates(store, n); err != nil {
		return bootstrap.Config{}, err
	}
	return render(withView(store, n))
}

// withView returns the node with an immutable view of the state that its files depend on.
func withView(store *state.Store, n inventory.Node) inventory.Node {
	names := append(inventory.SnapshotHolders(store.Cluster()), n.Name)
	for _, peer := range n.ControlPlaneNodes {
		names = append(names, peer.Name)
	}
	n.State = store.View(names...)
	return n
}

// FirstBoot saves a one-time host key with the node's certificates, and returns what a new server is given.
// A repeated request gets the same key, since the first request may have created the server.
func FirstBoot(store *state.Store, n inventory.Node) (distro.Boot, error) {
	prepare := IssueCertificates
	if record := n.Record(); record.OneTimeKey.Private == "" || record.ServerID != "" {
		prepare = startRecord
	}
	if err := prepare(store, n); err != nil {
		return distro.Boot{}, err
	}
	config, err := nodeconfig.Files(withView(store, n))
	return distro.Boot{
		Hostname: n.Server, AuthorizedKey: n.State.Cluster().SSHKey.Public,
		OneTimeKey: n.Record().OneTimeKey, Config: config,
	}, err
}

// startRecord saves all the keys of a new server at once. It inherits nothing from the server that it replaces.
func startRecord(store *state.Store, n inventory.Node) error {
	key, keyErr := pki.NewSSHKey()
	certificates, err := issue(store.Cluster(), n, nil)
	if err = cmp.Or(keyErr, err); err != nil {
		return err
	}
	return store.UpdateNode(n.Name, func(r *state.Node) {
		*r = state.Node{Address: r.Address, Resources: r.Resources, OneTimeKey: key, Keys: certificates}
	})
}

// UserData renders what Nova gives a new server.
func UserData(store *state.Store, n inventory.Node, compressor *distro.Compressor) ([]byte, error) {
	boot, err := FirstBoot(store, n)
	if err != nil {
		return nil, err
	}
	return compressor.UserData(n.Distro, boot)
}
