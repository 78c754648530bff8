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

func (swarmRuntime) hostNames(inventory.Node) []install.Name { return nil }

func (swarmRuntime) noProxy(c *spec.Cluster) []string {
	return []string{c.Flannel.Network.String(), c.Network.Services.String()}
}

func (swarmRuntime) API() API {
	return API{Port: dockerd.APIPort, check: "/usr/bin/systemctl is-active --quiet " + dockerd.Unit}
}

func (swarmRuntime) APIURL(address netip.Addr) string { return swarm.ServerURL(address) }

func (swarmRuntime) HasStarted(record state.Cluster) bool { return record.Reached(state.SwarmFormed) }

func (swarmRuntime) Services() []string { return dockerd.Services() }

func (swarmRuntime) Advice(name, mend string) Advice {
	logs := "See `kcl logs " + name + " -u docker`."
	return Advice{
		APIDown: logs + " More than half of the managers must run, and reach each other.", Missing: mend + ", which joins it.", NotReady: logs,
	}
}

func DockerHost(m inventory.Node) dockerd.Host {
	return dockerd.Host{Node: m.Node, Address: m.Record().Address}
}

func (swarmRuntime) files(m inventory.Node) (bootstrap.Config, error) {
	return DockerHost(m).Bootstrap(m.Cluster, m.State.Cluster().Keys[state.DockerCA].Cert, m.Record().Keys[state.DockerServerCert]), nil
}

func (swarmRuntime) certificates(m inventory.Node) []Certificate {
	var names []string
	for _, address := range m.Endpoints() {
		if address.IsValid() {
			names = append(names, address.String())
		}
	}
	request := DockerHost(m).ServerRequest(append(names, m.State.Cluster().Spec.API.ExtraSANs...)...)
	return []Certificate{{state.DockerServerCert, state.DockerCA, request}}
}
