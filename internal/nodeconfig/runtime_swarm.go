package nodeconfig

import (
	"net/netip"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm"
	"example.com/kcl/internal/swarm/dockerd"
)

type swarmRuntime struct{}

func (swarmRuntime) CANames() []string { return []string{state.DockerCA} }

func (swarmRuntime) Images(c *spec.Cluster) []string { return dockerd.Images(c) }

func (swarmRuntime) components(catalog install.Catalog, _ bool) []install.Component {
	return []install.Component{catalog.Docker()}
}

func (swarmRuntime) Unit() string { return dockerd.Unit }

func (swarmRuntime) hostNames(inventory.Node) []install.HostsEntry { return nil }

func (swarmRuntime) noProxy(c *spec.Cluster) []string {
	return []string{c.Flannel.Network.String(), c.Network.Services.String()}
}

func (swarmRuntime) API() API {
	return API{Port: dockerd.APIPort, check: "/usr/bin/systemctl is-active --quiet " + dockerd.Unit}
}

func (swarmRuntime) APIURL(address netip.Addr) string { return swarm.ServerURL(address) }

func (swarmRuntime) HasStarted(record state.Cluster) bool { return record.Reached(state.SwarmFormed) }

func (swarmRuntime) Services() []string { return dockerd.Services() }

func (swarmRuntime) Advice(name, repairCommand string) Advice {
	logs := "See `kcl logs " + name + " -u docker`."
	return Advice{
		APIDown: logs + " More than half of the managers must run, and reach each other.", Missing: repairCommand + ", which joins it.", NotReady: logs,
	}
}

// DockerHost returns what Docker's config needs to know about the node.
func DockerHost(n inventory.Node) dockerd.Host {
	return dockerd.Host{Node: n.Node, Address: n.Record().Address}
}

func (swarmRuntime) files(n inventory.Node) (bootstrap.Config, error) {
	return DockerHost(n).Bootstrap(n.Cluster, n.State.Cluster().Keys[state.DockerCA].Cert, n.Record().Keys[state.DockerServerCert]), nil
}

func (swarmRuntime) certificates(n inventory.Node) []Certificate {
	var names []string
	for _, address := range n.Endpoints() {
		if address.IsValid() {
			names = append(names, address.String())
		}
	}
	request := DockerHost(n).ServerRequest(append(names, n.State.Cluster().Spec.API.ExtraSANs...)...)
	return []Certificate{{state.DockerServerCert, state.DockerCA, request}}
}

func (swarmRuntime) RestartEffect() string { return "Docker and its containers restart" }

func (swarmRuntime) HasSnapshots() bool { return false }

func (swarmRuntime) Ports() (onNodes, onControlPlane []Port) {
	return []Port{
		{"overlay networks", "udp", dockerd.OverlayPort, 0},
		{"encrypted overlay networks", "esp", 0, 0},
		{"Swarm's gossip", "tcp", dockerd.GossipPort, 0},
		{"published ports", "tcp", dockerd.FirstPublishedPort, dockerd.LastPublishedPort},
		{"Swarm's gossip", "udp", dockerd.GossipPort, 0},
		{"published ports", "udp", dockerd.FirstPublishedPort, dockerd.LastPublishedPort},
	}, []Port{{"Swarm's managers", "tcp", dockerd.ManagerPort, 0}}
}
