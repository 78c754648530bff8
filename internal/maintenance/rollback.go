package maintenance

import (
	"context"
	"errors"
	"maps"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// The kinds of the steps that give a control-plane node new settings, in their order.
const (
	kindRenew         = "renew"
	kindAPIServerBack = "api-server-back"
	kindComponents    = "components"
)

const phaseRollback = engine.Phase("rollback")

// rollbackGraph returns the steps that give a control-plane node its last good configuration back, if it has failed with a new one.
// If no other node has taken the new configuration, the state reverts it too, so that no later command tries it again.
func rollbackGraph(t *Task, cause error) *engine.Graph {
	failed, inStep := errors.AsType[*engine.StepError](cause)
	all := inventory.Nodes(t.Store)
	i := slices.IndexFunc(all, func(n inventory.Node) bool { return inStep && n.IsActiveControlPlane() && n.Name == failed.Step.Node })
	if i < 0 {
		return nil
	}
	n, kind, nodeList, steps := all[i], failed.Step.Kind(), t.Store.Cluster().Nodes(), t.NewSteps()
	steps.Phase = phaseRollback
	good, differs := lastGood(nodeList.Software[n.Member.Software], nodeList.Software[nodeList.Published], kind)
	switch {
	case n.Member.Stage == state.Updating && (differs || kind == kindAPIServerBack || kind == kindComponents):
		undoUpdate(steps, n, good)
	case kind == converge.KindRestart:
		undoRestart(steps, n)
	default:
		return nil
	}
	// Inside a stage of their own, the steps have other IDs than those that failed.
	outer := engine.NewChain()
	outer.Phase = phaseRollback
	outer.Stage("rollback", "Roll back "+n.Name, func(context.Context) (*engine.Graph, error) { return steps.Graph, nil })
	return outer.Graph
}

// lastGood returns the software that a node goes back to after a step of that kind has failed, and whether it differs from the failed one.
// An API server that has run with new settings keeps them, since it may have stored data that only they can read.
func lastGood(failed, published spec.Software, kind string) (good spec.Software, differs bool) {
	switch good = failed.RolledBack(published); kind {
	case kindRenew, kindAPIServerBack:
	case kindComponents:
		good = good.WithAPIServerOf(failed)
	case kube.KindRuntime, kube.KindControlPlane, kube.KindAPIServer, kube.KindReady:
		// These steps come after the static pods are back, and wait for the kubelet and containerd.
		kubelet, containerd, pools := good.Kubelet, good.Containerd, good.Pools
		good = failed
		good.Kubelet, good.Containerd, good.Pools = kubelet, containerd, pools
	default:
		good = failed
	}
	return good, spec.Digest(good) != spec.Digest(failed)
}

// undoUpdate updates the node once more, to the last good software and files.
func undoUpdate(s *Steps, n inventory.Node, good spec.Software) {
	t := s.task
	nodeList, failed := t.Store.Cluster().Nodes().Clone(), n.Member.Software
	n.Member.Software = nodeList.AddSoftware(good)
	first := !slices.ContainsFunc(nodeList.Members, func(other state.Member) bool { return other.Name != n.Name && other.Software == failed })
	revertFiles(s, n, first)
	s.Step("settings", "The last good settings", engine.Do("roll back to the last good versions and settings", func(context.Context) error {
		return t.Store.Update(func(record *state.Cluster) {
			record.Inventory = record.Nodes().Clone()
			record.Inventory.Find(n.Name).Software = record.Inventory.AddSoftware(good)
			if !first {
				return
			}
			if record.Spec.Version != good.Version {
				record.Defaults = record.Defaults.WithSoftware(record.Defaults.Software().RolledBack(t.Saved.Defaults.Software()))
				record.Defaults.Version = good.Version
			}
			record.Spec = record.Spec.WithSoftware(good)
		})
	}))
	s.UpdateNodes(rollout.Action{Verb: rollout.Update, Members: []state.Member{n.Member}})
	if first {
		s.Settle()
	}
}

// undoRestart undoes a rolling restart on the node where it failed.
func undoRestart(s *Steps, n inventory.Node) {
	t := s.task
	order := inventory.Where(t.Nodes(), t.Health.IsUsableControlPlane)
	first := len(order) > 0 && order[0].Name == n.Name && t.Store.Cluster().PreviousFiles != nil
	revertFiles(s, n, first)
	s.On("back", n.Name+" is back", t.Health.ControlPlaneAnd(n.Name), func(b converge.Builder) {
		former := b.Clients.Named([]string{n.Name})[0]
		var checks []engine.Check
		timeout := converge.ComponentsTimeout
		if first {
			// This also removes the units that only the new file had.
			setUp, more := converge.UserSetup(b.Clients, former)
			checks, timeout = append([]engine.Check{engine.Once(converge.FilesSynced(b.Clients, former, nodeconfig.Files))}, setUp...), timeout+more
		}
		checks = append(checks, engine.Once(b.Clients.SSH(n.Name).Units.StayUp(nodeconfig.Services(n)...)))
		if pods := b.Clients.Orchestrator.StaticPods(former); pods != nil {
			checks = append(checks, pods.Loaded())
		}
		b.NodeStep(n, "back", "Its services are running again", engine.Sequence(checks...)).Timeout = timeout
	})
	if first {
		s.Settle()
	}
}

// revertFiles restores the node's own copies of the former files, since the state has only the hash of a local file.
// With inState, the state goes back to the former files too.
func revertFiles(s *Steps, n inventory.Node, inState bool) {
	t := s.task
	s.On("files", "The last good files", t.Health.ControlPlaneAnd(n.Name), func(b converge.Builder) {
		pods := b.Clients.Orchestrator.StaticPods(n)
		checks := []engine.Check{b.Clients.SSH(n.Name).Restart.Undone()}
		if inState && t.Store.Cluster().PreviousFiles != nil {
			checks = append(checks, engine.Do("remove the new files from the state", func(ctx context.Context) (err error) {
				var accepted []string
				if pods != nil {
					if accepted, err = pods.AcceptedByAPIServer(ctx); err != nil {
						return err
					}
				}
				return preflight.ReplaceFile(t.Store, func(record *state.Cluster) { useFormerFiles(record, accepted) })
			}))
		}
		if pods != nil {
			checks = append(checks, pods.RolledBack())
		}
		b.NodeStep(n, "put-back", "The last good files", engine.Sequence(checks...))
	})
}

// useFormerFiles puts the former files and units of the control plane back in the record, except for the files at those paths.
func useFormerFiles(record *state.Cluster, keep []string) {
	former, file := record.PreviousFiles, *record.Spec
	if former == nil {
		return
	}
	local := maps.Collect(maps.All(record.Local))
	merged := func(old, now []spec.File) []spec.File {
		old = slices.DeleteFunc(slices.Clone(old), func(f spec.File) bool { return slices.Contains(keep, f.Path) && !slices.Contains(now, f) })
		for _, f := range old {
			if saved, known := former.Local[nodeconfig.LocalKey(f)]; known && saved.SHA256 != local[nodeconfig.LocalKey(f)].SHA256 && !slices.Contains(keep, f.Path) {
				local[nodeconfig.LocalKey(f)] = saved
			}
		}
		return append(old, slices.DeleteFunc(slices.Clone(now), func(f spec.File) bool { return !slices.Contains(keep, f.Path) || slices.Contains(old, f) })...)
	}
	file.Files, file.ControlPlane.Files = merged(former.All.Files, file.Files), merged(former.ControlPlane.Files, file.ControlPlane.Files)
	file.Units, file.ControlPlane.Units = former.All.Units, former.ControlPlane.Units
	record.Spec, record.Local, record.PreviousFiles = &file, local, nil
}
