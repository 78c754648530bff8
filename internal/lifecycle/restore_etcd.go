package lifecycle

import (
	"context"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/snapshot"
	"example.com/kcl/internal/state"
)

func (r *restoration) partOf(nodes *fleet, m machine) snapshot.Restore {
	restore := r.record()
	return snapshot.Restore{SSH: nodes.ssh[m.Name], Member: m.etcdMember(), Members: m.etcdMembers(), Token: restore.Token, Revision: restore.Revision}
}

// prepare proves on every node that the snapshot can be restored, while the old members still run.
func (r *restoration) prepare(context.Context) (*engine.Graph, error) {
	c, err := r.creation(machine.steers)
	if err != nil {
		return nil, err
	}
	for _, m := range c.machines {
		etcdutl := install.Catalog{Cluster: m.file, Arch: m.build.Image.Arch, OS: m.os}.Etcdutl()
		tools := c.sync(m, "tools", "Tools", func() (bootstrap.Config, error) {
			return bootstrap.Merge(m.snapshotOwner().RestoreTool(), bootstrap.Config{Files: []bootstrap.File{etcdutl.OnDemand(m.os)}}), nil
		})
		downloaded := c.nodeStep(m, "etcdutl", "etcdutl", c.ssh[m.Name].Units.Running(etcdutl.Unit())).After(tools)
		prepared := c.nodeStep(m, "member", "Member", r.partOf(c.fleet, m).Prepared(r.source.database())).After(downloaded)
		downloaded.Timeout, prepared.Timeout = downloadTimeout, snapshotTimeout
	}
	return c.graph, nil
}

// replace stops every member before it touches any, so that the old ones cannot form a quorum beside the new.
func (r *restoration) replace(context.Context) (*engine.Graph, error) {
	c, err := r.creation(r.reached)
	if err != nil {
		return nil, err
	}
	var halted []*engine.Step
	for _, m := range c.machines {
		switch {
		case m.steers():
			halted = append(halted, c.nodeStep(m, "halt", "Control plane stopped", r.partOf(c.fleet, m).Halted()))
		case m.ControlPlane:
			// A node that is leaving is no member of the new etcd, and must not serve the old data.
			tools := func(ctx context.Context) (engine.Verdict, error) {
				return c.ssh[m.Name].Files.Sync(ctx, m.snapshotOwner().RestoreTool())
			}
			halted = append(halted, r.sparingStep(c, m, "halt", "Control plane stopped", engine.Sequence(tools, r.partOf(c.fleet, m).Halted())))
		case !c.spec.Flannel.HasExternalEtcd():
			halted = append(halted, r.sparingStep(c, m, "halt", "flanneld stopped", c.flanneldStopped(m)))
		}
	}
	for _, m := range c.controlPlane() {
		c.nodeStep(m, "swap", "etcd's data", r.partOf(c.fleet, m).Swapped).After(halted...).Timeout = snapshotTimeout
	}
	return c.graph, nil
}

// restart brings up etcd, then flannel, and only then the API.
func (r *restoration) restart(context.Context) (*engine.Graph, error) {
	c, err := r.creation(func(m machine) bool { return m.steers() || r.fit(m) && !m.joining() })
	if err != nil {
		return nil, err
	}
	var equipped, running []*engine.Step
	for _, m := range c.controlPlane() {
		holds := c.nodeStep(m, "etcd-data", "etcd's data", r.partOf(c.fleet, m).HasRestoredData)
		equipped = append(equipped, c.secrets(m).After(holds))
	}
	for _, m := range c.controlPlane() {
		running = append(running, c.nodeStep(m, "etcd", "etcd", r.partOf(c.fleet, m).Released(etcd.Unit)).After(equipped...))
	}
	roles := c.etcdRoles().After(c.etcdRenamed().After(running...))
	var networked []*engine.Step
	if c.spec.Flannel.HasExternalEtcd() {
		for _, m := range c.controlPlane() {
			networked = append(networked, c.nodeStep(m, "flanneld", "flanneld", r.partOf(c.fleet, m).Released(netcfg.Unit)).After(roles))
		}
	} else {
		networked = r.reconcileFlannel(c, roles)
	}
	r.reconcileNodes(c, networked)
	return c.graph, nil
}

// etcdRenamed records the ID of an etcd whose every member is known to have this restore's data.
func (c creation) etcdRenamed() *engine.Step {
	return c.etcdStep("etcd-cluster", "etcd has a quorum", c.withEtcd(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		id, err := client.ClusterID(ctx)
		if err != nil || id == c.store.Cluster().EtcdClusterID {
			return engine.Done(id), err
		}
		return engine.Change("record etcd's new cluster ID", func(context.Context) error {
			return c.store.Update(func(c *state.Cluster) { c.EtcdClusterID = id })
		}), nil
	}))
}
