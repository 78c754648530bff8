// Package orchestrator puts Kubernetes and Docker Swarm behind one interface, so that operations need not know which a cluster runs.
package orchestrator

import (
	"context"
	"net"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Orchestrator is what operations need of Kubernetes or Swarm on a set of nodes. It is the only way to the cluster's API.
type Orchestrator interface {
	// Install adds the steps that make the nodes a cluster.
	Install(graph *engine.Graph, what Installation) Installed
	// Verify adds the steps of the verify phase alone.
	Verify(graph *engine.Graph, record verify.Record, opts verify.Options)
	// RemoveTest adds a step that removes what a failed verify has left.
	RemoveTest(graph *engine.Graph)

	// Retired takes a node out of the control plane, before its etcd member is removed.
	Retired(n inventory.Node) engine.Check
	// BinariesUpdated comes after a node has got all new binaries except its agent, the kubelet, and AgentRestarted after it has got the agent too.
	BinariesUpdated(n inventory.Node) engine.Check
	AgentRestarted(n inventory.Node) engine.Check
	// SettingsAccepted has a node check the settings of the wanted file, before it is drained for them.
	SettingsAccepted(n inventory.Node, wanted *spec.Cluster) engine.Check
	// SettingsPublished writes the cluster-wide settings, once the whole control plane has the new software.
	SettingsPublished() engine.Check
	// RestartingRuntime guards a check whose change restarts the container runtime. A worker is watched through the manager.
	RestartingRuntime(n, manager inventory.Node, check engine.Check) engine.Check
	// StaticPods is nil for a node that runs no static pods.
	StaticPods(n inventory.Node) *kube.ControlPlaneFiles

	// Probes returns a check for each component of a control-plane node, by the name of its condition.
	Probes(n inventory.Node) map[string]Probe
	// Workloads is nil for an orchestrator that runs none of its own.
	Workloads(ctx context.Context, limit time.Duration) *health.Workloads
	// Certificates returns the certificates on a control-plane node that are not in the state.
	Certificates(ctx context.Context, n inventory.Node) (map[string]pki.Pair, error)

	// Admin calls the API of one control-plane node, and EndpointAdmin the API at the cluster's address, as a user would.
	Admin(via inventory.Node) (Admin, error)
	EndpointAdmin() (Admin, error)
}

// Admin manages the cluster's nodes, which it knows by their servers' names.
type Admin interface {
	Nodes(ctx context.Context) (map[string]health.NodeState, error)
	NodeData(ctx context.Context, name string) (kubeapi.NodeData, error)
	Drained(ctx context.Context, name string, force bool) (engine.Verdict, error)
	Uncordoned(ctx context.Context, name string) (engine.Verdict, error)
	Held(ctx context.Context, name string, held bool) (engine.Verdict, error)
	NodeRemoved(ctx context.Context, name string) (engine.Verdict, error)
}

// connections is how an orchestrator reaches a cluster.
type connections interface {
	SSH(name string) *node.Client
	// IfReachable skips a check on a node that is down.
	IfReachable(n inventory.Node, check engine.Check) engine.Check
	// DialInside dials from a control-plane node, and DialEndpoint dials the cluster's address.
	DialInside(ctx context.Context, address string) (net.Conn, error)
	DialEndpoint(ctx context.Context, address string) (net.Conn, error)
	// DialOutside dials any address from this machine, or from the bastion.
	DialOutside(ctx context.Context, address string) (net.Conn, error)
}

// Scope is what an orchestrator works on.
type Scope struct {
	Store *state.Store
	// Nodes are those to work on, with the control plane first. All has the others too.
	Nodes, All  []inventory.Node
	Connections connections
}

// New returns the orchestrator that the cluster file chooses. The second result is nil for Swarm.
func New(scope Scope) (Orchestrator, *Kubernetes) {
	if scope.Store.Cluster().Spec.Swarm() {
		return dockerSwarm{scope}, nil
	}
	k := &kubernetes{Scope: scope}
	return k, &Kubernetes{k}
}

// Member is a node to make part of the cluster, with the steps that the orchestrator must wait for.
type Member struct {
	Node inventory.Node
	// Prepared is done when the node has its binaries, EtcdReady when it also has its secrets and etcd runs,
	// and Networked when flannel runs on it.
	Prepared, EtcdReady, Networked *engine.Step
}

// Installation says what to install.
type Installation struct {
	Members []Member
	Addons  kubeaddons.Installer
	// NodesOnly is set for a cluster that has its add-ons already.
	NodesOnly bool
}

// Installed holds the last steps of an installation.
type Installed struct {
	// Ready has the step at which each member is Ready, and Addons the last step of each add-on.
	Ready, Addons []*engine.Step
	// Verify adds the steps of the verify phase.
	Verify func(record verify.Record, after ...*engine.Step)
}

// Probe checks a component, with connections that start on its node.
type Probe = func(context.Context, node.DialFunc) error
