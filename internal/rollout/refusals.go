package rollout

import (
	"slices"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// RefuseSkew keeps the other nodes from getting ahead of a control-plane node that is down, and may come back.
func (r *Plan) RefuseSkew() error {
	if !slices.ContainsFunc(r.Actions, func(m Action) bool { return m.Verb == Update || m.Verb == Publish }) {
		return nil
	}
	for _, m := range r.Inventory.Members {
		if a := r.Down[m.Name]; m.ControlPlane() && a.Skipped {
			return a.Refusal(m.Name)
		}
	}
	return nil
}

// RefuseDrainBesideDownNode finds at plan time a drain that would wait for a node which no earlier move fixes or removes.
func (r *Plan) RefuseDrainBesideDownNode(before *state.Roster) error {
	down := slices.DeleteFunc(slices.Clone(before.Members), func(m state.Member) bool { return r.Down[m.Name].Reason == "" })
	for _, move := range r.Actions {
		down = slices.DeleteFunc(down, func(m state.Member) bool { return slices.Contains(move.Names(), m.Name) })
		healthy := slices.IndexFunc(move.Members, func(m state.Member) bool { return m.Stage == "" && r.Down[m.Name].Reason == "" })
		peer := slices.IndexFunc(down, func(m state.Member) bool { return m.ControlPlane() == move.ControlPlane() })
		if move.Verb != Add && healthy >= 0 && peer >= 0 {
			name := down[peer].Name
			return failure.New(failure.Refused, "%s is down, as %s, so %s cannot be drained; nothing was changed", name, r.Down[name].Reason, move.Members[healthy].Name).
				WithFix("Run `kcl repair` first, or `kcl replace %s`.", name)
		}
	}
	return nil
}

// SkewProblems holds a file to what can follow the software that the nodes have.
func SkewProblems(roster *state.Roster, file *clusterfile.Resolved) (problems clusterfile.Problems) {
	published := roster.Software[roster.Published]
	problems = file.Skew(published)
	for _, m := range roster.Members {
		has := roster.Software[m.Software]
		if m.Stage != "" {
			// An update of Kubernetes that has not come to its end can be taken back. etcd's cannot.
			has.Version, has.Components.Kubeadm, has.Components.Kubelet, has.Components.Kubectl = published.Version, spec.Source{}, spec.Source{}, spec.Source{}
		}
		for _, p := range file.Skew(has) {
			problems = problems.With(p)
		}
	}
	return problems
}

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
