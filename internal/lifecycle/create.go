package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

const opCreate = "create"

const (
	phasePreflight engine.Phase = "preflight"
	phaseFlannel   engine.Phase = "flannel"
)

// Phases lists the phases of a create, in order.
func Phases() []engine.Phase {
	return []engine.Phase{
		phasePreflight, provision.PhaseTrust, provision.PhaseNetwork, provision.PhaseServers,
		phaseFlannel, kube.PhaseCluster, kube.PhaseAddons, kube.PhaseVerify,
	}
}

// CreateOptions adjusts a create.
type CreateOptions struct {
	// Until names the last phase to run. Empty means all.
	Until  string
	DryRun bool
	// overQuota lets a review show what does not fit.
	overQuota bool
}

func (o CreateOptions) runs(phase engine.Phase) bool {
	phases, _ := phasesUntil(o.Until) // Create has checked it.
	return slices.Contains(phases, phase)
}

// Create plans making the cluster that the file describes, or finishing it.
// Nothing is changed, here or in the cloud, until the operation is run.
func Create(ctx context.Context, env Env, file clusterfile.Document, opts CreateOptions) (_ *Operation, err error) {
	phases, err := phasesUntil(opts.Until)
	if err != nil {
		return nil, err
	}
	op := &Operation{Plan: Plan{Operation: opCreate, Cluster: file.Peek("name")}, env: env}
	defer func() {
		if err != nil {
			op.Close()
		}
	}()
	checked, err := preflight(ctx, env, op, file, opts)
	if err != nil {
		return nil, err
	}
	// What preflight has put in the store is still only in memory, so the disk has the file of the last run.
	if saved, err := env.Home.Open(op.Plan.Cluster, checked.site.binding); err != nil {
		return nil, err
	} else if saved != nil {
		former := saved.Cluster().Spec
		if err := cmp.Or(op.tellLostProtections(ctx, checked.site, *former), noteChangedSettings(op.store, former), followEncryptionInCreate(op.store, former)); err != nil {
			return nil, err
		}
	}
	op.quotas, op.KeyTime, op.builds = checked.quotas, checked.keyTime, true
	nodes, err := newFleet(op.store, env)
	if err != nil {
		return nil, err
	}
	watched, err := newFleet(op.store, env)
	if err != nil {
		return nil, err
	}
	op.Tails = &Tails{fleet: watched, console: checked.site.Compute.Console}
	op.closers = append(op.closers, nodes, op.Tails)
	op.graph = newCreation(checked, nodes).whole().Only(phases)
	op.Plan.Steps, err = engine.Plan(ctx, op.graph)
	return op, err
}

// Engine names the engine of the cluster that a create makes.
func (o *Operation) Engine() string { return o.store.Cluster().Spec.Engine }

// FirstServer names the oldest of its control-plane nodes.
func (o *Operation) FirstServer() string { return o.Tails.fleet.machines[0].Server }

func phasesUntil(last string) ([]engine.Phase, error) {
	phases := Phases()
	if last == "" {
		return phases, nil
	}
	if i := slices.Index(phases, engine.Phase(last)); i >= 0 {
		return phases[:i+1], nil
	}
	var names []string
	for _, phase := range phases {
		names = append(names, string(phase))
	}
	return nil, failure.New(failure.BadInput, "there is no phase %q", last).WithFix("%s", spec.Suggest(last, names))
}

// creation builds the graph of a create.
type creation struct {
	*fleet
	graph   *engine.Graph
	cloud   provision.Builder
	spec    *spec.Cluster
	checked *checked
	// examines is set for a graph that the doctor only plans.
	examines bool
	// nodesOnly leaves out the add-ons, the endpoint and verify.
	nodesOnly bool
	// direct leads the cluster's address back to the first node, since no node is left that could serve the endpoint.
	direct bool
}

// newCreation begins an empty graph. With no preflight, it can have no step that calls the cloud.
func newCreation(checked *checked, nodes *fleet) creation {
	record := nodes.store.Cluster()
	c := creation{fleet: nodes, graph: &engine.Graph{}, spec: record.Spec, checked: checked}
	if checked != nil {
		c.cloud = provision.Builder{Inventory: checked.site.Inventory, Graph: c.graph, Owner: ownerOf(record)}
	}
	return c
}

// whole is the whole procedure. A step starts when its own needs are met,
// not when the phase before it ends.
func (c creation) whole() *engine.Graph {
	credential := c.checked.site.credentials.AddSteps(c.graph, c.checked.identity, c.store)
	network := c.network()
	// Servers wait for the routes, and so also for this cluster to be the only one of its name.
	network.routed = append(network.routed, c.claimName(network)...)
	servers := c.servers(network, credential)
	contacts := c.contact(servers, network.floatingIP)
	restarted := c.rollingRestart(contacts, network.addressed...)
	members := c.flannel(c.prepare(restarted, network.addressed))
	orchestratorOf(c.spec).build(c, members, network)
	return c.graph
}
