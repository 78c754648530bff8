package lifecycle

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// The kinds of the steps that give a control-plane node new settings, in their order.
const (
	kindRenew         = "renew"
	kindAPIServerBack = "api-server-back"
	kindComponents    = "components"
)

const (
	// componentsTimeout allows for the kubelet's back-off between a few failed starts.
	componentsTimeout = 4 * time.Minute
	phaseRollback     = engine.Phase("rollback")
)

// rollBack returns the steps that give a control-plane node its last good configuration back, if it has failed with a new one.
// If no other node has taken the new configuration, the state gives it up too, so that no later command tries it again.
func (c *change) rollBack(cause error) *engine.Graph {
	var failed *engine.StepError
	all, err := machines(c.store)
	if err != nil || !errors.As(cause, &failed) {
		return nil
	}
	i := slices.IndexFunc(all, func(m machine) bool { return m.steers() && m.Name == failed.Step.Node })
	if i < 0 {
		return nil
	}
	m, kind, roster, steps := all[i], failed.Step.Kind(), c.store.Cluster().Nodes(), newSequence()
	steps.phase = phaseRollback
	good, differs := lastGood(roster.Software[m.member.Software], roster.Software[roster.Published], kind)
	switch {
	case m.member.Stage == state.Updating && (differs || kind == kindAPIServerBack || kind == kindComponents):
		c.rollBackUpdate(steps, m, good)
	case kind == kindRestart:
		c.rollBackRestart(steps, m)
	default:
		return nil
	}
	// Inside a stage of their own, the steps have other IDs than those that failed.
	outer := &engine.Graph{}
	outer.Add(engine.Step{ID: "rollback", Title: "Roll back " + m.Name, Phase: phaseRollback, Expand: func(context.Context) (*engine.Graph, error) { return steps.steps, nil }})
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
func (c *change) rollBackUpdate(s *sequence, m machine, good spec.Software) {
	roster, failed := c.store.Cluster().Nodes().Clone(), m.member.Software
	m.member.Software = roster.KeepSoftware(good)
	first := !slices.ContainsFunc(roster.Members, func(other state.Member) bool { return other.Name != m.Name && other.Software == failed })
	c.putBackFiles(s, m, first)
	s.step("settings", "The last good settings", engine.Do("go back to the last good versions and settings", func(context.Context) error {
		return c.store.Update(func(record *state.Cluster) {
			record.Roster = record.Nodes().Clone()
			record.Roster.Find(m.Name).Software = record.Roster.KeepSoftware(good)
			if !first {
				return
			}
			if record.Spec.Version != good.Version {
				record.Defaults = record.Defaults.WithSoftware(record.Defaults.Software().RolledBack(c.saved.Defaults.Software()))
				record.Defaults.Version = good.Version
			}
			record.Spec = record.Spec.WithSoftware(good)
		})
	}))
	c.update(s, move{verb: updating, members: []state.Member{m.member}})
	if first {
		c.settleIn(s)
	}
}

// rollBackRestart undoes a rolling restart on the node where it failed.
func (c *change) rollBackRestart(s *sequence, m machine) {
	order := only(c.cluster.machines, c.fitControlPlane)
	first := len(order) > 0 && order[0].Name == m.Name && c.store.Cluster().FormerFiles != nil
	c.putBackFiles(s, m, first)
	c.stageOn(s, "back", m.Name+" is back", c.with([]string{m.Name}), func(on creation) {
		former := on.among([]string{m.Name})[0]
		var checks []engine.Check
		timeout := componentsTimeout
		if first {
			// This also takes away the units that only the new file had.
			setUp, more := on.preBootstrapChecks(former)
			checks, timeout = append([]engine.Check{engine.Once(on.synced(former, former.bootstrap))}, setUp...), timeout+more
		}
		checks = append(checks, engine.Once(on.ssh[m.Name].Units.StayUp(m.services()...)))
		if files := on.controlPlaneFiles(former); files != nil {
			checks = append(checks, files.Loaded())
		}
		on.nodeStep(m, "back", "Its services are back", engine.Sequence(checks...)).Timeout = timeout
	})
	if first {
		c.settleIn(s)
	}
}

// putBackFiles gives the node its own copies of the files from before, as the state has only the hash of a local file.
// With giveUp, the state goes back to the former files too.
func (c *change) putBackFiles(s *sequence, m machine, giveUp bool) {
	c.stageOn(s, "files", "The last good files", c.with([]string{m.Name}), func(on creation) {
		files := on.controlPlaneFiles(m)
		checks := []engine.Check{on.ssh[m.Name].Restart.Undone()}
		if giveUp && c.store.Cluster().FormerFiles != nil {
			checks = append(checks, engine.Do("take the new files out of the state", func(ctx context.Context) (err error) {
				var accepted []string
				if files != nil {
					if accepted, err = files.AcceptedByAPIServer(ctx); err != nil {
						return err
					}
				}
				return replaceFile(c.store, func(record *state.Cluster) { giveUpFiles(record, accepted) })
			}))
		}
		if files != nil {
			checks = append(checks, files.RolledBack())
		}
		on.nodeStep(m, "put-back", "The last good files", engine.Sequence(checks...))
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
			if saved, known := former.Local[localKey(f)]; known && saved.SHA256 != local[localKey(f)].SHA256 && !slices.Contains(keep, f.Path) {
				local[localKey(f)] = saved
			}
		}
		return append(old, slices.DeleteFunc(slices.Clone(now), func(f spec.File) bool { return !slices.Contains(keep, f.Path) || slices.Contains(old, f) })...)
	}
	file.Files, file.ControlPlane.Files = merged(former.All.Files, file.Files), merged(former.ControlPlane.Files, file.ControlPlane.Files)
	file.Units, file.ControlPlane.Units = former.All.Units, former.ControlPlane.Units
	record.Spec, record.Local, record.FormerFiles = &file, local, nil
}
