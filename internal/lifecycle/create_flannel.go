package lifecycle

import (
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/netcfg"
)

// flannel takes prepared nodes to a working pod network: etcd, its roles,
// flannel's config, and only then the workers' certificates.
func (c creation) flannel(nodes []member) []member {
	if c.spec.Flannel.HasExternalEtcd() {
		return c.flannelOnOutsideEtcd(nodes)
	}
	roles := c.ownEtcd(nodes)
	seeded := c.seedFlannel().After(roles)

	for i, m := range c.machines {
		user := c.etcdUser(m).After(roles)
		equipped := roles
		if !m.ControlPlane {
			equipped = c.secrets(m).After(nodes[i].prepared, roles)
		}
		nodes[i].equipped, nodes[i].networked = equipped, c.startFlannel(m, equipped, seeded).After(user)
	}
	return nodes
}

// flannelOnOutsideEtcd sends no node its secrets, with which flanneld could
// start, until the prefix is known to be free.
func (c creation) flannelOnOutsideEtcd(nodes []member) []member {
	taken := c.takePrefix().After(c.seedOutside().After(nodes[0].prepared))
	var roles *engine.Step
	if c.spec.RunsEtcd() {
		roles = c.ownEtcd(nodes, taken)
	}
	for i, m := range c.machines {
		equipped := roles
		if !m.runsEtcd() {
			equipped = c.secrets(m).After(nodes[i].prepared, taken)
		}
		nodes[i].equipped, nodes[i].networked = equipped, c.startFlannel(m, equipped)
	}
	return nodes
}

// ownEtcd gives the control plane its secrets, and returns the step after which
// etcd enforces roles.
func (c creation) ownEtcd(nodes []member, after ...*engine.Step) *engine.Step {
	members := nodes[:len(c.controlPlane())]
	var equipped, running []*engine.Step
	for _, m := range members {
		equipped = append(equipped, c.secrets(m.machine).After(c.etcdPermit(m.machine).After(m.prepared).After(after...)))
	}
	// A member is not up until it has a quorum, so none waits on another's downloads.
	for _, m := range members {
		running = append(running, c.etcdRuns(m.machine).After(equipped...))
	}
	return c.etcdRoles().After(c.etcdFormed().After(running...))
}

func (c creation) secrets(m machine) *engine.Step {
	return c.sync(m, "secrets", "Secrets", m.bootstrap)
}

// startFlannel gives a control-plane node its copy of the config first.
func (c creation) startFlannel(m machine, needs ...*engine.Step) *engine.Step {
	if m.ControlPlane {
		needs = []*engine.Step{c.copyConfig(m).After(needs...)}
	}
	return c.flanneld(m).After(needs...)
}

func (c creation) flanneld(m machine) *engine.Step {
	return c.nodeStep(m, "flanneld", "flanneld", engine.Sequence(c.followNewNIC(m), c.ssh[m.Name].Units.Running(netcfg.Unit)))
}

func (c creation) copyConfig(m machine) *engine.Step {
	return c.sync(m, "flannel-copy", "Copy of flannel's config", m.flannelKeeper)
}
