package preflight

import (
	"cmp"
	"fmt"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/state"
)

// manyDockerHubPulls is half of the 100 pulls that Docker Hub allows an anonymous address in six hours.
const manyDockerHubPulls = 50

// followFile chooses the add-ons that need no cloud, which the cluster file alone decides.
func (a *addonChooser) followFile() {
	before := a.record.Choices.Addons
	var enabled, leaving []string
	for _, e := range addons.Registry() {
		if e.CallsCloud {
			continue
		}
		name := string(e.Addon)
		wasOn, wasLeaving := slices.Contains(before.Enabled, name), slices.Contains(before.Leaving, name)
		switch {
		case a.turnsOn(e, wasOn):
			enabled = append(enabled, name)
		case wasLeaving, wasOn && a.record.Reached(state.AddonApplied):
			leaving = append(leaving, name)
			a.tellRemoval(e, wasLeaving)
		}
	}
	if nodes := len(a.File.Nodes()); slices.Contains(enabled, string(addons.NetworkPolicy)) && a.File.Mirrors.Registry == "" && nodes >= manyDockerHubPulls {
		a.warn("addons.networkPolicy", fmt.Sprintf("each of the %d nodes pulls kube-router from Docker Hub, which limits the anonymous pulls of one address", nodes),
			"Set mirrors.registry to a pull-through cache.")
	}
	a.chosen.Addons.Enabled, a.chosen.Addons.Leaving = enabled, leaving
}

// turnsOn also tells the plan of an add-on that the file wants.
func (a *addonChooser) turnsOn(e addons.Entry, wasOn bool) bool {
	if !e.Wanted(a.File.Cluster) {
		return false
	}
	replaced := slices.ContainsFunc(a.Manifests, func(m kubeaddons.Manifest) bool { return slices.ContainsFunc(m.Objects, e.IsReplacedBy) })
	// A manifest that cannot be read on this machine may be what has kept the add-on off.
	if saved := a.record.Spec; len(a.Manifests) < len(a.File.Addons.Manifests) && a.record.IsCreated() {
		replaced = replaced || !wasOn && e.Wanted(saved) && e.Obstacle(saved) == ""
	}
	switch why := e.Obstacle(a.File.Cluster); {
	case replaced:
		return a.off(e.Addon, "addons.manifests has its own")
	case why != "":
		return a.off(e.Addon, why)
	}
	a.told = append(a.told, e.Title)
	return true
}

// tellRemoval asks for consent once, and not in a create that has yet to protect anything.
func (a *addonChooser) tellRemoval(e addons.Entry, begun bool) {
	if a.KeepsAddons {
		return
	}
	a.op.Plan.Changes = append(a.op.Plan.Changes, plan.Change{
		Sign: plan.Removes, Subject: e.Title, Text: cmp.Or(e.Loss, "its objects are deleted from the cluster"),
		Destructive: e.Loss != "", Requested: e.Loss != "" && (begun || !a.record.IsCreated()),
	})
}
