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

const (
	// kindComponents is the kind of the step that waits for an updated node's control plane.
	kindComponents = "components"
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
	m, steps := all[i], newSequence()
	steps.phase = phaseRollback
	switch kind := failed.Step.Kind(); {
	case m.member.Stage == state.Updating && m.member.Software != c.store.Cluster().Nodes().Published:
		c.rollBackUpdate(steps, m, kind == kindComponents)
	case kind == kindRestart && (!m.file.Swarm() || c.triedFilesFirst(m)):
		c.rollBackFiles(steps, m)
	default:
		return nil
	}
	// Inside a stage of their own, the steps have other IDs than those that failed.
	outer := &engine.Graph{}
	outer.Add(engine.Step{ID: "rollback", Title: "Roll back " + m.Name, Phase: phaseRollback, Expand: func(context.Context) (*engine.Graph, error) { return steps.steps, nil }})
	return outer
}

// rollBackUpdate updates the node once more, to the software that the whole control plane ran last.
// withFiles is false once the components have run with the new files, as data may depend on them by then.
func (c *change) rollBackUpdate(s *sequence, m machine, withFiles bool) {
	roster := c.store.Cluster().Nodes().Clone()
	failed := m.member.Software
	good := roster.Software[failed].RolledBack(roster.Software[roster.Published])
	m.member.Software = roster.KeepSoftware(good)
	first := !slices.ContainsFunc(roster.Members, func(other state.Member) bool { return other.Name != m.Name && other.Software == failed })
	if withFiles {
		c.stageOn(s, "files", "The last good files", c.with([]string{m.Name}), func(on creation) {
			on.nodeStep(m, "put-back", "The last good files", on.controlPlaneFiles(m).PutBack())
		})
		if first && c.changesFiles() {
			s.step("forget-files", "Give up the new files", engine.Do("take the new files out of the state", c.giveUpFiles))
		}
	}
	s.step("forget", "Give up the new settings", engine.Do("go back to the last good versions and settings", func(context.Context) error {
		return c.store.Update(func(record *state.Cluster) {
			record.Roster = record.Nodes().Clone()
			record.Roster.Find(m.Name).Software = record.Roster.KeepSoftware(good)
			if first {
				defaults := *record.Defaults
				if defaults.Version == record.Spec.Version {
					defaults.Version = good.Version
				}
				record.Spec, record.Defaults = record.Spec.Running(good), &defaults
			}
		})
	}))
	c.update(s, move{verb: updating, members: []state.Member{m.member}})
	c.settleIn(s)
}

// rollBackFiles undoes a rolling restart on the node where it failed.
func (c *change) rollBackFiles(s *sequence, m machine) {
	giveUp := c.triedFilesFirst(m)
	if giveUp {
		s.step("forget-files", "Give up the new files", engine.Do("take the new files out of the state", c.giveUpFiles))
	}
	c.stageOn(s, "files", "The last good files", c.with([]string{m.Name}), func(on creation) {
		checks, timeout := []engine.Check{}, componentsTimeout
		// The state has only the hash of a local file, so its content must come from the node's own copy.
		tried := on.controlPlaneFiles(m)
		if tried != nil {
			checks = append(checks, tried.PutBack())
		}
		if former := on.among([]string{m.Name})[0]; giveUp {
			setUp, more := on.preBootstrapChecks(former)
			checks, timeout = slices.Concat(checks, []engine.Check{engine.Once(on.synced(former, former.bootstrap))}, setUp), timeout+more
		}
		if checks = append(checks, engine.Once(on.ssh[m.Name].StayUp(m.services()...))); tried != nil {
			checks = append(checks, tried.InForce())
		}
		on.nodeStep(m, "put-back", "The last good files", engine.Sequence(checks...)).Timeout = timeout
	})
	if giveUp {
		c.settleIn(s)
	}
}

// changesFiles reports whether this operation gives the control plane other files or units.
func (c *change) changesFiles() bool {
	digest := func(record state.Cluster) string {
		pool := record.Spec.Pools()[0]
		return spec.Digest([]any{pool.Files, pool.Units, record.Local})
	}
	return digest(c.saved) != digest(c.store.Cluster())
}

// triedFilesFirst reports whether it does, and the node is the first to take them.
func (c *change) triedFilesFirst(m machine) bool {
	order := only(c.cluster.machines, c.fitControlPlane)
	return c.changesFiles() && len(order) > 0 && order[0].Name == m.Name
}

// giveUpFiles puts the saved files and units of the control plane back in the state.
func (c *change) giveUpFiles(context.Context) error {
	return replaceFile(c.store, func(record *state.Cluster) {
		file, saved := *record.Spec, c.saved.Spec
		file.Files, file.Units = saved.Files, saved.Units
		file.ControlPlane.Files, file.ControlPlane.Units = saved.ControlPlane.Files, saved.ControlPlane.Units
		record.Spec, record.Local = &file, maps.Collect(maps.All(record.Local))
		for _, f := range saved.Pools()[0].Files {
			if local, known := c.saved.Local[localKey(f)]; known && local.SHA256 != record.Local[localKey(f)].SHA256 {
				record.Local[localKey(f)] = local
			}
		}
	})
}
