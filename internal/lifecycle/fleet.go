package lifecycle

import (
	"net/netip"
	"sync"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/state"
)

const sshPort = 22

// fleet holds the connections to a cluster. Each is made when first used, from
// what the state holds by then. The cluster's address leads to the first node,
// by way of the bastion if there is one, and all else is reached through that node.
type fleet struct {
	store    *state.Store
	machines []machine
	ssh      map[string]*node.Client
	// bastion is nil for a cluster that has none.
	bastion *node.Client

	api, outsideAPI func() (*kube.API, error)

	mu         sync.Mutex
	etcdClient *etcd.Client
}

func newFleet(store *state.Store, env Env) (*fleet, error) {
	all, err := machines(store)
	if err != nil {
		return nil, err
	}
	key, err := store.Cluster().SSHKey.Signer()
	if err != nil {
		return nil, err
	}
	f := &fleet{store: store, machines: all, ssh: map[string]*node.Client{}}
	var outside node.DialFunc
	if bastion := store.Cluster().Spec.Access.Bastion; bastion.Host != "" {
		f.bastion = node.NewBastion(bastion, env.Getenv, env.Log)
		outside = f.bastion.Dial
	}
	for i, m := range all {
		target := node.Target{
			Name: m.Name, User: m.os.User, Key: key, Log: env.Log, Via: outside, NoConsole: m.BareMetal(),
			Address:  func() string { return netip.AddrPortFrom(f.address(m), sshPort).String() },
			HostKeys: func() []string { return store.Node(m.Name).AcceptedHostKeys() },
		}
		if i > 0 {
			target.Via = f.gateway().Dial
		}
		f.ssh[m.Name] = node.New(target)
	}
	ca := store.Cluster().Keys[kubernetesCA]
	f.api = sync.OnceValues(func() (*kube.API, error) { return kube.Connect(all[0].host().Address, ca, f.gateway().Dial) })
	// This one is made anew each time: a dashboard may outlive a floating IP.
	f.outsideAPI = func() (*kube.API, error) { return kube.Connect(store.Address(), ca, outside) }
	return f, nil
}

func (f *fleet) gateway() *node.Client { return f.ssh[f.machines[0].Name] }

func (f *fleet) address(m machine) netip.Addr {
	if m.Name == f.machines[0].Name {
		return f.store.Address()
	}
	return m.host().Address
}

func (f *fleet) etcd() (client *etcd.Client, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.etcdClient == nil {
		f.etcdClient, err = etcd.Connect(f.machines[0].etcdMembers(), f.store.Cluster().Keys[etcdCA], f.gateway().Dial)
	}
	return f.etcdClient, err
}

// Close ends every connection.
func (f *fleet) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.etcdClient != nil {
		f.etcdClient.Close()
	}
	// The hosts on the way go first: that ends any dial through them that is under way.
	if f.bastion != nil {
		f.bastion.Close()
	}
	for _, m := range f.machines {
		f.ssh[m.Name].Close()
	}
	return nil
}
