package converge

import (
	"context"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/state"
)

// etcdPermit lets a member start with no data, until the cluster has formed, or once the cluster expects it.
func etcdPermit(c Builder, m inventory.Node) *engine.Step {
	ssh := c.Clients.SSH(m.Name)
	return c.NodeStep(m, "etcd-data", "etcd's data", func(ctx context.Context) (engine.Verdict, error) {
		if has, err := ssh.Files.Has(ctx, etcd.DataMarker); err != nil || has {
			return engine.Done(""), err
		}
		if m.HoldsData() {
			return engine.Verdict{}, inventory.DataLostError(m)
		}
		if m.IsJoining() {
			if verdict, err := c.Clients.Etcd.CheckMember(m, (*etcd.Client).LearnerAdded)(ctx); err != nil || !verdict.IsDone() {
				return verdict, err
			}
		}
		if has, err := ssh.Files.Has(ctx, etcd.EmptyStartPermit); err != nil || has {
			return engine.Done(""), err
		}
		return engine.Change("let etcd start empty, once", func(ctx context.Context) error {
			return ssh.Files.Put(ctx, bootstrap.Text(etcd.EmptyStartPermit, ""))
		}), nil
	})
}

// EtcdRuns is done when the node's member is up and, if it is a new one, has its vote.
func EtcdRuns(c Builder, m inventory.Node) *engine.Step {
	check := c.Clients.SSH(m.Name).Units.Running(etcd.Unit)
	if m.IsJoining() {
		check = engine.Sequence(check, c.Clients.Etcd.CheckMember(m, (*etcd.Client).Promoted))
	}
	return c.NodeStep(m, "etcd", "etcd", check)
}

func (c Builder) EtcdStep(id, title string, check engine.Check) *engine.Step {
	var members []string
	for _, n := range c.Nodes[0].ControlPlaneNodes {
		members = append(members, n.Name)
	}
	return c.Graph.Add(engine.Step{
		ID: id, Title: title, Phase: operation.PhaseFlannel, Check: check,
		Fix: "See `kcl logs " + strings.Join(members, " ") + " -u etcd`, then run the same command again.",
	})
}

// etcdFormed records etcd's ID before anything is stored in it.
func etcdFormed(c Builder) *engine.Step {
	return c.EtcdStep("etcd-cluster", "etcd has a quorum", c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		id, err := client.ClusterID(ctx)
		switch recorded := c.Store.Cluster().EtcdClusterID; {
		case err != nil, id == recorded:
			return engine.Done(id), err
		case recorded != "":
			return engine.Verdict{}, foreignEtcd(id, recorded)
		}
		return engine.Change("record etcd's cluster ID", func(context.Context) error {
			return c.Store.Update(func(c *state.Cluster) { c.EtcdClusterID = id })
		}), nil
	}))
}

func foreignEtcd(id, recorded string) error {
	return failure.New(failure.Refused, "etcd has the cluster ID %s, and this cluster's is %s", id, recorded).
		WithFix("Someone has replaced etcd's data. Put the cluster's own back, or run `kcl restore --snapshot latest`.")
}

// EtcdRoles grants flannel the config key and the leases, and no more: a grant
// on the whole prefix would let any worker rewrite the config.
func EtcdRoles(c Builder) *engine.Step {
	prefix := c.Spec.Flannel.EtcdPrefix
	return c.EtcdStep("etcd-roles", "etcd roles", engine.Sequence(
		c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			if c.Spec.Flannel.HasExternalEtcd() {
				return engine.Done(""), nil
			}
			return client.Role(ctx, nodeconfig.FlannelRole, etcd.Grant{Key: netcfg.ConfigKey(prefix)}, etcd.Grant{Key: netcfg.LeasesKey(prefix), Tree: true})
		}),
		c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) { return client.AuthEnabled(ctx) }),
	))
}

func etcdUser(c Builder, m inventory.Node) *engine.Step {
	return c.NodeStep(m, "etcd-user", "etcd user", c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return client.User(ctx, m.Server, nodeconfig.FlannelRole)
	}))
}

func SeedFlannel(c Builder) *engine.Step {
	return c.EtcdStep("flannel-config", "flannel's config", c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return netcfg.Seed(ctx, client, c.Spec.Flannel.EtcdPrefix, netcfg.NewConfig(c.Spec.Flannel))
	}))
}
