package converge

import (
	"context"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Builder builds the graph of a create.
type Builder struct {
	Store *state.Store
	// Nodes are the nodes that the graph works on, with the control plane first.
	Nodes   []inventory.Node
	Clients *connect.Clients
	Graph   *engine.Graph
	Infra   infra.Builder
	Spec    *spec.Cluster
	checked *preflight.Result
	// NodesOnly leaves out the add-ons, the endpoint and verify.
	NodesOnly bool
}

// NewBuilder begins an empty graph. With no preflight, it can have no step that calls the cloud.
func NewBuilder(checked *preflight.Result, nodes *connect.Clients) Builder {
	record := nodes.Store.Cluster()
	c := Builder{Store: nodes.Store, Nodes: nodes.Nodes, Clients: nodes, Graph: &engine.Graph{}, Spec: record.Spec, checked: checked}
	if checked != nil {
		c.Infra = infra.NewBuilder(c.Graph, checked.Site.Inventory, nodes.Store, nodes.Nodes)
	}
	return c
}

// AddAll is the whole procedure. A step starts when its own needs are met,
// not when the phase before it ends.
func (c Builder) AddAll() *engine.Graph {
	credential := c.checked.Site.Credentials.AddSteps(c.Graph, c.checked.Identity, c.Store)
	network := c.Infra.Network()
	// Servers wait for the routes, and so also for this cluster to be the only one of its name.
	network.Routed = append(network.Routed, c.Infra.ClaimName(network)...)
	servers := c.Infra.Servers(network, credential)
	contacts := ContactSteps(c, servers, network.FloatingIP)
	restarted := RollingRestart(c, contacts, network.Addressed...)
	members := flannelSteps(c, PrepareSteps(c, restarted, network.Addressed))
	installOrchestrator(c, members, network)
	return c.Graph
}

func (c Builder) NodeStep(m inventory.Node, kind, title string, check engine.Check) *engine.Step {
	return c.Graph.Add(engine.Step{
		ID: kind + "/" + m.Name, Title: title, Phase: operation.PhaseFlannel, Node: m.Name, Check: check,
		Fix: "See `kcl logs " + m.Name + "`, then run the same command again.",
	})
}

func (c Builder) Sync(m inventory.Node, kind, title string, config nodeconfig.Renderer) *engine.Step {
	return c.NodeStep(m, kind, title, FilesSynced(c.Clients, m, config))
}

func FilesSynced(f *connect.Clients, m inventory.Node, config nodeconfig.Renderer) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		wanted, err := keygen.Render(f.Store, m, config)
		if err != nil {
			return engine.Verdict{}, err
		}
		return f.SSH(m.Name).Files.Sync(ctx, wanted)
	}
}

// installOrchestrator adds the phases from cluster to verify.
func installOrchestrator(c Builder, members []orchestrator.Member, network infra.NetworkSteps) {
	built := c.Clients.Orchestrator.Install(c.Graph, orchestrator.Installation{Members: members, Addons: AddonSettings(c), NodesOnly: c.NodesOnly})
	isKubernetes, last := !c.Spec.Swarm(), built.Addons
	if isKubernetes {
		last = append(last, snapshotTimers(c, built.Ready)...)
	}
	for i, m := range c.Nodes {
		if last = append(last, postBootstrap(c, m, built.Ready[i])); m.ControlPlane && isKubernetes {
			last = append(last, renewalTimer(c, m).After(built.Ready[i]))
		}
	}
	switch {
	case c.NodesOnly:
	case isKubernetes:
		// The snapshot is taken before verify starts its pods, and copied while they run.
		snapshot := &Checkpoint{Builder: c}
		taken := snapshot.Take().After(last...).After(SetUpCopies(c, built.Ready)...)
		open := openEndpoint(c, network, append(last, taken))
		snapshot.Copy().After(open...)
		built.Verify(connect.Verification{c.Clients}, open...)
	default:
		built.Verify(connect.Verification{c.Clients}, openEndpoint(c, network, last)...)
	}
}
