package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// turnOff begins an add-on's removal, if this is apply. create lets go only of
// one that has never started, so that one that cannot does not hold it up.
func (a *addonChooser) turnOff(ctx context.Context, addon addons.Addon, wasOn, ran bool) {
	field := addon.Entry().Field
	removal, applied := addon.Removal(&a.chosen.Addons), wasOn && a.record.Used["addon"]
	switch {
	case *removal == state.Removed, *removal == state.Removing && a.keepsAddons:
	case *removal == state.Removing, a.changing && (ran || applied):
		*removal = state.Removing
		a.op.Plan.Changes = append(a.op.Plan.Changes, Change{Sign: Removes, Subject: addon.Title(), Text: addon.Entry().Loss, Destructive: true})
		a.refuseIfNeeded(ctx, addon, field)
	case ran:
		a.refuse(a.file.Problem(field, "this add-on is installed, and create does not remove one", "Put the value back. Once the create has finished, `kcl apply` can remove it."))
	case applied:
		a.warn(field, "what an earlier run applied of this add-on stays in the cluster", fmt.Sprintf(
			"Remove it with `kubectl -n kube-system delete deployment,daemonset,storageclass,csidriver,clusterrolebinding -l %s=%s`.", addons.Label, addon))
	}
}

// refuseIfNeeded asks before the file is saved. An API that does not answer is left to the step, which asks again.
func (a *addonChooser) refuseIfNeeded(ctx context.Context, addon addons.Addon, field string) {
	if !a.changing {
		return
	}
	nodes, err := newFleet(a.op.store, a.op.env)
	if err != nil {
		return
	}
	defer nodes.Close()
	ctx, cancel := context.WithTimeout(ctx, apiStatusTimeout)
	defer cancel()
	if api, err := nodes.outsideAPI(); err == nil {
		if err := kubeaddons.CheckUnused(ctx, api, addon); failure.Is(err, failure.Refused) {
			a.refuse(a.file.Problem(field, err.Error(), failure.Describe(err).Fix))
		}
	}
}

// warnOfFormerManifests says that objects stay: they may hold data, and kcl keeps no list of them.
func (a *addonChooser) warnOfFormerManifests() {
	if !a.record.Used["addon"] {
		return
	}
	for i, m := range a.record.Spec.Addons.Manifests {
		if !slices.Contains(a.file.Addons.Manifests, m) {
			a.warn("addons.manifests", "objects that only the former "+cmp.Or(m.From, spec.ManifestField(i))+" had stay in the cluster",
				"Delete those that you no longer want with kubectl.")
		}
	}
}

func (r addonRecord) Removed(addon addons.Addon) error {
	// A node that is down may come back with the controller's rules, so a later run must look again.
	if addon == addons.NetworkPolicy && r.reached < len(r.store.Cluster().Nodes().Members) {
		return nil
	}
	return r.update(addon.RecordRemoved)
}
