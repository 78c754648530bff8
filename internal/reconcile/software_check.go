package reconcile

import (
	"context"
	"slices"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// checkSoftware keeps the file's new versions and node settings out of the state until a node of each role has fetched
// and accepted them. A mistyped version or setting then fails before any drain, and leaves nothing to take back.
func checkSoftware(c *maintenance.Task) error {
	wanted := c.Store.Cluster()
	c.Steps.Phase = "check"
	// A node keeps only its last download, so the version that it needs first is checked last.
	for _, file := range slices.Backward(c.LaterFiles) {
		checkOnNodes(c, "check/"+file.Version, "Kubernetes "+file.Version, file.Cluster)
	}
	if spec.Digest(wanted.Spec.Software()) == spec.Digest(c.Saved.Spec.Software()) {
		return nil
	}
	checkOnNodes(c, "check", "The new versions and settings", wanted.Spec)
	bindKubeletClient(c)
	c.Steps.Step("save", "Save the new versions and settings", engine.Do("save the new versions and settings", func(context.Context) error {
		return useSoftwareOf(c, wanted)
	}))
	return useSoftwareOf(c, c.Saved)
}

// checkOnNodes adds the stage in which one node of each role fetches and checks what a file asks for.
func checkOnNodes(c *maintenance.Task, id, title string, wanted *spec.Cluster) {
	c.StageOn(&c.Steps, id, title, c.IsUsable, func(on converge.Builder) {
		for _, controlPlane := range []bool{true, false} {
			// One that is down must not keep out the settings that would fix it.
			candidates := inventory.Where(on.Nodes, func(m inventory.Node) bool { return m.ControlPlane == controlPlane && m.IsMember() && !c.IsDown(m) })
			if len(candidates) == 0 {
				continue
			}
			m := candidates[0]
			fetched := maintenance.FetchAhead(on, m, wanted)
			accepted := on.NodeStep(m, "settings", "Check the new settings", on.Clients.Orchestrator.SettingsAccepted(m, wanted)).After(fetched)
			accepted.Timeout = converge.DownloadTimeout
			withFix(fetched, "Check that this release exists, and that the nodes can download it. The new versions were not saved, and no node was drained.")
			withFix(accepted, "Fix that setting in the cluster file, and apply it again. The new settings were not saved, and no node was drained.")
		}
	})
}

func useSoftwareOf(c *maintenance.Task, other state.Cluster) error {
	return c.Store.Update(func(record *state.Cluster) {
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
