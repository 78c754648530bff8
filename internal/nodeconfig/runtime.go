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
type Runtime interface {
	// Images lists what the nodes pull.
	Images(cluster *spec.Cluster) []string
	// CANames names the CAs that a new cluster needs, besides etcd's.
	CANames() []string
	certificates(n inventory.Node) []Certificate
	components(catalog install.Catalog, controlPlane bool) []install.Component
	files(n inventory.Node) (bootstrap.Config, error)
	// Unit is the unit of the container runtime.
	Unit() string
	// RestartEffect says, for a plan, what a restart of that unit does to the workloads.
	RestartEffect() string
	// Ports lists what every node must reach on all nodes, and on the control plane.
	Ports() (onNodes, onControlPlane []Port)
	// HasSnapshots reports whether etcd holds the orchestrator's data, so that snapshots of etcd can restore the cluster.
	HasSnapshots() bool
	// Services lists the units that every node needs, in the order in which they start.
	Services() []string
	// hostNames lists the entries of a node's hosts file.
	hostNames(n inventory.Node) []install.HostsEntry
	// noProxy lists the names and CIDRs that are reached without a proxy.
	noProxy(cluster *spec.Cluster) []string
	API() API
	// APIURL returns the URL of the API at the cluster's address.
	APIURL(address netip.Addr) string
	// HasStarted reports whether a create has come far enough for there to be an API.
	HasStarted(record state.Cluster) bool
	Advice(nodeName, repairCommand string) Advice
}

// RuntimeFor returns the runtime that a cluster file chooses.
func RuntimeFor(c *spec.Cluster) Runtime {
	if c.Swarm() {
		return swarmRuntime{}
	}
	return kubernetesRuntime{}
}

// RuntimeOf returns a node's runtime.
func RuntimeOf(n inventory.Node) Runtime { return RuntimeFor(n.Cluster) }

// API describes the orchestrator's API to the endpoint in front of it.
type API struct {
	Port int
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
