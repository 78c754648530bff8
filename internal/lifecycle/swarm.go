package lifecycle

import (
	"net/netip"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/swarm"
)

type dockerSwarm struct{}

func (dockerSwarm) release(c *spec.Cluster) (name, version string) { return c.Release() }

func (dockerSwarm) images(c *spec.Cluster) []string { return swarm.Images(c) }

func (dockerSwarm) authorities() []string { return []string{dockerCA} }

func (dockerSwarm) components(catalog install.Catalog, _ bool) []install.Component {
	return []install.Component{catalog.Docker()}
}

func (m machine) dockerHost() swarm.Host { return swarm.Host{Node: m.Node, Address: m.host().Address} }

func (dockerSwarm) bootstrap(m machine, keys *issuer) (bootstrap.Config, error) {
	c, host := m.store.Cluster(), m.dockerHost()
	server := keys.issue("docker-server", dockerCA, host.ServerRequest(m.store.Address()))
	return host.Bootstrap(c.Spec, c.Keys[dockerCA].Cert, server), nil
}

func (dockerSwarm) runtimeUnit() string { return swarm.Unit }

func (dockerSwarm) names(machine) []install.Name { return nil }

func (dockerSwarm) inside(c *spec.Cluster) []string {
	return []string{c.Flannel.Network.String(), c.Network.Services.String()}
}

func (dockerSwarm) rules(nodes, _ *provision.Group, allowed []netip.Prefix) (onNodes, onControlPlane []provision.Rule) {
	onControlPlane = []provision.Rule{{Purpose: "Swarm's managers", Protocol: "tcp", Port: swarm.ManagerPort, FromGroup: nodes}}
	for _, from := range allowed {
		onControlPlane = append(onControlPlane, provision.Rule{Purpose: "the API", Protocol: "tcp", Port: swarm.APIPort, FromRange: from})
	}
	onNodes = []provision.Rule{{Purpose: "overlay networks", Protocol: "udp", Port: swarm.OverlayPort, FromGroup: nodes}}
	for _, protocol := range []string{"tcp", "udp"} {
		onNodes = append(onNodes,
			provision.Rule{Purpose: "Swarm's gossip", Protocol: protocol, Port: swarm.GossipPort, FromGroup: nodes},
			provision.Rule{Purpose: "published ports", Protocol: protocol, Port: swarm.FirstPublishedPort, LastPort: swarm.LastPublishedPort, FromGroup: nodes})
	}
	return onNodes, onControlPlane
}

func (dockerSwarm) build(c creation, members []member, _ []*engine.Step) {
	for _, m := range members {
		c.nodeStep(m.machine, "docker", "Docker", c.ssh[m.Name].Running(swarm.Services()...)).After(m.networked)
	}
}
