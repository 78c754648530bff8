package lifecycle

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeapi"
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
	// borrowed is set if those are another fleet's.
	borrowed bool

	// apis holds a client for each control-plane node, by name.
	apis sync.Map

	mu         sync.Mutex
	etcdClient *etcd.Client
	// others are further clients, which close with the fleet.
	others []*etcd.Client
}

func newFleet(store *state.Store, env Env) (*fleet, error) {
	all, err := machines(store)
	if err != nil {
		return nil, err
	}
	return fleetOf(all, all, env)
}

// fleetOf works on the chosen machines, and can reach all.
func fleetOf(all, chosen []machine, env Env) (*fleet, error) {
	store := all[0].store
	key, err := node.SavedKey(store)
	if err != nil {
		return nil, err
	}
	f := &fleet{store: store, machines: chosen, ssh: map[string]*node.Client{}, outside: node.Direct}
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
		f.gateway = f.sharedGateway(only(all, func(m machine) bool { return m.ControlPlane }))
	}
	return f, nil
}

// sharedGateway logs in to whichever control-plane node the floating IP leads to.
// It has several tries, since a load balancer may not yet know that one is dead.
func (f *fleet) sharedGateway(behind []machine) (gateway node.Gateway) {
	hostKeys := func() (keys []string) {
		for _, m := range behind {
			keys = append(keys, f.store.Node(m.Name).AcceptedHostKeys()...)
		}
		return keys
	}
	for _, m := range behind {
		target := f.ssh[m.Name].Target
		target.Name, target.Via, target.NoConsole, target.HostKeys = "the control plane", f.outside, true, hostKeys
		target.Address = func() string { return netip.AddrPortFrom(f.store.Address(), sshPort).String() }
		gateway = append(gateway, node.New(target))
	}
	return gateway
}

// controlPlane lists those of the fleet's machines that are of it, and stay.
func (f *fleet) controlPlane() []machine {
	count := 0
	for count < len(f.machines) && f.machines[count].steers() {
		count++
	}
	return f.machines[:count]
}

// inside dials from a control-plane node.
func (f *fleet) inside(ctx context.Context, address string) (net.Conn, error) {
	return f.gateway.Dial(ctx, address)
}

// api is the first node's.
func (f *fleet) api() (*kubeapi.Client, error) { return f.apiOf(f.machines[0])() }

func (f *fleet) apiOf(m machine) func() (*kubeapi.Client, error) {
	connect, _ := f.apis.LoadOrStore(m.Name, sync.OnceValues(func() (*kubeapi.Client, error) {
		return kubeapi.Connect(m.host().Address, f.store.Cluster().Keys[kubernetesCA], f.inside)
	}))
	return connect.(func() (*kubeapi.Client, error))
}

// outsideAPI is made anew each time: a dashboard may outlive a floating IP.
func (f *fleet) outsideAPI() (*kubeapi.Client, error) {
	return kubeapi.Connect(f.store.Address(), f.store.Cluster().Keys[kubernetesCA], f.dialEndpoint)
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
		// A member that is still joining answers no call.
		var voters []etcd.Member
		for _, m := range only(f.controlPlane(), func(m machine) bool { return m.runsEtcd() && !m.joining() }) {
			voters = append(voters, m.etcdMember())
		}
		f.etcdClient, err = etcd.Connect(voters, f.store.Cluster().Keys[etcdCA], f.inside)
	}
	return f.etcdClient, err
}

// etcdOf returns a client of one member alone.
func (f *fleet) etcdOf(m machine) (*etcd.Client, error) {
	return f.keepOpen(etcd.Connect([]etcd.Member{m.etcdMember()}, f.store.Cluster().Keys[etcdCA], f.inside))
}

func (f *fleet) keepOpen(client *etcd.Client, err error) (*etcd.Client, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil {
		f.others = append(f.others, client)
	}
	return client, err
}

// Close ends every connection.
func (f *fleet) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.etcdClient != nil {
		f.etcdClient.Close()
	}
	for _, client := range f.others {
		client.Close()
	}
	if f.borrowed {
		return nil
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
	for _, client := range f.ssh {
		client.Close()
	}
}

// nodesAtOnce bounds the nodes that are asked side by side.
const nodesAtOnce = 32

// askEach asks the nodes side by side, and returns each one's error.
func askEach(nodes []machine, ask func(i int, m machine) error) []error {
	errs := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(nodesAtOnce)
	for i, m := range nodes {
		group.Go(func() error {
			errs[i] = failure.Guarded(func() error { return ask(i, m) })()
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return errs
}
