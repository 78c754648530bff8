package lifecycle

import (
	"net/netip"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
)

// orchestrator is the engine that runs a cluster's containers.
type orchestrator interface {
	// release is the name and version that people know it by.
	release(cluster *spec.Cluster) (name, version string)
	// images lists what the nodes pull.
	images(cluster *spec.Cluster) []string
	// authorities names those that a new cluster needs, beside etcd's.
	authorities() []string
	components(catalog install.Catalog, controlPlane bool) []install.Component
	bootstrap(m machine, keys *issuer) (bootstrap.Config, error)
	// runtimeUnit pulls images.
	runtimeUnit() string
	// names go in a node's hosts file, and inside lists what needs no proxy.
	names(m machine) []install.Name
	inside(cluster *spec.Cluster) []string
	// rules open the engine's ports, on every node and on the control plane.
	rules(nodes, controlPlane *provision.Group, allowed []netip.Prefix) (onNodes, onControlPlane []provision.Rule)
	// build adds the phases from cluster to verify, which also waits for after.
	build(c creation, members []member, after []*engine.Step)
}

func orchestratorOf(c *spec.Cluster) orchestrator {
	if c.Swarm() {
		return dockerSwarm{}
	}
	return kubernetes{}
}

func (m machine) orchestrator() orchestrator { return orchestratorOf(m.store.Cluster().Spec) }

// member is a node on its way into the cluster.
type member struct {
	machine
	// prepared is done when the node has its programs, and networked when it has
	// its secrets too and flannel runs on it.
	prepared, networked *engine.Step
}
