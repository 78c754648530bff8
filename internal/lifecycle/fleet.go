package lifecycle

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/state"
)

const sshPort = 22

// fleet holds the connections to a cluster. Each is made when first used, from
// what the state holds by then. The cluster's address leads to a control-plane
// node, by way of the bastion if there is one, and all else is reached through that node.
type fleet struct {
	store    *state.Store
	machines []machine
	ssh      map[string]*node.Client
	// bastion is nil for a cluster that has none.
	bastion *node.Client
	// outside dials from this machine, or from the bastion.
	outside node.DialFunc
	gateway node.Gateway

	api func() (*kube.API, error)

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
	f := &fleet{store: store, machines: all, ssh: map[string]*node.Client{}, outside: node.Direct}
	if bastion := store.Cluster().Spec.Access.Bastion; bastion.Host != "" {
		f.bastion = node.NewBastion(bastion, env.Getenv, env.Log)
		f.outside = f.bastion.Dial
	}
	for _, m := range all {
		target := node.Target{
			Name: m.Name, User: m.os.User, Key: key, Log: env.Log, Via: f.inside, NoConsole: m.BareMetal(),
			Address:  func() string { return netip.AddrPortFrom(m.address(), sshPort).String() },
			HostKeys: func() []string { return store.Node(m.Name).AcceptedHostKeys() },
		}
		if m.exposed() {
			target.Via = f.outside
		}
		f.ssh[m.Name] = node.New(target)
		if m.exposed() {
			f.gateway = append(f.gateway, f.ssh[m.Name])
		}
	}
	if f.gateway == nil {
		f.gateway = f.sharedGateway(f.ssh[all[0].Name].Target)
	}
	f.api = f.apiOf(all[0])
	return f, nil
}

// sharedGateway logs in to whichever control-plane node the floating IP leads to.
// It has several tries, since a load balancer may not yet know that one is dead.
func (f *fleet) sharedGateway(target node.Target) (gateway node.Gateway) {
	target.Name, target.Via, target.NoConsole, target.HostKeys = "the control plane", f.outside, true, f.controlPlaneKeys
	target.Address = func() string { return netip.AddrPortFrom(f.store.Address(), sshPort).String() }
	for range f.controlPlane() {
		gateway = append(gateway, node.New(target))
	}
	return gateway
}

func (f *fleet) controlPlane() []machine { return f.machines[:len(f.machines[0].controlPlane)] }

func (f *fleet) controlPlaneKeys() (keys []string) {
	for _, m := range f.controlPlane() {
		keys = append(keys, f.store.Node(m.Name).AcceptedHostKeys()...)
	}
	return keys
}

// inside dials from a control-plane node.
func (f *fleet) inside(ctx context.Context, address string) (net.Conn, error) {
	return f.gateway.Dial(ctx, address)
}

func (f *fleet) apiOf(m machine) func() (*kube.API, error) {
	return sync.OnceValues(func() (*kube.API, error) {
		return kube.Connect(m.host().Address, f.store.Cluster().Keys[kubernetesCA], f.inside)
	})
}

// outsideAPI is made anew each time: a dashboard may outlive a floating IP.
func (f *fleet) outsideAPI() (*kube.API, error) {
	return kube.Connect(f.store.Address(), f.store.Cluster().Keys[kubernetesCA], f.dialEndpoint)
}

// dialEndpoint reaches a port at any of the cluster's addresses. Every control-plane node's certificate has them all.
func (f *fleet) dialEndpoint(ctx context.Context, address string) (net.Conn, error) {
	wanted, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, host := range f.machines[0].endpoints() {
		addresses = append(addresses, netip.AddrPortFrom(host, wanted.Port()).String())
	}
	return f.outside.Any(ctx, addresses)
}

func (f *fleet) etcd() (client *etcd.Client, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.etcdClient == nil {
		f.etcdClient, err = etcd.Connect(f.machines[0].etcdMembers(), f.store.Cluster().Keys[etcdCA], f.inside)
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
	f.hangUp()
	return nil
}

// hangUp ends the connections to the nodes, which are made again when they are next needed.
func (f *fleet) hangUp() {
	f.gateway.Close()
	for _, m := range f.machines {
		f.ssh[m.Name].Close()
	}
}
