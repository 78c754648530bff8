package nodeconfig

import (
	"net/netip"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// runtime is what differs between Kubernetes and Swarm in the configuration of a node.
type runtime interface {
	// Images lists what the nodes pull.
	Images(cluster *spec.Cluster) []string
	// CANames names the CAs that a new cluster needs, besides etcd's.
	CANames() []string
	certificates(m inventory.Node) []Certificate
	components(catalog install.Catalog, controlPlane bool) []install.Component
	files(m inventory.Node) (bootstrap.Config, error)
	// Unit is the unit of the container runtime.
	Unit() string
	// Services lists the units that every node needs, in the order in which they start.
	Services() []string
	// hostNames go in a node's hosts file.
	hostNames(m inventory.Node) []install.Name
	// noProxy lists the names and CIDRs that are reached without a proxy.
	noProxy(cluster *spec.Cluster) []string
	API() API
	// APIURL is how clients name the API at the cluster's address.
	APIURL(address netip.Addr) string
	// HasStarted reports whether a create has come far enough for there to be an API.
	HasStarted(record state.Cluster) bool
	Advice(nodeName, repairCommand string) Advice
}

// RuntimeFor returns the runtime that a cluster file chooses.
func RuntimeFor(c *spec.Cluster) runtime {
	if c.Swarm() {
		return swarmRuntime{}
	}
	return kubernetesRuntime{}
}

func RuntimeOf(m inventory.Node) runtime { return RuntimeFor(m.Cluster) }

// API is what an endpoint must know of the API behind it.
type API struct {
	Port int
	// HealthPath is empty where the API answers no request without a login.
	HealthPath string
	// check is a command that succeeds on a node whose API is fit.
	check string
}

// Advice is what to do about a node whose API is down, that the engine does not
// list, or that is not ready.
type Advice struct{ APIDown, Missing, NotReady string }

// addonImages lists those of each add-on that the file does not rule out.
func addonImages(c *spec.Cluster) (images []string) {
	for _, addon := range addons.Possible(c) {
		images = append(images, addon.Images(c)...)
	}
	return images
}
