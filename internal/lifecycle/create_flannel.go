package lifecycle

import (
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/netcfg"
)

// flannel takes prepared nodes to a working pod network: etcd, its roles,
// flannel's config, and only then the workers' certificates.
func (c creation) flannel(nodes []member) []member {
	var running []*engine.Step
	for _, m := range nodes[:c.spec.ControlPlane.Count] {
		permit := c.etcdPermit(m.machine).After(m.prepared)
		secrets := c.sync(m.machine, "secrets", "Secrets", m.bootstrap).After(permit)
		running = append(running, c.nodeStep(m.machine, "etcd", "etcd", c.ssh[m.Name].Running(etcd.Unit)).After(secrets))
	}
	formed := c.etcdFormed().After(running...)
	roles := c.etcdRoles().After(formed)
	seeded := c.seedFlannel().After(roles)

	for i, m := range c.machines {
		user := c.etcdUser(m).After(roles)
		var equipped *engine.Step
		if m.ControlPlane {
			equipped = c.sync(m, "flannel-copy", "Copy of flannel's config", m.flannelKeeper).After(seeded)
		} else {
			equipped = c.sync(m, "secrets", "Secrets", m.bootstrap).After(nodes[i].prepared, roles)
		}
		nodes[i].networked = c.nodeStep(m, "flanneld", "flanneld", c.ssh[m.Name].Running(netcfg.Unit)).After(seeded, user, equipped)
	}
	return nodes
}
