package preflight

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// turnOff begins an add-on's removal, if this is apply. create lets go only of
// one that has never started, so that one that cannot does not hold it up.
func (a *addonChooser) turnOff(ctx context.Context, addon addons.Addon, wasOn, ran bool) {
	field := addon.Entry().Field
	removal, applied := addon.Removal(&a.chosen.Addons), wasOn && a.record.Reached(state.AddonApplied)
	switch {
	case *removal == state.Removed, *removal == state.Removing && a.KeepsAddons:
	case *removal == state.Removing, a.Changing && (ran || applied):
		*removal = state.Removing
		a.op.Plan.Changes = append(a.op.Plan.Changes, plan.Change{Sign: plan.Removes, Subject: addon.Title(), Text: addon.Entry().Loss, Destructive: true})
		a.refuseIfNeeded(ctx, addon, field)
	case ran:
		a.refuse(a.File.Problem(field, "this add-on is installed, and create does not remove one", "Put the value back. Once the create has finished, `kcl apply` can remove it."))
	case applied:
		a.warn(field, "what an earlier run applied of this add-on stays in the cluster", fmt.Sprintf(
			"Remove it with `kubectl -n kube-system delete deployment,daemonset,storageclass,csidriver,clusterrolebinding -l %s=%s`.", addons.Label, addon))
	}
}

// refuseIfNeeded asks before the file is saved. An API that does not answer is left to the step, which asks again.
func (a *addonChooser) refuseIfNeeded(ctx context.Context, addon addons.Addon, field string) {
	if !a.Changing {
		return
	}
	nodes, err := a.op.Env.Clients(a.op.Store)
	if err != nil {
		return
	}
	defer nodes.Close()
	ctx, cancel := context.WithTimeout(ctx, observe.APITimeout)
	defer cancel()
	if api, err := nodes.Kubernetes.EndpointAPI(); err == nil {
		if err := kubeaddons.CheckUnused(ctx, api, addon); failure.Is(err, failure.Refused) {
			a.refuse(a.File.Problem(field, err.Error(), failure.Describe(err).Fix))
		}
	}
}

// warnOfFormerManifests says that objects stay: they may hold data, and kcl keeps no list of them.
func (a *addonChooser) warnOfFormerManifests() {
	if !a.record.Reached(state.AddonApplied) {
		return
	}
	for i, m := range a.record.Spec.Addons.Manifests {
		if !slices.Contains(a.File.Addons.Manifests, m) {
			a.warn("addons.manifests", "objects that only the former "+cmp.Or(m.From, spec.ManifestField(i))+" had stay in the cluster",
				"Delete those that you no longer want with kubectl.")
		}
	}
}
