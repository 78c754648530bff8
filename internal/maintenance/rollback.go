package maintenance

import (
	"context"
	"errors"
	"maps"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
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
// If no other node has taken the new configuration, the state gives it up too, so that no later command tries it again.
func rollbackGraph(c *Task, cause error) *engine.Graph {
	var failed *engine.StepError
	all, err := inventory.Nodes(c.Store)
	if err != nil || !errors.As(cause, &failed) {
		return nil
	}
	i := slices.IndexFunc(all, func(m inventory.Node) bool { return m.IsActiveControlPlane() && m.Name == failed.Step.Node })
	if i < 0 {
		return nil
	}
	m, kind, roster, steps := all[i], failed.Step.Kind(), c.Store.Cluster().Nodes(), engine.NewChain()
	steps.Phase = phaseRollback
	good, differs := lastGood(roster.Software[m.Member.Software], roster.Software[roster.Published], kind)
	switch {
	case m.Member.Stage == state.Updating && (differs || kind == kindAPIServerBack || kind == kindComponents):
		rollBackUpdate(c, steps, m, good)
	case kind == converge.KindRestart:
		rollBackRestart(c, steps, m)
	default:
		return nil
	}
	// Inside a stage of their own, the steps have other IDs than those that failed.
	outer := &engine.Graph{}
	outer.Add(engine.Step{ID: "rollback", Title: "Roll back " + m.Name, Phase: phaseRollback, Expand: func(context.Context) (*engine.Graph, error) { return steps.Graph, nil }})
	return outer
}

// lastGood returns the software that a node goes back to after a step of that kind has failed, and whether that is any other.
// An API server that has run with new settings keeps them, since it may have stored data that only they can read.
func lastGood(failed, published spec.Software, kind string) (good spec.Software, differs bool) {
	switch good = failed.RolledBack(published); kind {
	case kindRenew, kindAPIServerBack:
	case kindComponents:
		good = good.WithAPIServerOf(failed)
	case "containerd", "kubeadm", "api-server", "ready":
		// These steps come after the static pods are back, and wait for the kubelet and containerd.
		kubelet, containerd := good.Kubelet, good.Containerd
		good = failed
		good.Kubelet, good.Containerd = kubelet, containerd
	default:
		good = failed
	}
	return good, spec.Digest(good) != spec.Digest(failed)
}

// rollBackUpdate updates the node once more, to the last good software and files.
func rollBackUpdate(c *Task, s *engine.Chain, m inventory.Node, good spec.Software) {
	roster, failed := c.Store.Cluster().Nodes().Clone(), m.Member.Software
	m.Member.Software = roster.KeepSoftware(good)
	first := !slices.ContainsFunc(roster.Members, func(other state.Member) bool { return other.Name != m.Name && other.Software == failed })
	putBackFiles(c, s, m, first)
	s.Step("settings", "The last good settings", engine.Do("go back to the last good versions and settings", func(context.Context) error {
		return c.Store.Update(func(record *state.Cluster) {
			record.Roster = record.Nodes().Clone()
			record.Roster.Find(m.Name).Software = record.Roster.KeepSoftware(good)
			if !first {
				return
			}
			if record.Spec.Version != good.Version {
				record.Defaults = record.Defaults.WithSoftware(record.Defaults.Software().RolledBack(c.Saved.Defaults.Software()))
				record.Defaults.Version = good.Version
			}
			record.Spec = record.Spec.WithSoftware(good)
		})
	}))
	UpdateNodes(c, s, rollout.Action{Verb: rollout.Update, Members: []state.Member{m.Member}})
	if first {
		c.SettleIn(s)
	}
}

// rollBackRestart undoes a rolling restart on the node where it failed.
func rollBackRestart(c *Task, s *engine.Chain, m inventory.Node) {
	order := inventory.Where(c.Cluster.Clients.Nodes, c.IsUsableControlPlane)
	first := len(order) > 0 && order[0].Name == m.Name && c.Store.Cluster().FormerFiles != nil
	putBackFiles(c, s, m, first)
	c.StageOn(s, "back", m.Name+" is back", c.ControlPlaneAnd([]string{m.Name}), func(on converge.Builder) {
		former := on.Clients.Named([]string{m.Name})[0]
		var checks []engine.Check
		timeout := converge.ComponentsTimeout
		if first {
			// This also takes away the units that only the new file had.
			setUp, more := converge.PreBootstrapChecks(on, former)
			checks, timeout = append([]engine.Check{engine.Once(converge.FilesSynced(on.Clients, former, nodeconfig.Files))}, setUp...), timeout+more
		}
		checks = append(checks, engine.Once(on.Clients.SSH(m.Name).Units.StayUp(nodeconfig.Services(m)...)))
		if files := on.Clients.Orchestrator.StaticPods(former); files != nil {
			checks = append(checks, files.Loaded())
		}
		on.NodeStep(m, "back", "Its services are back", engine.Sequence(checks...)).Timeout = timeout
	})
	if first {
		c.SettleIn(s)
	}
}

// putBackFiles gives the node its own copies of the files from before, as the state has only the hash of a local file.
// With giveUp, the state goes back to the former files too.
func putBackFiles(c *Task, s *engine.Chain, m inventory.Node, giveUp bool) {
	c.StageOn(s, "files", "The last good files", c.ControlPlaneAnd([]string{m.Name}), func(on converge.Builder) {
		files := on.Clients.Orchestrator.StaticPods(m)
		checks := []engine.Check{on.Clients.SSH(m.Name).Restart.Undone()}
		if giveUp && c.Store.Cluster().FormerFiles != nil {
			checks = append(checks, engine.Do("take the new files out of the state", func(ctx context.Context) (err error) {
				var accepted []string
				if files != nil {
					if accepted, err = files.AcceptedByAPIServer(ctx); err != nil {
						return err
					}
				}
				return preflight.ReplaceFile(c.Store, func(record *state.Cluster) { giveUpFiles(record, accepted) })
			}))
		}
		if files != nil {
			checks = append(checks, files.RolledBack())
		}
		on.NodeStep(m, "put-back", "The last good files", engine.Sequence(checks...))
	})
}

// giveUpFiles puts the former files and units of the control plane back in the record, except for the files at those paths.
func giveUpFiles(record *state.Cluster, keep []string) {
	former, file := record.FormerFiles, *record.Spec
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
	record.Spec, record.Local, record.FormerFiles = &file, local, nil
}
