// Package connect holds the connections to a cluster: SSH to each node, etcd, and the orchestrator's API.
//
// The cluster's address leads to a control-plane node, through the bastion if there is one. Everything else is
// reached through that node. Each connection is opened when it is first used, from what the state holds by then.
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
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

// Clients holds the connections to a cluster.
type Clients struct {
	Store *state.Store
	// Nodes are the ones to work on, with the control plane first. Hosts has every node of the cluster, by name.
	Nodes        []inventory.Node
	Hosts        map[string]*node.Client
	Gateway      node.Gateway
	Etcd         *EtcdClients
	Orchestrator orchestrator.Orchestrator
	// Kubernetes is nil for Swarm, and Bastion for a cluster that has none.
	Kubernetes *orchestrator.Kubernetes
	Bastion    *node.Client

	// dialOutside dials from the bastion, or else from this machine.
	dialOutside node.DialFunc
	// from is Options.From.
	from string
	// borrowed is set if the SSH connections belong to another Clients.
	borrowed bool
}

// Options is what connections need from the environment.
type Options struct {
	Getenv  func(string) string
	Log     *slog.Logger
	Drivers Drivers
	// From, if set, names the control-plane node that this process runs on. It reaches every node directly.
	From string
}

// Drivers replaces the ways to a cluster. A nil field stands for the real one. The orchestrator's API is reached through these.
type Drivers struct {
	Dial    node.DialFunc
	NewHost func(node.Target) node.Host
	Etcd    func(members []etcd.Member, ca pki.Pair, dial etcd.DialFunc) (*etcd.Client, error)
}

// New returns clients that work on the chosen nodes, and can reach all of them.
func New(store *state.Store, all, chosen []inventory.Node, opts Options) *Clients {
	c := &Clients{Store: store, Nodes: chosen, Hosts: map[string]*node.Client{}, dialOutside: opts.Drivers.Dial, from: opts.From}
	if bastion := store.Cluster().Spec.Access.Bastion; bastion.Host != "" && opts.From == "" {
		c.Bastion = node.NewBastion(bastion, opts.Getenv, opts.Log)
		c.dialOutside = c.Bastion.Dial
	} else if c.dialOutside == nil {
		c.dialOutside = node.Direct
	}
	for _, n := range all {
		target := node.Target{
			Name: n.Name, User: n.Distro.User, Log: opts.Log, Via: c.DialInside, NoConsole: n.BareMetal(), NewHost: opts.Drivers.NewHost,
			Key:      func() pki.SSHKey { return store.Cluster().SSHKey },
			Address:  func() string { return netip.AddrPortFrom(n.DialAddress(), inventory.SSHPort).String() },
			HostKeys: func() []string { return store.Node(n.Name).AcceptedHostKeys() },
		}
		isGateway := n.IsExposed()
		if isGateway {
			target.Via = c.dialOutside
		}
		if opts.From != "" {
			target.Via, isGateway = c.dialOutside, n.Name == opts.From
			target.Address = func() string { return netip.AddrPortFrom(n.Record().Address, inventory.SSHPort).String() }
		}
		if c.Hosts[n.Name] = node.New(target); isGateway {
			c.Gateway = append(c.Gateway, c.Hosts[n.Name])
		}
	}
	if c.Gateway == nil {
		c.Gateway = c.sharedGateway(inventory.Where(all, func(n inventory.Node) bool { return n.ControlPlane }))
	}
	c.Etcd = newEtcdClients(c, opts.Drivers)
	c.Orchestrator, c.Kubernetes = orchestrator.New(orchestrator.Scope{Store: store, Nodes: chosen, All: all, Connections: c})
	return c
}

// sharedGateway logs in to whichever control-plane node the floating IP leads to.
// It makes one attempt for each node, because a load balancer may not yet know that one is down.
func (c *Clients) sharedGateway(behind []inventory.Node) (gateway node.Gateway) {
	hostKeys := func() (keys []string) {
		for _, n := range behind {
			keys = append(keys, c.Store.Node(n.Name).AcceptedHostKeys()...)
		}
		return keys
	}
	for _, n := range behind {
		target := c.Hosts[n.Name].Target
		target.Name, target.Via, target.NoConsole, target.HostKeys = "the control plane", c.dialOutside, true, hostKeys
		target.Address = func() string { return netip.AddrPortFrom(c.Store.Address(), inventory.SSHPort).String() }
		gateway = append(gateway, node.New(target))
	}
	return gateway
}

// Borrow makes clients that have not connected yet use the lender's SSH connections, if both have the same nodes.
// Close then leaves those connections open.
func (c *Clients) Borrow(lender *Clients) {
	if slices.Equal(slices.Sorted(maps.Keys(c.Hosts)), slices.Sorted(maps.Keys(lender.Hosts))) {
		c.Hosts, c.Gateway, c.Bastion, c.dialOutside, c.borrowed = maps.Clone(lender.Hosts), lender.Gateway, lender.Bastion, lender.dialOutside, true
	}
}

// Prefetch answers most of a plan's questions to each node with two commands. The clients must not be used for a run afterwards.
func (c *Clients) Prefetch() {
	for _, n := range c.Nodes {
		c.Hosts[n.Name] = c.Hosts[n.Name].WithPrefetch(func() node.Prefetch {
			_ = keygen.IssueCertificates(c.Store, n) // The steps that need them report the error.
			return nodeconfig.Prefetch(n)
		})
	}
}

// Close closes every connection.
func (c *Clients) Close() error {
	if c.Etcd.closeAll(); c.borrowed {
		return nil
	}
	// The hosts on the way are closed first, which ends any dial through them that is in progress.
	if c.Bastion != nil {
		c.Bastion.Close()
	}
	c.Disconnect()
	return nil
}

// Disconnect closes the SSH connections to the nodes. They are opened again when they are next needed.
func (c *Clients) Disconnect() {
	c.Gateway.Close()
	for _, client := range c.Hosts {
		client.Close()
	}
}

// ControlPlane lists the control-plane nodes among Nodes that are not being removed.
func (c *Clients) ControlPlane() []inventory.Node {
	return inventory.Where(c.Nodes, inventory.Node.IsActiveControlPlane)
}

// Named lists those of Nodes that have one of the names.
func (c *Clients) Named(names []string) []inventory.Node {
	return inventory.Where(c.Nodes, func(n inventory.Node) bool { return slices.Contains(names, n.Name) })
}

// SSH returns a node's SSH client.
func (c *Clients) SSH(name string) *node.Client { return c.Hosts[name] }

// DialInside dials from a control-plane node.
func (c *Clients) DialInside(ctx context.Context, address string) (net.Conn, error) {
	return c.Gateway.Dial(ctx, address)
}

// DialEndpoint reaches a port at any of the cluster's addresses. Every control-plane node's certificate has them all.
func (c *Clients) DialEndpoint(ctx context.Context, address string) (net.Conn, error) {
	wanted, err := netip.ParseAddrPort(address)
	if err != nil {
		return nil, err
	}
	hosts := c.Nodes[0].Endpoints()
	if c.from != "" {
		// A node may be unable to reach a floating IP, or be outside access.allowedCIDRs.
		hosts = []netip.Addr{c.Store.Node(c.from).Address}
	}
	var addresses []string
	for _, host := range hosts {
		addresses = append(addresses, netip.AddrPortFrom(host, wanted.Port()).String())
	}
	return c.dialOutside.Any(ctx, addresses)
}

// DialOutside dials any address from this machine, or from the bastion.
func (c *Clients) DialOutside(ctx context.Context, address string) (net.Conn, error) {
	return c.dialOutside(ctx, address)
}

// HasAPI reports whether a create has come far enough for the cluster to have an API.
func (c *Clients) HasAPI() bool {
	record := c.Store.Cluster()
	return record.Reached(nodeconfig.RuntimeFor(record.Spec).Started)
}

// NotCreatedYet is the error for a part of the cluster that an unfinished create has not made.
func (c *Clients) NotCreatedYet(what string) error {
	return failure.New(failure.Failed, "cluster %s has no %s yet", c.Store.Cluster().Name, what).WithFix("Finish it: run its `kcl create` again.")
}

// Reachable returns a node's SSH client, if the node has a server and the cluster has an address.
func (c *Clients) Reachable(n inventory.Node) (*node.Client, error) {
	hasAddress := c.Store.Address().IsValid() || c.Nodes[0].IsExposed() && c.Nodes[0].DialAddress().IsValid()
	if !hasAddress || len(c.Store.Node(n.Name).AcceptedHostKeys()) == 0 {
		return nil, c.NotCreatedYet("server for " + n.Name)
	}
	return c.Hosts[n.Name], nil
}

// Connect connects to the node that has that name, or whose server has.
func (c *Clients) Connect(ctx context.Context, name string) (*node.Client, error) {
	n, err := inventory.Find(c.Nodes, name)
	if err != nil {
		return nil, err
	}
	client, err := c.Reachable(n)
	if err != nil {
		return nil, err
	}
	return client, client.Connect(ctx)
}

// OpenGateway connects to any control-plane node.
func (c *Clients) OpenGateway(ctx context.Context) error {
	if _, err := c.Reachable(c.Nodes[0]); err != nil {
		return err
	}
	return c.Gateway.Connect(ctx)
}

// GatewayAnswers is a check that waits until a control-plane node accepts an SSH connection.
func (c *Clients) GatewayAnswers(ctx context.Context) (engine.Verdict, error) {
	err := c.Gateway.Connect(ctx)
	if failure.Is(err, failure.Transient) {
		return engine.Wait("%v", err), nil
	}
	return engine.Done(c.Store.Address().String()), err
}

// IfReachable skips a check on a node that is down. It fails if the gateway is down, since every node would then seem to be.
func (c *Clients) IfReachable(n inventory.Node, check engine.Check) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if err := c.Gateway.Connect(ctx); err != nil {
			return engine.Verdict{}, err
		}
		if !n.Record().Address.IsValid() || n.NeverContacted() || c.SSH(n.Name).Connect(ctx) != nil {
			return engine.Done("it cannot be reached"), ctx.Err()
		}
		return check(ctx)
	}
}

// WithAdmin turns a function that needs one control-plane node's API into a check.
func (c *Clients) WithAdmin(via inventory.Node, check func(context.Context, orchestrator.Admin) (engine.Verdict, error)) engine.Check {
	return using(sync.OnceValues(func() (orchestrator.Admin, error) { return c.Orchestrator.Admin(via) }), check)
}

// using connects when the check runs, which may be long after the graph is built.
func using[T any](connect func() (T, error), check func(context.Context, T) (engine.Verdict, error)) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		client, err := connect()
		if err != nil {
			return engine.Verdict{}, err
		}
		return check(ctx, client)
	}
}
