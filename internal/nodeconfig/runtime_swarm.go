package nodeconfig

import (
	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm"
	"example.com/kcl/internal/swarm/dockerd"
)

func swarmRuntime() Runtime {
	return Runtime{
		CANames:       []string{state.DockerCA, state.EtcdCA, state.EtcdPeerCA},
		Unit:          dockerd.Unit,
		RestartEffect: "Docker and its containers restart",
		Services:      dockerd.Services(),
		NodePorts: []Port{
			{"overlay networks", "udp", dockerd.OverlayPort, 0},
			{"encrypted overlay networks", "esp", 0, 0},
			{"Swarm's gossip", "tcp", dockerd.GossipPort, 0},
			{"published ports", "tcp", dockerd.FirstPublishedPort, dockerd.LastPublishedPort},
			{"Swarm's gossip", "udp", dockerd.GossipPort, 0},
			{"published ports", "udp", dockerd.FirstPublishedPort, dockerd.LastPublishedPort},
		},
		ControlPlanePorts: []Port{{"Swarm's managers", "tcp", dockerd.ManagerPort, 0}},
		Started:           state.SwarmFormed,
		API:               API{Port: dockerd.APIPort, URL: swarm.ServerURL, check: "/usr/bin/systemctl is-active --quiet " + dockerd.Unit},
		Images:            dockerd.Images,
		Advice:            swarmAdvice,
		certificates:      swarmCertificates,
		files:             swarmFiles,
		registryFiles: func(n inventory.Node) []bootstrap.File {
			return dockerd.RegistryFiles(n.Cluster, n.State.Cluster().RegistryLogins)
		},
		components: func(catalog install.Catalog, _ bool) []install.Component {
			return []install.Component{catalog.Docker()}
		},
	}
}

func swarmAdvice(name, repairCommand string) Advice {
	logs := "See `kcl logs " + name + " -u docker`."
	return Advice{
		APIDown: logs + " More than half of the managers must run, and reach each other.", Missing: repairCommand + ", which joins it.", NotReady: logs,
	}
}

// DockerHost returns what Docker's config needs to know about the node.
func DockerHost(n inventory.Node) dockerd.Host {
	return dockerd.Host{Node: n.Node, Address: n.Record().Address}
}

func swarmFiles(n inventory.Node) (bootstrap.Config, error) {
	return DockerHost(n).Bootstrap(n.Cluster, n.State.Cluster().Keys[state.DockerCA].Cert, n.Record().Keys[state.DockerServerCert]), nil
}

func swarmCertificates(n inventory.Node) []Certificate {
	var names []string
	for _, address := range n.Endpoints() {
		if address.IsValid() {
			names = append(names, address.String())
		}
	}
	request := DockerHost(n).ServerRequest(append(names, n.State.Cluster().Spec.API.ExtraSANs...)...)
	return []Certificate{{state.DockerServerCert, state.DockerCA, request}}
}
