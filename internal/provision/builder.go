// Package provision holds the steps that create a cluster's OpenStack resources and repair their drift.
//
// It finds existing resources through package resource. The other packages below it choose what to create
// (choose), manage the cluster's credential (credential) and its lock (clusterlock), import images (glance)
// and delete resources (teardown).
package provision

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision/resource"
)

// The phases of a create in which cloud resources are created.
const (
	PhaseTrust   engine.Phase = "trust"
	PhaseNetwork engine.Phase = "network"
	PhaseServers engine.Phase = "servers"
)

// PhaseOf returns the phase in which a service's resources are created and deleted.
func PhaseOf(service resource.Service) engine.Phase {
	switch service {
	case resource.Keystone:
		return PhaseTrust
	case resource.Neutron, resource.Octavia:
		return PhaseNetwork
	}
	return PhaseServers
}

// Builder adds the steps that create one cluster's resources to a graph.
type Builder struct {
	Inventory *resource.Inventory
	Graph     *engine.Graph
	Owner     resource.Owner
}

func (b Builder) networkStep(id, title string) *engine.Step {
	return b.Graph.Add(engine.Step{ID: id, Title: title, Phase: PhaseNetwork})
}

// saveID records the ID of a resource that belongs to no node, once its step is done.
func (b Builder) saveID(kind, role, id string, verdict engine.Verdict, err error) error {
	if err != nil || !verdict.IsDone() {
		return err
	}
	return b.Inventory.Tracker.Save(resource.Purpose{Kind: kind, Role: role}, id)
}

// OwnerTagsStep is the ID of the step that OwnerTags adds.
const OwnerTagsStep = "owner-tags"

// OwnerTags restores the owner tag of the resources that have lost it, so that they can be found without the
// state. It changes no name and no description: a Neutron or Octavia resource gets a tag instead. The cluster
// works without owner tags, so a failure does not stop the run.
func (b Builder) OwnerTags(saveLockID bool) *engine.Step {
	step := b.networkStep(OwnerTagsStep, "Owner tags")
	step.Tolerate = func(err error) string { return fmt.Sprintf("not all were restored: %v", err) }
	if step.Check = b.Inventory.OwnerTagsRestored(); saveLockID {
		step.Check = engine.Sequence(b.saveLockID, step.Check)
	}
	return step
}

// saveLockID records the ID of the lock's port. A create adds that port after the nodes have received their last copy of the state. A
// second create must change nothing, so the ID is first saved by a later operation.
func (b Builder) saveLockID(ctx context.Context) (engine.Verdict, error) {
	found, err := b.Inventory.Ports.Select(ctx, resource.LockOf(b.Owner))
	if found = slices.DeleteFunc(found, resource.IsLockBid); err == nil && len(found) == 1 {
		err = b.Inventory.Tracker.Save(resource.Purpose{Kind: resource.KindPort, Role: resource.LockName(b.Owner.Name)}, found[0].ID)
	}
	return engine.Done(""), err
}
