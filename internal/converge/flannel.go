package converge

import (
	"context"
	"strings"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/state"
)

// flannelSteps takes prepared nodes to a working pod network: etcd, its roles,
// flannel's config, and only then the workers' certificates.
func flannelSteps(c Builder, nodes []orchestrator.Member) []orchestrator.Member {
	if c.Spec.Flannel.HasExternalEtcd() {
		return flannelOnOutsideEtcd(c, nodes)
	}
	roles := ownEtcd(c, nodes)
	seeded := SeedFlannel(c).After(roles)

	for i, m := range c.Nodes {
		user := etcdUser(c, m).After(roles)
		equipped := roles
		if !m.ControlPlane {
			equipped = SecretsStep(c, m).After(nodes[i].Prepared, roles)
		}
		nodes[i].EtcdReady, nodes[i].Networked = equipped, startFlannel(c, m, equipped, seeded).After(user)
	}
	return nodes
}

// flannelOnOutsideEtcd sends no node its secrets, with which flanneld could
// start, until the prefix is known to be free.
func flannelOnOutsideEtcd(c Builder, nodes []orchestrator.Member) []orchestrator.Member {
	taken := takePrefix(c).After(seedOutside(c).After(nodes[0].Prepared))
	var roles *engine.Step
	if c.Spec.RunsEtcd() {
		roles = ownEtcd(c, nodes, taken)
	}
	for i, m := range c.Nodes {
		equipped := roles
		if !m.RunsEtcd() {
			equipped = SecretsStep(c, m).After(nodes[i].Prepared, taken)
		}
		nodes[i].EtcdReady, nodes[i].Networked = equipped, startFlannel(c, m, equipped)
	}
	return nodes
}

// ownEtcd gives the control plane its secrets, and returns the step after which
// etcd enforces roles.
func ownEtcd(c Builder, nodes []orchestrator.Member, after ...*engine.Step) *engine.Step {
	members := nodes[:len(c.Clients.ControlPlane())]
	var equipped, running []*engine.Step
	for _, m := range members {
		equipped = append(equipped, SecretsStep(c, m.Node).After(etcdPermit(c, m.Node).After(m.Prepared).After(after...)))
	}
	// A member is not up until it has a quorum, so none waits on another's downloads.
	for _, m := range members {
		running = append(running, EtcdRuns(c, m.Node).After(equipped...))
	}
	return EtcdRoles(c).After(etcdFormed(c).After(running...))
}

func SecretsStep(c Builder, m inventory.Node) *engine.Step {
	return c.Sync(m, "secrets", "Secrets", nodeconfig.Files)
}

// startFlannel gives a control-plane node its copy of the config first.
func startFlannel(c Builder, m inventory.Node, needs ...*engine.Step) *engine.Step {
	if m.ControlPlane {
		needs = []*engine.Step{copyConfig(c, m).After(needs...)}
	}
	return FlanneldStep(c, m).After(needs...)
}

func FlanneldStep(c Builder, m inventory.Node) *engine.Step {
	return c.NodeStep(m, "flanneld", "flanneld", engine.Sequence(followNewNIC(c.Clients, m), c.Clients.SSH(m.Name).Units.Running(netcfg.Unit)))
}

func copyConfig(c Builder, m inventory.Node) *engine.Step {
	return c.Sync(m, "flannel-copy", "Copy of flannel's config", nodeconfig.FlannelSeedFiles)
}

// followNewNIC restarts the services that were bound to a node's former NIC. flanneld creates its VXLAN device
// again by itself, but with a MAC address that it tells the other nodes only when it starts.
func followNewNIC(f *connect.Clients, m inventory.Node) engine.Check {
	return func(context.Context) (engine.Verdict, error) {
		if !f.Store.Node(m.Name).NewNIC {
			return engine.Done(""), nil
		}
		units := []string{netcfg.Unit}
		if m.RunsKeepalived() {
			units = append(units, install.KeepalivedUnit)
		}
		return engine.Change("restart "+strings.Join(units, " and ")+" for the port that was attached again", func(ctx context.Context) error {
			// The connection may have come in by the address that keepalived gives up, so the command must not wait.
			if _, err := f.SSH(m.Name).Sudo(ctx, append([]string{"systemctl", "try-restart", "--no-block"}, units...)...); err != nil {
				return err
			}
			return f.Store.UpdateNode(m.Name, func(n *state.Node) { n.NewNIC = false })
		}), nil
	}
}
