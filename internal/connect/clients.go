package connect

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/state"
)

// Clients holds the connections to a cluster. Each is made when first used, from
// what the state holds by then. The cluster's address leads to a control-plane
// node, by way of the bastion if there is one, and all else is reached through that node.
type Clients struct {
	Store *state.Store
	Nodes []inventory.Node
	Hosts map[string]*node.Client
	// Bastion is nil for a cluster that has none.
	Bastion *node.Client
	// outside dials from this machine, or from the bastion.
	outside node.DialFunc
	Gateway node.Gateway
	// borrowed is set if those are another fleet's.
	borrowed bool

	Orchestrator orchestrator.Orchestrator
	// Kubernetes is nil for Swarm.
	Kubernetes orchestrator.Kubernetes
	Etcd       *EtcdClients
}

// Options is what connections need of the environment.
type Options struct {
	Getenv  func(string) string
	Log     *slog.Logger
	Drivers Drivers
}

// Drivers can put other implementations behind the interfaces to a cluster. The zero value uses the real ones.
type Drivers struct {
	Orchestrator func(orchestrator.Scope) orchestrator.Orchestrator
}

// New works on the chosen machines, and can reach all.
func New(store *state.Store, all, chosen []inventory.Node, env Options) (*Clients, error) {
	key, err := node.SavedKey(store)
	if err != nil {
		return nil, err
	}
	f := &Clients{Store: store, Nodes: chosen, Hosts: map[string]*node.Client{}, outside: node.Direct}
	if bastion := store.Cluster().Spec.Access.Bastion; bastion.Host != "" {
		f.Bastion = node.NewBastion(bastion, env.Getenv, env.Log)
		f.outside = f.Bastion.Dial
	}
	for _, m := range all {
		target := node.Target{
			Name: m.Name, User: m.Distro.User, Key: key, Log: env.Log, Via: f.DialInside, NoConsole: m.BareMetal(),
			Address:  func() string { return netip.AddrPortFrom(m.DialAddress(), inventory.SSHPort).String() },
			HostKeys: func() []string { return store.Node(m.Name).AcceptedHostKeys() },
		}
		if m.IsExposed() {
			target.Via = f.outside
		}
		f.Hosts[m.Name] = node.New(target)
		if m.IsExposed() {
			f.Gateway = append(f.Gateway, f.Hosts[m.Name])
		}
	}
	if f.Gateway == nil {
		f.Gateway = f.sharedGateway(inventory.Where(all, func(m inventory.Node) bool { return m.ControlPlane }))
	}
	build := env.Drivers.Orchestrator
	if build == nil {
		build = orchestrator.New
	}
	f.Orchestrator, f.Etcd = build(orchestrator.Scope{Store: store, Nodes: chosen, Connections: f}), &EtcdClients{via: f}
	f.Kubernetes = f.Orchestrator.AsKubernetes()
	return f, nil
}

// sharedGateway logs in to whichever control-plane node the floating IP leads to.
// It has several tries, since a load balancer may not yet know that one is dead.
func (f *Clients) sharedGateway(behind []inventory.Node) (gateway node.Gateway) {
	hostKeys := func() (keys []string) {
		for _, m := range behind {
			keys = append(keys, f.Store.Node(m.Name).AcceptedHostKeys()...)
		}
		return keys
	}
	for _, m := range behind {
		target := f.Hosts[m.Name].Target
		target.Name, target.Via, target.NoConsole, target.HostKeys = "the control plane", f.outside, true, hostKeys
		target.Address = func() string { return netip.AddrPortFrom(f.Store.Address(), inventory.SSHPort).String() }
		gateway = append(gateway, node.New(target))
	}
	return gateway
}

// ControlPlane lists those of the fleet's machines that are of it, and stay.
func (f *Clients) ControlPlane() []inventory.Node {
	count := 0
	for count < len(f.Nodes) && f.Nodes[count].IsActiveControlPlane() {
		count++
	}
	return f.Nodes[:count]
}

// DialInside dials from a control-plane node.
func (f *Clients) DialInside(ctx context.Context, address string) (net.Conn, error) {
	return f.Gateway.Dial(ctx, address)
}

// DialEndpoint reaches a port at any of the cluster's addresses. Every control-plane node's certificate has them all.
func (f *Clients) DialEndpoint(ctx context.Context, address string) (net.Conn, error) {
	wanted, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, host := range f.Nodes[0].Endpoints() {
		addresses = append(addresses, netip.AddrPortFrom(host, wanted.Port()).String())
	}
	return f.outside.Any(ctx, addresses)
}

// Close ends every connection.
func (f *Clients) Close() error {
	f.Etcd.closeAll()
	if f.borrowed {
		return nil
	}
	// The hosts on the way go first: that ends any dial through them that is under way.
	if f.Bastion != nil {
		f.Bastion.Close()
	}
	f.Disconnect()
	return nil
}

// Disconnect ends the connections to the nodes, which are made again when they are next needed.
func (f *Clients) Disconnect() {
	f.Gateway.Close()
	for _, client := range f.Hosts {
		client.Close()
	}
}

// SSH returns a node's SSH client.
func (f *Clients) SSH(name string) *node.Client { return f.Hosts[name] }

// HasAPI reports whether a create has come far enough for the cluster to have an API.
func (f *Clients) HasAPI() bool {
	record := f.Store.Cluster()
	return nodeconfig.RuntimeFor(record.Spec).HasStarted(record)
}

// WithAdmin makes a check of a function that needs a node's API.
func (f *Clients) WithAdmin(via inventory.Node, check func(context.Context, orchestrator.Admin) (engine.Verdict, error)) engine.Check {
	connect := sync.OnceValues(func() (orchestrator.Admin, error) { return f.Orchestrator.Admin(via) })
	return func(ctx context.Context) (engine.Verdict, error) {
		api, err := connect()
		if err != nil {
			return engine.Verdict{}, err
		}
		return check(ctx, api)
	}
}

func (f *Clients) NotCreatedYet(what string) error {
	return failure.New(failure.Failed, "cluster %s has no %s yet", f.Store.Cluster().Name, what).WithFix("Finish it: run its `kcl create` again.")
}

// Reachable returns a node's SSH client, if the node has come far enough to have one.
func (f *Clients) Reachable(m inventory.Node) (*node.Client, error) {
	if !f.canBeReached() || len(f.Store.Node(m.Name).AcceptedHostKeys()) == 0 {
		return nil, f.NotCreatedYet("server for " + m.Name)
	}
	return f.Hosts[m.Name], nil
}

func (f *Clients) canBeReached() bool {
	return f.Store.Address().IsValid() || f.Nodes[0].IsExposed() && f.Nodes[0].DialAddress().IsValid()
}

// OpenGateway connects to any control-plane node.
func (f *Clients) OpenGateway(ctx context.Context) error {
	if _, err := f.Reachable(f.Nodes[0]); err != nil {
		return err
	}
	return f.Gateway.Connect(ctx)
}

func (f *Clients) Connect(ctx context.Context, nodeName string) (*node.Client, error) {
	m, err := inventory.Find(f.Nodes, nodeName)
	if err != nil {
		return nil, err
	}
	client, err := f.Reachable(m)
	if err != nil {
		return nil, err
	}
	return client, client.Connect(ctx)
}

// Borrow makes a fleet that has not connected yet use the connections of another, if that has the same nodes.
// They stay open when it closes.
func (f *Clients) Borrow(lender *Clients) {
	if slices.Equal(slices.Sorted(maps.Keys(f.Hosts)), slices.Sorted(maps.Keys(lender.Hosts))) {
		f.Hosts, f.Bastion, f.outside, f.Gateway, f.borrowed = maps.Clone(lender.Hosts), lender.Bastion, lender.outside, lender.Gateway, true
	}
}

// Prefetch spares each node most of a plan's commands. The fleet is then of no use for a run.
func (f *Clients) Prefetch() {
	for _, m := range f.Nodes {
		f.Hosts[m.Name] = f.Hosts[m.Name].WithPrefetch(func() node.Prefetch {
			_ = keygen.IssueCertificates(f.Store, m) // The steps that need them report the error.
			return nodeconfig.Prefetch(m)
		})
	}
}

func (f *Clients) Named(names []string) []inventory.Node {
	return inventory.Where(f.Nodes, func(m inventory.Node) bool { return slices.Contains(names, m.Name) })
}

func (f *Clients) GatewayAnswers(ctx context.Context) (engine.Verdict, error) {
	err := f.Gateway.Connect(ctx)
	if failure.Is(err, failure.Transient) {
		return engine.Wait("%v", err), nil
	}
	return engine.Done(f.Store.Address().String()), err
}

// IfReachable passes over a node that is down. The way to the cluster must work.
func (f *Clients) IfReachable(m inventory.Node, check engine.Check) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if err := f.Gateway.Connect(ctx); err != nil {
			return engine.Verdict{}, err
		}
		if !m.Record().Address.IsValid() || m.NeverContacted() || f.SSH(m.Name).Connect(ctx) != nil {
			return engine.Done("it cannot be reached"), ctx.Err()
		}
		return check(ctx)
	}
}
