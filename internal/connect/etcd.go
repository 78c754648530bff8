package connect

import (
	"context"
	"sync"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/state"
)

// EtcdClients connects to the cluster's etcd through a control-plane node.
type EtcdClients struct {
	via *Clients

	mu         sync.Mutex
	etcdClient *etcd.Client
	// others are further clients, which are closed with the rest.
	others []*etcd.Client
}

func (e *EtcdClients) Client() (client *etcd.Client, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.etcdClient == nil {
		// A member that is still joining answers no call.
		var voters []etcd.Member
		for _, m := range inventory.Where(e.via.ControlPlane(), func(m inventory.Node) bool { return m.RunsEtcd() && !m.IsJoining() }) {
			voters = append(voters, m.EtcdMember())
		}
		e.etcdClient, err = etcd.Connect(voters, e.via.Store.Cluster().Keys[state.EtcdCA], e.via.DialInside)
	}
	return e.etcdClient, err
}

// ClientOf returns a client of one member alone.
func (e *EtcdClients) ClientOf(m inventory.Node) (*etcd.Client, error) {
	return e.KeepOpen(etcd.Connect([]etcd.Member{m.EtcdMember()}, e.via.Store.Cluster().Keys[state.EtcdCA], e.via.DialInside))
}

func (e *EtcdClients) KeepOpen(client *etcd.Client, err error) (*etcd.Client, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil {
		e.others = append(e.others, client)
	}
	return client, err
}

// Reach fails at once, and with the reason, if the way to etcd is down.
func (e *EtcdClients) Reach(ctx context.Context) (*etcd.Client, error) {
	if err := e.via.Gateway.Connect(ctx); err != nil {
		return nil, err
	}
	client, err := e.Client()
	if err == nil {
		// After a long outage the client would not try again for minutes.
		client.ResetBackoff()
	}
	return client, err
}

// WithExternal goes through the first node, whose way to etcd is the one that matters.
func (e *EtcdClients) WithExternal(use func(*etcd.Client) error) error {
	record := e.via.Store.Cluster()
	client, err := etcd.ConnectExternal(record.Spec.Flannel.EtcdEndpoints, nodeconfig.ExternalEtcdLogin(record), e.via.DialInside)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

func (e *EtcdClients) Check(check func(context.Context, *etcd.Client) (engine.Verdict, error)) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		client, err := e.Client()
		if err != nil {
			return engine.Verdict{}, err
		}
		return check(ctx, client)
	}
}

func (e *EtcdClients) CheckMember(m inventory.Node, check func(*etcd.Client, context.Context, etcd.Member) (engine.Verdict, error)) engine.Check {
	return e.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return check(client, ctx, m.EtcdMember())
	})
}

// WithFlannel lends out a client of the etcd that holds flannel's keys.
func (e *EtcdClients) WithFlannel(ctx context.Context, use func(*etcd.Client) error) error {
	if !e.via.Store.Cluster().Spec.Flannel.HasExternalEtcd() {
		client, err := e.Reach(ctx)
		if err != nil {
			return err
		}
		return use(client)
	}
	if err := e.via.Gateway.Connect(ctx); err != nil {
		return err
	}
	return e.WithExternal(use)
}

func (e *EtcdClients) closeAll() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.etcdClient != nil {
		e.etcdClient.Close()
	}
	for _, client := range e.others {
		client.Close()
	}
}

// FlannelIsSetUp is true once flannel has an etcd that the cluster may use.
func FlannelIsSetUp(record state.Cluster) bool {
	if record.Spec.Flannel.HasExternalEtcd() {
		return record.Reached(state.FlannelPrefixClaimed)
	}
	return record.EtcdClusterID != ""
}
