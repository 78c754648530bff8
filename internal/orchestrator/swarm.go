package orchestrator

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm"
	"example.com/kcl/internal/swarm/dockerd"
)

type dockerSwarm struct{ Scope }

func (s dockerSwarm) connect(n inventory.Node) (*swarm.API, error) {
	return swarm.ConnectThrough(s.Connections.SSH(n.Name), s.Store.Cluster().Keys[state.DockerCA])
}

// connectToEndpoint makes a new client each time, since a dashboard may outlive a floating IP.
func (s dockerSwarm) connectToEndpoint() (*swarm.API, error) {
	return swarm.Connect(s.Store.Address(), s.Store.Cluster().Keys[state.DockerCA], s.Connections.DialEndpoint)
}

func (s dockerSwarm) builder(graph *engine.Graph) swarm.Builder {
	b := swarm.Builder{Graph: graph, Cluster: s.Store.Cluster().Spec, Record: s.Store, Logins: s.Store.Cluster().RegistryLogins, EndpointAPI: s.connectToEndpoint}
	for _, n := range s.All {
		if n.ControlPlane && n.IsMember() && !slices.Contains(inventory.Names(s.Nodes), n.Name) {
			b.OtherManagers = append(b.OtherManagers, s.machine(n))
		}
	}
	for _, n := range s.Nodes {
		b.Machines = append(b.Machines, s.machine(n))
	}
	return b
}

func (s dockerSwarm) machine(n inventory.Node) swarm.Machine {
	return swarm.Machine{
		Node: n.Node, Former: n.FormerLabels, SSH: s.Connections.SSH(n.Name), API: sync.OnceValues(func() (*swarm.API, error) { return s.connect(n) }),
		Host: func() dockerd.Host { return nodeconfig.DockerHost(n) },
	}
}

func (s dockerSwarm) Install(graph *engine.Graph, what Installation) (result Installed) {
	b := s.builder(graph)
	for i, n := range what.Members {
		b.Machines[i].Networked = n.Networked
	}
	built := b.Build()
	for _, ready := range built.Ready {
		result.Ready = append(result.Ready, ready.Step)
	}
	result.Verify = func(record verify.Record, after ...*engine.Step) { built.Verify(record, after...) }
	return result
}

func (s dockerSwarm) Verify(graph *engine.Graph, record verify.Record, _ verify.Options) {
	s.builder(graph).Existing().Verify(record)
}

func (s dockerSwarm) RemoveTest(graph *engine.Graph) {
	s.builder(graph).Existing().RemoveTestServices()
}

func (s dockerSwarm) Admin(via inventory.Node) (Admin, error) {
	api, err := s.connect(via)
	return swarmAdmin{api, s.Nodes}, err
}

func (s dockerSwarm) EndpointAdmin() (Admin, error) {
	api, err := s.connectToEndpoint()
	return swarmAdmin{api, s.Nodes}, err
}

func (s dockerSwarm) Retired(n inventory.Node) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		api, err := s.connect(s.Nodes[0])
		if err != nil {
			return engine.Verdict{}, err
		}
		return api.Demoted(ctx, swarmServer(n))
	}
}

func (s dockerSwarm) RestartingRuntime(n, manager inventory.Node, check engine.Check) engine.Check {
	if n.ControlPlane {
		manager = n
	}
	restart := &swarm.Restart{Server: n.Server, Node: s.Connections.SSH(n.Name), Manager: s.Connections.SSH(manager.Name)}
	return restart.Around(check)
}

// Probes asks each manager for the nodes, which it can list only while it is a manager and reaches the leader.
func (s dockerSwarm) Probes(n inventory.Node) map[string]Probe {
	return map[string]Probe{health.SwarmManager: func(ctx context.Context, _ node.DialFunc) error {
		api, err := s.connect(n)
		if err == nil {
			_, err = api.Nodes(ctx)
		}
		return err
	}}
}

// Certificates has none to add, since Swarm renews those that it makes.
func (dockerSwarm) Certificates(context.Context, inventory.Node) (map[string]pki.Pair, error) {
	return map[string]pki.Pair{}, nil
}

func (dockerSwarm) BinariesUpdated(inventory.Node) engine.Check { return engine.Nothing }

func (dockerSwarm) AgentRestarted(inventory.Node) engine.Check { return engine.Nothing }

func (dockerSwarm) SettingsPublished() engine.Check { return engine.Nothing }

func (dockerSwarm) SettingsAccepted(inventory.Node, *spec.Cluster) engine.Check {
	return engine.Nothing
}

func (dockerSwarm) StaticPods(inventory.Node) *kube.ControlPlaneFiles { return nil }

func (dockerSwarm) Workloads(context.Context, time.Duration) *health.Workloads { return nil }

func swarmServer(n inventory.Node) swarm.Server {
	return swarm.Server{Name: n.Server, Address: n.Record().Address}
}

type swarmAdmin struct {
	*swarm.API
	nodes []inventory.Node
}

// server has no address for a node that is outside the orchestrator's scope.
func (a swarmAdmin) server(name string) swarm.Server {
	for _, n := range a.nodes {
		if n.Server == name {
			return swarmServer(n)
		}
	}
	return swarm.Server{Name: name}
}

func (a swarmAdmin) Drained(ctx context.Context, name string, force bool) (engine.Verdict, error) {
	return a.API.Drained(ctx, a.server(name), force)
}

func (a swarmAdmin) Uncordoned(ctx context.Context, name string) (engine.Verdict, error) {
	return a.API.Uncordoned(ctx, a.server(name))
}

func (a swarmAdmin) Held(ctx context.Context, name string, held bool) (engine.Verdict, error) {
	return a.API.Held(ctx, a.server(name), held)
}

func (a swarmAdmin) NodeRemoved(ctx context.Context, name string) (engine.Verdict, error) {
	return a.API.NodeRemoved(ctx, a.server(name))
}

// NodeData is empty, since Swarm's API cannot tell what data a node holds.
func (swarmAdmin) NodeData(context.Context, string) (kubeapi.NodeData, error) {
	return kubeapi.NodeData{}, nil
}
