package connect

import (
	"context"
	"sync"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

// EtcdClients connects to the cluster's etcd through a control-plane node.
type EtcdClients struct {
	// Client returns the one client of all voting members, and Flannel that of whichever etcd holds flannel's keys.
	Client, Flannel func() (*etcd.Client, error)

	via     *Clients
	connect func([]etcd.Member, pki.Pair, etcd.DialFunc) (*etcd.Client, error)
	// open has a key for each *etcd.Client that is to be closed.
	open sync.Map
}

func newEtcdClients(via *Clients, drivers Drivers) *EtcdClients {
	e := &EtcdClients{via: via, connect: drivers.Etcd}
	if e.connect == nil {
		e.connect = etcd.Connect
	}
	e.Client = sync.OnceValues(func() (*etcd.Client, error) {
		// A member that is still joining answers no call.
		return e.ClientOf(inventory.Where(via.ControlPlane(), func(n inventory.Node) bool { return n.RunsEtcd() && !n.IsJoining() })...)
	})
	e.Flannel = e.Client
	if record := via.Store.Cluster(); record.Spec.Flannel.HasExternalEtcd() {
		// It dials from a node, because the nodes are what must reach that etcd.
		e.Flannel = sync.OnceValues(func() (*etcd.Client, error) {
			return e.keepOpen(etcd.ConnectExternal(record.Spec.Flannel.EtcdEndpoints, nodeconfig.ExternalEtcdLogin(record), via.DialInside))
		})
	}
	return e
}

// ClientOf returns a new client that calls only those nodes' members.
func (e *EtcdClients) ClientOf(nodes ...inventory.Node) (*etcd.Client, error) {
	var members []etcd.Member
	for _, n := range nodes {
		members = append(members, n.EtcdMember())
	}
	return e.keepOpen(e.connect(members, e.via.Store.Cluster().Keys[state.EtcdCA], e.via.DialInside))
}

// keepOpen takes the result of a connect, and has the client closed with the others.
func (e *EtcdClients) keepOpen(client *etcd.Client, err error) (*etcd.Client, error) {
	if err == nil {
		e.open.Store(client, nil)
	}
	return client, err
}

func (e *EtcdClients) closeAll() {
	for client := range e.open.Range {
		client.(*etcd.Client).Close()
	}
}

// Reach is Client, but fails at once, and with the reason, if the gateway is down.
func (e *EtcdClients) Reach(ctx context.Context) (*etcd.Client, error) { return e.reach(ctx, e.Client) }

// ReachFlannel is the same for Flannel.
func (e *EtcdClients) ReachFlannel(ctx context.Context) (*etcd.Client, error) {
	return e.reach(ctx, e.Flannel)
}

func (e *EtcdClients) reach(ctx context.Context, connect func() (*etcd.Client, error)) (*etcd.Client, error) {
	if err := e.via.Gateway.Connect(ctx); err != nil {
		return nil, err
	}
	client, err := connect()
	if err == nil {
		client.Redial(ctx)
	}
	return client, err
}

// Check turns a function that needs etcd into a check.
func (e *EtcdClients) Check(check func(context.Context, *etcd.Client) (engine.Verdict, error)) engine.Check {
	return using(e.Client, check)
}

// CheckFlannel turns a function that needs flannel's etcd into a check.
func (e *EtcdClients) CheckFlannel(check func(context.Context, *etcd.Client) (engine.Verdict, error)) engine.Check {
	return using(e.Flannel, func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		client.Redial(ctx)
		return check(ctx, client)
	})
}

// CheckMember turns one of etcd.Client's methods into a check about a node's member.
func (e *EtcdClients) CheckMember(n inventory.Node, check func(*etcd.Client, context.Context, etcd.Member) (engine.Verdict, error)) engine.Check {
	return e.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return check(client, ctx, n.EtcdMember())
	})
}

// FlannelIsSetUp reports whether flannel has an etcd that the cluster may use.
func FlannelIsSetUp(record state.Cluster) bool {
	if record.Spec.Flannel.HasExternalEtcd() {
		return record.Reached(state.FlannelPrefixClaimed)
	}
	return record.EtcdClusterID != ""
}
