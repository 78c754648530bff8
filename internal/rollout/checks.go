package rollout

import (
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// RefuseSkew refuses to update other nodes past a control-plane node that is down and may come back.
func (p *Plan) RefuseSkew() error {
	if !slices.ContainsFunc(p.Actions, func(a Action) bool { return a.Verb == Update || a.Verb == Publish }) {
		return nil
	}
	for _, m := range p.Inventory.Members {
		if fault := p.Down[m.Name]; m.ControlPlane() && fault.Skipped {
			return fault.Refusal(m.Name)
		}
	}
	return nil
}

// RefuseDrainBesideDownNode refuses, at plan time, a drain that would wait for a down node which no earlier action fixes or removes.
func (p *Plan) RefuseDrainBesideDownNode(before *state.Inventory) error {
	down := slices.DeleteFunc(slices.Clone(before.Members), func(m state.Member) bool { return p.Down[m.Name].Reason == "" })
	for _, action := range p.Actions {
		down = slices.DeleteFunc(down, func(m state.Member) bool { return slices.Contains(action.Names(), m.Name) })
		healthy := slices.IndexFunc(action.Members, func(m state.Member) bool { return m.Stage == "" && p.Down[m.Name].Reason == "" })
		peer := slices.IndexFunc(down, func(m state.Member) bool { return m.ControlPlane() == action.ControlPlane() })
		if action.Verb != Add && healthy >= 0 && peer >= 0 {
			name := down[peer].Name
			return failure.New(failure.Refused, "%s is down, because %s, so %s cannot be drained; nothing was changed", name, p.Down[name].Reason, action.Members[healthy].Name).
				WithFix("Run `kcl repair` first, or `kcl replace %s`.", name)
		}
	}
	return nil
}

// SkewProblems checks that the nodes can go from the software that they have to the file's.
func SkewProblems(nodes *state.Inventory, file *clusterfile.Resolved) (problems clusterfile.Problems) {
	published := nodes.Software[nodes.Published]
	problems = file.Skew(published)
	for _, m := range nodes.Members {
		has := nodes.Software[m.Software]
		if m.Stage != "" {
			// An update of Kubernetes that has not finished can be reverted. etcd's cannot.
			has.Version, has.Components.Kubeadm, has.Components.Kubelet, has.Components.Kubectl = published.Version, spec.Source{}, spec.Source{}, spec.Source{}
		}
		for _, p := range file.Skew(has) {
			problems = problems.With(p)
		}
	}
	return problems
}

// KnownPool returns an error unless the file has a pool of that name.
func KnownPool(file *spec.Cluster, name string) error {
	var names []string
	for _, pool := range file.Pools() {
		names = append(names, pool.Name)
	}
	if slices.Contains(names, name) {
		return nil
	}
	return failure.New(failure.BadInput, "cluster %s has no pool %q", file.Name, name).WithFix("%s `kcl apply` adds one.", spec.Suggest(name, names))
}
