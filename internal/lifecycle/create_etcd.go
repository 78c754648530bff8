package lifecycle

import (
	"context"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/state"
)

// flannelRole is the etcd role of every node's flanneld.
const flannelRole = "flannel"

// holdsData is true of a node whose loss a new, empty one cannot make up for.
func (m machine) holdsData() bool {
	return m.ControlPlane && !m.joining() && !m.reborn && m.store.Cluster().EtcdClusterID != ""
}

// serverLost is dataLost for a node whose server is gone, which its boot volume outlives.
func (m machine) serverLost() error {
	if m.build.VolumeSize == 0 || len(m.controlPlane) > 1 {
		return m.dataLost()
	}
	return failure.New(failure.Refused, "the server of %s is gone, and the cluster's only copy of etcd is on its boot volume, if that is still there", m.Name).
		WithFix("Run `kcl restore --snapshot latest`, or `kcl restore` with a backup; both keep that volume. `kcl delete %s` removes it, unless you first run `openstack volume create --source %s NAME`.", m.store.Cluster().Name, m.Server)
}

func (m machine) dataLost() error {
	if members := len(m.controlPlane); members > 1 {
		// An empty member under the old name would have forgotten its votes.
		return failure.New(failure.Refused, "%s held one of etcd's %d members, and that is gone; kcl will not start an empty etcd in its place", m.Server, members).
			WithFix("While %d members run, `kcl replace %s` makes another. With fewer, run `kcl restore --snapshot latest`, or `kcl restore` with a backup.", members/2+1, m.Name)
	}
	return failure.New(failure.Refused, "%s held the cluster's only copy of etcd, and that is gone; kcl will not start an empty etcd in its place", m.Server).
		WithFix("Run `kcl restore --snapshot latest`, or `kcl restore` with a backup. If the data is lost for good, run `kcl delete %s` and create the cluster again.", m.store.Cluster().Name)
}

// etcdPermit lets a member start with no data, until the cluster has formed, or once the cluster expects it.
func (c creation) etcdPermit(m machine) *engine.Step {
	ssh := c.ssh[m.Name]
	return c.nodeStep(m, "etcd-data", "etcd's data", func(ctx context.Context) (engine.Verdict, error) {
		if has, err := ssh.Files.Has(ctx, etcd.DataMarker); err != nil || has {
			return engine.Done(""), err
		}
		if m.holdsData() {
			return engine.Verdict{}, m.dataLost()
		}
		if m.joining() {
			if verdict, err := c.withMember(m, (*etcd.Client).LearnerAdded)(ctx); err != nil || !verdict.IsDone() {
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

func (c creation) withEtcd(check func(context.Context, *etcd.Client) (engine.Verdict, error)) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		client, err := c.etcd()
		if err != nil {
			return engine.Verdict{}, err
		}
		return check(ctx, client)
	}
}

func (c creation) withMember(m machine, check func(*etcd.Client, context.Context, etcd.Member) (engine.Verdict, error)) engine.Check {
	return c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return check(client, ctx, m.etcdMember())
	})
}

// etcdRuns is done when the node's member is up and, if it is a new one, has its vote.
func (c creation) etcdRuns(m machine) *engine.Step {
	check := c.ssh[m.Name].Units.Running(etcd.Unit)
	if m.joining() {
		check = engine.Sequence(check, c.withMember(m, (*etcd.Client).Promoted))
	}
	return c.nodeStep(m, "etcd", "etcd", check)
}

func (c creation) etcdStep(id, title string, check engine.Check) *engine.Step {
	var members []string
	for _, n := range c.machines[0].controlPlane {
		members = append(members, n.Name)
	}
	return c.graph.Add(engine.Step{
		ID: id, Title: title, Phase: phaseFlannel, Check: check,
		Fix: "See `kcl logs " + strings.Join(members, " ") + " -u etcd`, then run the same command again.",
	})
}

// etcdFormed records etcd's ID before anything is stored in it.
func (c creation) etcdFormed() *engine.Step {
	return c.etcdStep("etcd-cluster", "etcd has a quorum", c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		id, err := client.ClusterID(ctx)
		switch recorded := c.store.Cluster().EtcdClusterID; {
		case err != nil, id == recorded:
			return engine.Done(id), err
		case recorded != "":
			return engine.Verdict{}, foreignEtcd(id, recorded)
		}
		return engine.Change("record etcd's cluster ID", func(context.Context) error {
			return c.store.Update(func(c *state.Cluster) { c.EtcdClusterID = id })
		}), nil
	}))
}

func foreignEtcd(id, recorded string) error {
	return failure.New(failure.Refused, "etcd has the cluster ID %s, and this cluster's is %s", id, recorded).
		WithFix("Someone has replaced etcd's data. Put the cluster's own back, or run `kcl restore --snapshot latest`.")
}

// etcdRoles grants flannel the config key and the leases, and no more: a grant
// on the whole prefix would let any worker rewrite the config.
func (c creation) etcdRoles() *engine.Step {
	prefix := c.spec.Flannel.EtcdPrefix
	return c.etcdStep("etcd-roles", "etcd roles", engine.Sequence(
		c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
			if c.spec.Flannel.HasExternalEtcd() {
				return engine.Done(""), nil
			}
			return client.Role(ctx, flannelRole, etcd.Grant{Key: netcfg.ConfigKey(prefix)}, etcd.Grant{Key: netcfg.LeasesKey(prefix), Tree: true})
		}),
		c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) { return client.AuthEnabled(ctx) }),
	))
}

func (c creation) etcdUser(m machine) *engine.Step {
	return c.nodeStep(m, "etcd-user", "etcd user", c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return client.User(ctx, m.Server, flannelRole)
	}))
}

func (c creation) seedFlannel() *engine.Step {
	return c.etcdStep("flannel-config", "flannel's config", c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return netcfg.Seed(ctx, client, c.spec.Flannel.EtcdPrefix, netcfg.NewConfig(c.spec.Flannel))
	}))
}
