package orchestrator

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Kubernetes is an Orchestrator that also has the operations for which Swarm has no counterpart.
type Kubernetes struct{ *kubernetes }

type kubernetes struct {
	Scope
	// clients holds a kubeapi.Connector for each control-plane node, by name.
	clients sync.Map
}

func (k *kubernetes) connector(n inventory.Node) kubeapi.Connector {
	connect, _ := k.clients.LoadOrStore(n.Name, kubeapi.Connector(sync.OnceValues(func() (*kubeapi.Client, error) {
		return kubeapi.Connect(n.Record().Address, k.Store.Cluster().Keys[state.KubernetesCA], k.Connections.DialInside)
	})))
	return connect.(kubeapi.Connector)
}

// EndpointAPI connects to the cluster's address. It makes a new client each time, since a dashboard may outlive a floating IP.
func (k *kubernetes) EndpointAPI() (*kubeapi.Client, error) {
	return kubeapi.Connect(k.Store.Address(), k.Store.Cluster().Keys[state.KubernetesCA], k.Connections.DialEndpoint)
}

// Machine describes a node to package kube.
func (k *kubernetes) Machine(n inventory.Node) kube.Machine {
	return kube.Machine{
		Node: n.Node, Former: n.FormerLabels, Joining: n.IsJoining(), SSH: k.Connections.SSH(n.Name), API: k.connector(n),
		Host: func() kubeadm.Host { return nodeconfig.KubeHost(n) },
	}
}

// Builder returns the builder of the steps that bring up the members.
func (k *kubernetes) Builder(graph *engine.Graph, members []Member) kube.Builder {
	record := k.Store.Cluster()
	b := kube.Builder{
		Graph: graph, Cluster: record.Spec, CA: record.Keys[state.KubernetesCA].Cert, API: k.connector(k.Nodes[0]),
		Republish: !record.IsCreated() && record.Reached(state.SettingsChanged),
	}
	for _, n := range members {
		part := k.Machine(n.Node)
		part.Prepared, part.EtcdReady, part.Networked = n.Prepared, n.EtcdReady, n.Networked
		b.Machines = append(b.Machines, part)
	}
	return b
}

func (k *kubernetes) Install(graph *engine.Graph, what Installation) Installed {
	b := k.Builder(graph, what.Members)
	ready, joinable := b.Build()
	what.Addons.Machines, what.Addons.API = b.Machines, b.API
	if what.NodesOnly {
		return Installed{Ready: what.Addons.AwaitOnNodes(ready)}
	}
	return Installed{
		Ready: ready, Addons: what.Addons.Build(ready, joinable),
		Verify: func(record verify.Record, after ...*engine.Step) { k.verifier(graph, record).Build(after...) },
	}
}

func (k *kubernetes) verifier(graph *engine.Graph, record verify.Record) verify.Builder {
	cluster := k.Store.Cluster()
	b := verify.Builder{
		Graph: graph, Cluster: cluster.Spec, API: k.connector(k.Nodes[0]), EndpointAPI: k.EndpointAPI, Record: record,
		NetworkPolicy: slices.Contains(addons.Enabled(cluster.Choices.Addons), addons.NetworkPolicy),
		Options:       verify.Options{Volume: cluster.Choices.Addons.VolumeTestDue}, DialOutside: k.Connections.DialOutside,
	}
	for _, n := range k.Nodes {
		b.Machines = append(b.Machines, k.Machine(n))
	}
	return b
}

func (k *kubernetes) Verify(graph *engine.Graph, record verify.Record, opts verify.Options) {
	verifier := k.verifier(graph, record)
	verifier.Volume, verifier.LoadBalancer = verifier.Volume || opts.Volume, opts.LoadBalancer
	verifier.Build()
}

func (k *kubernetes) RemoveTest(graph *engine.Graph) {
	graph.Add(engine.Step{ID: "clean-up", Check: k.connector(k.Nodes[0]).Check(verify.TestPodsRemoved)})
}

func (k *kubernetes) Admin(via inventory.Node) (Admin, error) { return k.connector(via)() }

func (k *kubernetes) EndpointAdmin() (Admin, error) { return k.EndpointAPI() }

// Retired skips a node that is down, since nothing runs on it.
func (k *kubernetes) Retired(n inventory.Node) engine.Check {
	return k.Connections.IfReachable(n, kube.ControlPlaneStopped(k.Machine(n)))
}

func (k *kubernetes) BinariesUpdated(n inventory.Node) engine.Check {
	return kube.KubeletUpgradePrepared(k.Machine(n), n.Cluster, n.Member.Software)
}

func (k *kubernetes) AgentRestarted(n inventory.Node) engine.Check {
	return kube.KubeletRestarted(k.Machine(n), n.Member.Software)
}

func (k *kubernetes) SettingsAccepted(n inventory.Node, wanted *spec.Cluster) engine.Check {
	present := n.Cluster
	n.Cluster = wanted
	config, err := keygen.Render(k.Store, n, nodeconfig.Files)
	if err != nil {
		return func(context.Context) (engine.Verdict, error) { return engine.Verdict{}, err }
	}
	return kube.SettingsAccepted(k.Machine(n), present, wanted, config)
}

func (k *kubernetes) SettingsPublished() engine.Check {
	return kubeaddons.ConfigPublished(k.Machine(k.Nodes[0]), k.Nodes[0].Cluster)
}

// RestartingRuntime needs no guard, since pods keep running while containerd restarts.
func (*kubernetes) RestartingRuntime(_, _ inventory.Node, check engine.Check) engine.Check {
	return check
}

func (k *kubernetes) StaticPods(n inventory.Node) *kube.ControlPlaneFiles {
	if !n.ControlPlane {
		return nil
	}
	return new(kube.NewControlPlaneFiles(k.Machine(n), n.Cluster))
}

func (*kubernetes) Probes(n inventory.Node) map[string]Probe {
	probes := map[string]Probe{}
	for _, component := range kubeadm.Components() {
		probes[component.Name] = func(ctx context.Context, dial node.DialFunc) error {
			return kube.Probe(ctx, dial, component.HealthURL(n.Cluster))
		}
	}
	return probes
}

func (k *kubernetes) Workloads(ctx context.Context, limit time.Duration) *health.Workloads {
	record, found := k.Store.Cluster(), &health.Workloads{}
	if !record.Reached(nodeconfig.RuntimeFor(record.Spec).Started) {
		return nil
	}
	connect := sync.OnceValues(k.EndpointAPI)
	var asked sync.WaitGroup
	ask := func(into *health.Workload, observe func(context.Context, kubeaddons.Observer) health.Workload) {
		asked.Go(func() {
			w, err := parallel.Within(ctx, limit, func(ctx context.Context) (health.Workload, error) {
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
		return o.KubeProxy(ctx, len(k.Nodes))
	})
	if enabled := addons.Enabled(record.Choices.Addons); len(enabled) > 0 {
		found.Addons = &health.Workload{}
		ask(found.Addons, func(ctx context.Context, o kubeaddons.Observer) health.Workload { return o.Addons(ctx, enabled) })
	}
	asked.Wait()
	return found
}

func (k *kubernetes) Certificates(ctx context.Context, n inventory.Node) (map[string]pki.Pair, error) {
	return kube.Certificates(ctx, k.Connections.SSH(n.Name))
}

// KubeletServesCert checks that the kubelet presents the serving certificate in the state.
func (k *kubernetes) KubeletServesCert(n inventory.Node) engine.Check {
	return kube.KubeletServesCert(k.Machine(n), n.Cluster, func() string { return n.Record().Keys[state.KubeletServingCert].Cert })
}
