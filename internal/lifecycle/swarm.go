package lifecycle

import (
	"context"
	"net/netip"
	"sync"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm"
	"example.com/kcl/internal/swarm/dockerd"
)

type dockerSwarm struct{}

func (dockerSwarm) images(c *spec.Cluster) []string { return dockerd.Images(c) }

func (dockerSwarm) authorities() []string { return []string{dockerCA} }

func (dockerSwarm) components(catalog install.Catalog, _ bool) []install.Component {
	return []install.Component{catalog.Docker()}
}

func (m machine) dockerHost() dockerd.Host {
	return dockerd.Host{Node: m.Node, Address: m.host().Address}
}

func (dockerSwarm) bootstrap(m machine, keys *issuer) (bootstrap.Config, error) {
	c, host := m.store.Cluster(), m.dockerHost()
	var names []string
	for _, address := range m.endpoints() {
		if address.IsValid() {
			names = append(names, address.String())
		}
	}
	server := keys.issue("docker-server", dockerCA, host.ServerRequest(append(names, c.Spec.API.ExtraSANs...)...))
	return host.Bootstrap(m.file, c.Keys[dockerCA].Cert, server), nil
}

func (dockerSwarm) runtimeUnit() string { return dockerd.Unit }

func (dockerSwarm) names(machine) []install.Name { return nil }

func (dockerSwarm) inside(c *spec.Cluster) []string {
	return []string{c.Flannel.Network.String(), c.Network.Services.String()}
}

func (dockerSwarm) rules(nodes, _ *provision.Group, allowed []netip.Prefix) (onNodes, onControlPlane []provision.Rule) {
	onControlPlane = []provision.Rule{{Purpose: "Swarm's managers", Protocol: "tcp", Port: dockerd.ManagerPort, FromGroup: nodes}}
	for _, from := range allowed {
		onControlPlane = append(onControlPlane, provision.Rule{Purpose: "the API", Protocol: "tcp", Port: dockerd.APIPort, FromCIDR: from})
	}
	onNodes = []provision.Rule{
		{Purpose: "overlay networks", Protocol: "udp", Port: dockerd.OverlayPort, FromGroup: nodes},
		{Purpose: "encrypted overlay networks", Protocol: "esp", FromGroup: nodes},
	}
	for _, protocol := range []string{"tcp", "udp"} {
		onNodes = append(onNodes,
			provision.Rule{Purpose: "Swarm's gossip", Protocol: protocol, Port: dockerd.GossipPort, FromGroup: nodes},
			provision.Rule{Purpose: "published ports", Protocol: protocol, Port: dockerd.FirstPublishedPort, LastPort: dockerd.LastPublishedPort, FromGroup: nodes})
	}
	return onNodes, onControlPlane
}

func (dockerSwarm) build(c creation, members []member, network networkSteps) {
	b := swarm.Builder{Graph: c.graph, Cluster: c.spec, Record: c.store, EndpointAPI: c.outsideDocker}
	ca := c.store.Cluster().Keys[dockerCA]
	for _, m := range members {
		ssh := c.ssh[m.Name]
		api := sync.OnceValues(func() (*swarm.API, error) { return swarm.ConnectThrough(ssh, ca) })
		b.Machines = append(b.Machines, swarm.Machine{Node: m.Node, Former: m.former, SSH: ssh, API: api, Host: m.dockerHost, Networked: m.networked})
	}
	built := b.Build()
	var last []*engine.Step
	for i, m := range members {
		last = append(last, c.postBootstrap(m.machine, built.Ready[i].Step))
	}
	if !c.nodesOnly {
		built.Verify(proof{c.fleet}, c.openEndpoint(network, last)...)
	}
}

// outsideDocker is made anew each time: a dashboard may outlive a floating IP.
func (f *fleet) outsideDocker() (*swarm.API, error) {
	return swarm.Connect(f.store.Address(), f.store.Cluster().Keys[dockerCA], f.dialEndpoint)
}

func (dockerSwarm) api() engineAPI {
	return engineAPI{port: dockerd.APIPort, check: "/usr/bin/systemctl is-active --quiet " + dockerd.Unit}
}

func (dockerSwarm) apiURL(address netip.Addr) string { return swarm.ServerURL(address) }

func (dockerSwarm) started(store *state.Store) bool { return store.Cluster().Used["swarm"] }

func (dockerSwarm) nodes(ctx context.Context, f *fleet) (map[string]nodeState, error) {
	api, err := f.outsideDocker()
	if err != nil {
		return nil, err
	}
	return swarmAdmin{api}.nodes(ctx)
}

type swarmAdmin struct{ *swarm.API }

func (a swarmAdmin) nodes(ctx context.Context) (map[string]nodeState, error) {
	found, err := a.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	nodes := map[string]nodeState{}
	for name, n := range found {
		nodes[name] = nodeState{ready: n.Ready, reason: n.Reason, version: n.Version}
	}
	return nodes, nil
}

// certificates has none to add: Swarm renews those that it makes.
func (dockerSwarm) certificates(context.Context, *node.Client) (map[string]pki.Pair, error) {
	return map[string]pki.Pair{}, nil
}

func (dockerSwarm) services() []string { return dockerd.Services() }

func (dockerSwarm) advice(name, mend string) advice {
	logs := "See `kcl logs " + name + " -u docker`."
	return advice{
		apiDown: logs + " More than half of the managers must run, and reach each other.", missing: mend + ", which joins it.", notReady: logs,
	}
}
