package nodeconfig

import (
	"net/netip"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Runtime is what differs between Kubernetes and Swarm in the configuration of a node.
type Runtime struct {
	// CANames names the CAs that a new cluster needs, with etcd's.
	CANames []string
	// Unit is the unit of the container runtime. RestartEffect says, for a plan, what its restart does to the workloads.
	Unit, RestartEffect string
	// Services lists the units that every node needs, in the order in which they start.
	Services []string
	// NodePorts are what every node must reach on all nodes, and ControlPlanePorts on the control plane.
	NodePorts, ControlPlanePorts []Port
	// NodeMetricsPorts and ControlPlaneMetricsPorts are what they must reach too if the file turns monitoring on.
	NodeMetricsPorts, ControlPlaneMetricsPorts []Port
	// HasSnapshots is set if etcd holds the orchestrator's data, so that snapshots of etcd can restore the cluster.
	HasSnapshots bool
	// Started is the milestone from which on there is an API.
	Started state.Milestone
	API     API
	// Images lists what the nodes pull.
	Images func(*spec.Cluster) []string
	Advice func(nodeName, repairCommand string) Advice

	// internalNames are the names that are reached without a proxy.
	internalNames []string
	// apiName, if set, resolves to the control-plane nodes in each node's hosts file.
	apiName      string
	certificates func(inventory.Node) []Certificate
	components   func(catalog install.Catalog, controlPlane bool) []install.Component
	files        func(inventory.Node) (bootstrap.Config, error)
	// registryFiles returns the files for the cluster file's registries, which are removed when those leave it.
	registryFiles func(inventory.Node) []bootstrap.File
}

// RuntimeFor returns the runtime that a cluster file chooses.
func RuntimeFor(c *spec.Cluster) Runtime {
	if c.Swarm() {
		return swarmRuntime()
	}
	return kubernetesRuntime()
}

// RuntimeOf returns a node's runtime.
func RuntimeOf(n inventory.Node) Runtime { return RuntimeFor(n.Cluster) }

// API describes the orchestrator's API to the endpoint in front of it.
type API struct {
	Port int
	// URL returns the URL of the API at an address.
	URL func(netip.Addr) string
	// HealthPath is empty if the API answers no unauthenticated request.
	HealthPath string
	// check is a command that succeeds on a node whose API is healthy.
	check string
}

// Advice says what to do about a node whose API is down, that the orchestrator does not list, or that is not ready.
type Advice struct{ APIDown, Missing, NotReady string }

// Port is a port, or the ports from First to Last, that the orchestrator uses between nodes. A protocol without ports has neither.
type Port struct {
	Purpose, Protocol string
	First, Last       int
}
