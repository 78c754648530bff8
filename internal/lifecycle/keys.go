package lifecycle

import (
	"time"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// The names of the cluster's keys in its state.
const (
	kubernetesCA   = "kubernetes-ca"
	frontProxyCA   = "front-proxy-ca"
	dockerCA       = "docker-ca"
	etcdCA         = "etcd-ca"
	etcdPeerCA     = "etcd-peer-ca"
	serviceAccount = "service-account"
)

// The names of a node's certificates in its state.
const (
	etcdServerKey   = "etcd-server"
	etcdPeerKey     = "etcd-peer"
	etcdRootKey     = "etcd-root"
	flannelKey      = "flannel"
	dockerServerKey = "docker-server"
)

// draft starts a new cluster's state, with its ID and its authorities.
func draft(home state.Home, file *clusterfile.Resolved, place state.Binding) (*state.Store, error) {
	c := state.Cluster{
		ID: resource.NewID(), Name: file.Name, Created: time.Now().UTC().Truncate(time.Second), Cloud: place,
		Spec: file.Cluster, Defaults: file.Defaults, Keys: map[string]pki.Pair{}, QuickControllers: true, QuickDNS: true,
	}
	var err error
	if c.SSHKey, err = pki.NewSSHKey(); err != nil {
		return nil, err
	}
	for _, name := range append(orchestratorOf(file.Cluster).authorities(), etcdCA, etcdPeerCA) {
		if c.Keys[name], err = pki.NewCA(name); err != nil {
			return nil, err
		}
	}
	startEncrypted(&c)
	return home.Draft(c), nil
}

// addSigningKey is apart from draft because it is slow, and user-data does not need it.
func addSigningKey(store *state.Store) error {
	if store.Cluster().Spec.Swarm() {
		return nil
	}
	key, err := pki.NewSigningKey()
	if err != nil {
		return err
	}
	return store.Update(func(c *state.Cluster) { c.Keys[serviceAccount] = key })
}

// issuer gives a node its certificates, and the same ones each time. It keeps
// the first error, so that a list of certificates reads as a list.
type issuer struct {
	store *state.Store
	node  string
	err   error
}

// issue makes certificates that last as long as their authority, since no node
// can renew them. It replaces a shorter one from an earlier release, but for
// Docker's, where that would restart every node's containers at once.
func (i *issuer) issue(name, ca string, request pki.Request) pki.Pair {
	pair, authority := i.store.Node(i.node).Keys[name], i.store.Cluster().Keys[ca]
	if i.err != nil || pair.Satisfies(request) && (name == dockerServerKey || pair.LastsAsLongAs(authority)) {
		return pair
	}
	request.Lifetime = pki.CALifetime
	if pair, i.err = authority.Issue(request); i.err == nil {
		i.err = i.store.UpdateNode(i.node, func(n *state.Node) { n.Keys[name] = pair })
	}
	return pair
}
