package lifecycle

import (
	"context"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// checkSoftware keeps the file's new versions and node settings out of the state until a node of each role has fetched
// and accepted them. A mistyped version or setting then fails before any drain, and leaves nothing to take back.
func (c *change) checkSoftware() error {
	wanted := c.store.Cluster()
	c.phase = "check"
	// A node keeps only its last download, so the version that it needs first is checked last.
	for _, file := range slices.Backward(c.later) {
		c.checkOnNodes("check/"+file.Version, "Kubernetes "+file.Version, file.Cluster)
	}
	if spec.Digest(wanted.Spec.Software()) == spec.Digest(c.saved.Spec.Software()) {
		return nil
	}
	c.checkOnNodes("check", "The new versions and settings", wanted.Spec)
	c.bindKubeletClient()
	c.step("save", "Save the new versions and settings", engine.Do("save the new versions and settings", func(context.Context) error {
		return c.useSoftwareOf(wanted)
	}))
	return c.useSoftwareOf(c.saved)
}

// checkOnNodes adds the stage in which one node of each role fetches and checks what a file asks for.
func (c *change) checkOnNodes(id, title string, wanted *spec.Cluster) {
	c.stageOn(&c.sequence, id, title, c.fit, func(on creation) {
		for _, controlPlane := range []bool{true, false} {
			// One that is down must not keep out the settings that would fix it.
			candidates := only(on.machines, func(m machine) bool { return m.ControlPlane == controlPlane && m.isIn() && !c.ails(m) })
			if len(candidates) == 0 {
				continue
			}
			m := candidates[0]
			fetched := on.fetchAhead(m, wanted)
			accepted := on.nodeStep(m, "settings", "Check the new settings", on.orchestrator().settingsAccepted(on.fleet, m, wanted)).After(fetched)
			accepted.Timeout = downloadTimeout
			withFix(fetched, "Check that this release exists, and that the nodes can download it. The new versions were not saved, and no node was drained.")
			withFix(accepted, "Fix that setting in the cluster file, and apply it again. The new settings were not saved, and no node was drained.")
		}
	})
}

func (c *change) useSoftwareOf(other state.Cluster) error {
	return c.store.Update(func(record *state.Cluster) {
		record.Spec, record.Defaults = record.Spec.WithSoftwareOf(other.Spec), other.Defaults
	})
}

// withFix gives a step's failed changes this advice, in place of that of the unit that failed.
func withFix(step *engine.Step, fix string) {
	check := step.Check
	step.Fix, step.Check = fix, func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := check(ctx)
		return verdict.WithFix(fix), err
	}
}
