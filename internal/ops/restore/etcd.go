package restore

import (
	"context"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/state"
)

func (r *restoration) partOf(nodes *connect.Clients, m inventory.Node) snapshot.Restore {
	restore := r.record()
	return snapshot.Restore{SSH: nodes.SSH(m.Name), Member: m.EtcdMember(), Members: m.EtcdMembers(), Token: restore.Token, Revision: restore.Revision}
}

// prepare proves on every node that the snapshot can be restored, while the old members still run.
func (r *restoration) prepare(context.Context) (*engine.Graph, error) {
	c, err := r.Builder(inventory.Node.IsActiveControlPlane)
	if err != nil {
		return nil, err
	}
	for _, m := range c.Nodes {
		etcdutl := install.Catalog{Cluster: m.Cluster, Arch: m.Build.Image.Arch, OS: m.Distro}.Etcdutl()
		tools := c.Sync(m, "tools", "Tools", func(m inventory.Node) (bootstrap.Config, error) {
			return bootstrap.Merge(nodeconfig.SnapshotOwner(m).RestoreTool(), bootstrap.Config{Files: []bootstrap.File{etcdutl.OnDemand(m.Distro)}}), nil
		})
		downloaded := c.NodeStep(m, "etcdutl", "etcdutl", c.Clients.SSH(m.Name).Units.Running(etcdutl.Unit())).After(tools)
		prepared := c.NodeStep(m, "member", "Member", r.partOf(c.Clients, m).Prepared(r.source.database())).After(downloaded)
		downloaded.Timeout, prepared.Timeout = converge.DownloadTimeout, snapshots.Timeout
	}
	return c.Graph, nil
}

// replace stops every member before it touches any, so that the old ones cannot form a quorum beside the new.
func (r *restoration) replace(context.Context) (*engine.Graph, error) {
	c, err := r.Builder(r.reached)
	if err != nil {
		return nil, err
	}
	var halted []*engine.Step
	for _, m := range c.Nodes {
		switch {
		case m.IsActiveControlPlane():
			halted = append(halted, c.NodeStep(m, "halt", "Control plane stopped", r.partOf(c.Clients, m).Halted()))
		case m.ControlPlane:
			// A node that is leaving is no member of the new etcd, and must not serve the old data.
			tools := func(ctx context.Context) (engine.Verdict, error) {
				return c.Clients.SSH(m.Name).Files.Sync(ctx, nodeconfig.SnapshotOwner(m).RestoreTool())
			}
			halted = append(halted, r.sparingStep(c, m, "halt", "Control plane stopped", engine.Sequence(tools, r.partOf(c.Clients, m).Halted())))
		case !c.Spec.Flannel.HasExternalEtcd():
			halted = append(halted, r.sparingStep(c, m, "halt", "flanneld stopped", flanneldStopped(c, m)))
		}
	}
	for _, m := range c.Clients.ControlPlane() {
		c.NodeStep(m, "swap", "etcd's data", r.partOf(c.Clients, m).Swapped).After(halted...).Timeout = snapshots.Timeout
	}
	return c.Graph, nil
}

// restart brings up etcd, then flannel, and only then the API.
func (r *restoration) restart(context.Context) (*engine.Graph, error) {
	c, err := r.Builder(func(m inventory.Node) bool { return m.IsActiveControlPlane() || r.IsUsable(m) && !m.IsJoining() })
	if err != nil {
		return nil, err
	}
	var equipped, running []*engine.Step
	for _, m := range c.Clients.ControlPlane() {
		holds := c.NodeStep(m, "etcd-data", "etcd's data", r.partOf(c.Clients, m).HasRestoredData)
		equipped = append(equipped, converge.SecretsStep(c, m).After(holds))
	}
	for _, m := range c.Clients.ControlPlane() {
		running = append(running, c.NodeStep(m, "etcd", "etcd", r.partOf(c.Clients, m).Released(etcd.Unit)).After(equipped...))
	}
	roles := converge.EtcdRoles(c).After(etcdRenamed(c).After(running...))
	var networked []*engine.Step
	if c.Spec.Flannel.HasExternalEtcd() {
		for _, m := range c.Clients.ControlPlane() {
			networked = append(networked, c.NodeStep(m, "flanneld", "flanneld", r.partOf(c.Clients, m).Released(netcfg.Unit)).After(roles))
		}
	} else {
		networked = r.reconcileFlannel(c, roles)
	}
	r.reconcileNodes(c, networked)
	return c.Graph, nil
}

// etcdRenamed records the ID of an etcd whose every member is known to have this restore's data.
func etcdRenamed(c converge.Builder) *engine.Step {
	return c.EtcdStep("etcd-cluster", "etcd has a quorum", c.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		id, err := client.ClusterID(ctx)
		if err != nil || id == c.Store.Cluster().EtcdClusterID {
			return engine.Done(id), err
		}
		return engine.Change("record etcd's new cluster ID", func(context.Context) error {
			return c.Store.Update(func(c *state.Cluster) { c.EtcdClusterID = id })
		}), nil
	}))
}
