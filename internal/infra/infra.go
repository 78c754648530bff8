package infra

import (
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Builder adds the steps that create a cluster's network and servers to a graph.
type Builder struct {
	Cloud provision.Builder
	graph *engine.Graph
	store *state.Store
	spec  *spec.Cluster
	// nodes has the control plane first.
	nodes []inventory.Node
	// Diagnosing is set for a graph that the doctor only plans.
	Diagnosing bool
	// Direct points the cluster's address back at the first node, since no node is left that could serve the endpoint.
	Direct bool
}

// NewBuilder returns a builder for some of a cluster's nodes.
func NewBuilder(graph *engine.Graph, project *resource.Inventory, store *state.Store, nodes []inventory.Node) Builder {
	record := store.Cluster()
	return Builder{
		Cloud: provision.Builder{Inventory: project, Graph: graph, Owner: resource.OwnerOf(record)},
		graph: graph, store: store, spec: record.Spec, nodes: nodes,
	}
}

func (c Builder) controlPlane() []inventory.Node {
	return inventory.Where(c.nodes, inventory.Node.IsActiveControlPlane)
}
