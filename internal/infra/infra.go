// Package infra adds the steps for a cluster's cloud resources to a graph: the network, its security rules, the API endpoint and the servers.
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
	Cloud   provision.Builder
	store   *state.Store
	spec    *spec.Cluster
	choices state.Choices
	// nodes has the control plane first.
	nodes []inventory.Node
	// Diagnosing is set for a graph that `kcl doctor` plans and never runs.
	Diagnosing bool
	// Direct points the cluster's address back at the first node, since no node is left that could serve the endpoint.
	Direct bool
	// SavesLockID is set by the operations on a running cluster. A create that is run again must leave the state as it is.
	SavesLockID bool
	// OnlyNodes leaves out what no single node owns: the security group rules, the cluster's addresses and the API endpoint.
	OnlyNodes bool
}

// NewBuilder returns a builder for some of a cluster's nodes.
func NewBuilder(graph *engine.Graph, project *resource.Inventory, store *state.Store, nodes []inventory.Node) Builder {
	record := store.Cluster()
	return Builder{
		Cloud: provision.Builder{Inventory: project, Graph: graph, Owner: resource.OwnerOf(record)},
		store: store, spec: record.Spec, choices: record.Choices, nodes: nodes,
	}
}

func (b Builder) controlPlane() []inventory.Node {
	return inventory.Where(b.nodes, inventory.Node.IsActiveControlPlane)
}

// saveTo saves a value that the cloud has chosen, if it is new.
// Later steps, and commands that run while the cloud's API is down, read it from the state.
func saveTo[T comparable](store *state.Store, field func(*state.Cluster) *T, value T) error {
	if *field(new(store.Cluster())) == value {
		return nil
	}
	return store.Update(func(c *state.Cluster) { *field(c) = value })
}
