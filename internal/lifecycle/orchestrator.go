package lifecycle

import (
	"context"
	"net/netip"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// orchestrator is the engine that runs a cluster's containers.
type orchestrator interface {
	keeper
	engineHealth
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
	// build adds the phases from cluster to verify, on that network.
	build(c creation, members []member, network networkSteps)

	api() engineAPI
	// apiURL is how clients name the API at the cluster's address.
	apiURL(address netip.Addr) string
	// started reports whether a create has come far enough for there to be an API.
	started(store *state.Store) bool
	// nodes asks the API, and returns the nodes by their servers' names.
	nodes(ctx context.Context, f *fleet) (map[string]nodeState, error)
	// certificates returns those on a control-plane node that the state lacks.
	certificates(ctx context.Context, ssh *node.Client) (map[string]pki.Pair, error)
	// services lists the units that every node needs, in the order in which they start.
	services() []string
	advice(nodeName, mend string) advice
}

// engineAPI is what an endpoint must know of the API behind it.
type engineAPI struct {
	port int
	// healthPath is empty where the API answers no request without a login.
	healthPath string
	// check is a command that succeeds on a node whose API is fit.
	check string
}

// nodeState is a node as its engine sees it.
type nodeState struct {
	ready           bool
	reason, version string
	// bootID is empty where the engine does not tell.
	bootID string
}

// advice is what to do about a node whose API is down, that the engine does not
// list, or that is not ready.
type advice struct{ apiDown, missing, notReady string }

func orchestratorOf(c *spec.Cluster) orchestrator {
	if c.Swarm() {
		return dockerSwarm{}
	}
	return kubernetes{}
}

func (m machine) orchestrator() orchestrator { return orchestratorOf(m.store.Cluster().Spec) }

func (f *fleet) orchestrator() orchestrator { return orchestratorOf(f.store.Cluster().Spec) }

// member is a node on its way into the cluster.
type member struct {
	machine
	// prepared is done when the node has its programs, equipped when it has its secrets
	// too and etcd runs, and networked when flannel runs on it.
	prepared, equipped, networked *engine.Step
}
