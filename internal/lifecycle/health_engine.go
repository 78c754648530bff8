package lifecycle

import (
	"context"
	"sync"
	"time"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/swarm"
)

// engineHealth is what an engine adds to the health conditions and to the network test.
type engineHealth interface {
	// probes returns a check for each component of a control-plane node, by the name of its condition.
	probes(f *fleet, m machine) map[string]componentProbe
	// workloads returns nil for an engine that runs none of its own.
	workloads(ctx context.Context, c *Cluster, limit time.Duration) *health.Workloads
	// test adds the steps of the verify phase alone, and removeTest a step that removes what they leave if they fail.
	test(c creation, proof *freshProof)
	removeTest(c creation)
}

// componentProbe checks a component, with connections that start on its node.
type componentProbe = func(context.Context, node.DialFunc) error

// observeAPI lists the nodes through the cluster's address, as a user would.
func (c *Cluster) observeAPI(ctx context.Context, limit time.Duration, o *observation) {
	if !c.orchestrator().started(c.store) {
		o.APIErr = c.unfinished("API server")
		return
	}
	listed, err := within(ctx, limit, func(ctx context.Context) (map[string]nodeState, error) { return c.orchestrator().nodes(ctx, c.fleet) })
	if err != nil {
		o.APIErr = failure.New(failure.Failed, "could not list the nodes: %w", err).WithFix("%s", c.orchestrator().advice(c.machines[0].Name, c.mend()).apiDown)
		return
	}
	for i, m := range c.machines {
		status, registered := listed[m.Server]
		n := &o.Nodes[i]
		n.Registered, n.Ready, n.NotReadyReason, n.Version = registered, status.ready, status.reason, status.version
	}
}

func (c *Cluster) observeComponents(ctx context.Context, limit time.Duration, nodes []health.Node) {
	if !c.orchestrator().started(c.store) {
		return
	}
	var (
		asked sync.WaitGroup
		mu    sync.Mutex
	)
	for i, m := range c.controlPlane() {
		nodes[i].Components = map[string]health.Probe{}
		for name, check := range c.orchestrator().probes(c.fleet, m) {
			asked.Go(func() {
				probe := c.probeOn(ctx, limit, m, check)
				mu.Lock()
				defer mu.Unlock()
				nodes[i].Components[name] = probe
			})
		}
	}
	asked.Wait()
}

func (kubernetes) probes(_ *fleet, m machine) map[string]componentProbe {
	probes := map[string]componentProbe{}
	for _, component := range kubeadm.Components() {
		probes[component.Name] = func(ctx context.Context, dial node.DialFunc) error {
			return kube.Probe(ctx, dial, component.HealthURL(m.file))
		}
	}
	return probes
}

func (k kubernetes) workloads(ctx context.Context, c *Cluster, limit time.Duration) *health.Workloads {
	if !k.started(c.store) {
		return nil
	}
	record, found := c.store.Cluster(), &health.Workloads{}
	connect := sync.OnceValues(c.outsideAPI)
	var asked sync.WaitGroup
	ask := func(into *health.Workload, observe func(context.Context, kubeaddons.Observer) health.Workload) {
		asked.Go(func() {
			w, err := within(ctx, limit, func(ctx context.Context) (health.Workload, error) {
				api, err := connect()
				if err != nil {
					return health.Workload{}, err
				}
				w := observe(ctx, kubeaddons.Observer{API: api, Cluster: record.Spec})
				return w, w.Err
			})
			w.Err = err
			*into = w
		})
	}
	ask(&found.CoreDNS, func(ctx context.Context, o kubeaddons.Observer) health.Workload { return o.CoreDNS(ctx) })
	ask(&found.KubeProxy, func(ctx context.Context, o kubeaddons.Observer) health.Workload {
		return o.KubeProxy(ctx, len(c.machines))
	})
	if on := addons.Enabled(record.Choices.Addons); len(on) > 0 {
		found.Addons = &health.Workload{}
		ask(found.Addons, func(ctx context.Context, o kubeaddons.Observer) health.Workload {
			return o.Addons(ctx, on)
		})
	}
	asked.Wait()
	return found
}

func (kubernetes) test(c creation, proof *freshProof) {
	b := c.kubeVerifier(proof)
	for _, m := range c.machines {
		b.Machines = append(b.Machines, c.kubeMachine(m))
	}
	b.Build()
}

func (kubernetes) removeTest(c creation) {
	c.graph.Add(engine.Step{ID: "clean-up", Check: func(ctx context.Context) (engine.Verdict, error) {
		api, err := c.api()
		if err != nil {
			return engine.Verdict{}, err
		}
		return verify.TestPodsRemoved(ctx, api)
	}})
}

// probes asks each manager for the nodes, which it can list only while it is a manager and reaches the leader.
func (dockerSwarm) probes(f *fleet, m machine) map[string]componentProbe {
	return map[string]componentProbe{health.SwarmManager: func(ctx context.Context, _ node.DialFunc) error {
		api, err := f.dockerOf(m)
		if err == nil {
			_, err = api.Nodes(ctx)
		}
		return err
	}}
}

func (dockerSwarm) workloads(context.Context, *Cluster, time.Duration) *health.Workloads { return nil }

func (dockerSwarm) test(c creation, proof *freshProof) { existingSwarm(c).Verify(proof) }

func (dockerSwarm) removeTest(c creation) { existingSwarm(c).RemoveTestServices() }

func existingSwarm(c creation) swarm.Swarm {
	b := swarm.Builder{Graph: c.graph, Cluster: c.spec, Record: c.store, EndpointAPI: c.outsideDocker}
	for _, m := range c.machines {
		api := sync.OnceValues(func() (*swarm.API, error) { return c.dockerOf(m) })
		b.Machines = append(b.Machines, swarm.Machine{Node: m.Node, SSH: c.ssh[m.Name], API: api, Host: m.dockerHost})
	}
	return b.Existing()
}
