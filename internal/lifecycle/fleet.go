package lifecycle

import (
	"log/slog"
	"net/netip"
	"sync"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/state"
)

const sshPort = 22

// fleet holds the connections to a cluster. Each is made when first used, from
// what the state holds by then. The floating IP leads to the first node, and
// everything else is reached through that one.
type fleet struct {
	store    *state.Store
	machines []machine
	ssh      map[string]*node.Client

	api, outsideAPI func() (*kube.API, error)

	mu         sync.Mutex
	etcdClient *etcd.Client
}

func newFleet(store *state.Store, log *slog.Logger) (*fleet, error) {
	all, err := machines(store)
	if err != nil {
		return nil, err
	}
	key, err := store.Cluster().SSHKey.Signer()
	if err != nil {
		return nil, err
	}
	f := &fleet{store: store, machines: all, ssh: map[string]*node.Client{}}
	for i, m := range all {
		target := node.Target{
			Name: m.Name, User: m.os.User, Key: key, Log: log,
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
	f.outsideAPI = func() (*kube.API, error) { return kube.Connect(store.Cluster().FloatingIP, ca, nil) }
	return f, nil
}

func (f *fleet) gateway() *node.Client { return f.ssh[f.machines[0].Name] }

func (f *fleet) address(m machine) netip.Addr {
	if m.Name == f.machines[0].Name {
		return f.store.Cluster().FloatingIP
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
	// The gateway goes first: that ends any dial through it that is under way.
	for _, m := range f.machines {
		f.ssh[m.Name].Close()
	}
	return nil
}
