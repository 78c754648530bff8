package power

import (
	"context"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
)

// Stop plans a snapshot of etcd, and then the shutdown of the workers and the control plane. With shelve, the servers
// also leave their hosts. It drains no node, since the pods have nowhere to go.
func Stop(ctx context.Context, env session.Env, target operation.Target, shelve bool) (*operation.Operation, error) {
	target.AllowStopped = true
	return maintenance.Begin(ctx, env, plan.Stop, target, rollout.Options{}, func(t *maintenance.Task) error {
		if err := rollout.UnfinishedOperation(t.Store.Cluster()); err != nil {
			return err
		}
		board := switchboard{compute: t.Project.Compute, owner: resource.OwnerOf(t.Store.Cluster())}
		servers, err := board.compute.Statuses(ctx, board.owner)
		if err != nil {
			return err
		}
		describeStop(t, servers, shelve)
		controlPlane, workers := byRole(t.Nodes())
		if slices.ContainsFunc(controlPlane, func(name string) bool { return servers[name].Status == "ACTIVE" && !servers[name].Busy }) {
			if err := addSnapshot(ctx, t); err != nil {
				return err
			}
		}
		off := func(name string) engine.Check { return board.off(name, shelve) }
		t.Steps.Beside(steps("mark", "Mark as stopped", controlPlane, func(name string) engine.Check { return board.marked(name, true) })...)
		t.Steps.Beside(steps("stop", "Shut down", workers, off)...)
		t.Steps.Beside(steps("stop", "Shut down", controlPlane, off)...)
		return nil
	})
}

func addSnapshot(ctx context.Context, t *maintenance.Task) error {
	if _, err := t.AdoptStoredFile(ctx, preflight.Request{KeepsAddons: true}); err != nil {
		return err
	}
	if t.Health.API == nil {
		t.Plan.Warn("The cluster's API does not answer, so no snapshot is taken.")
	} else {
		t.Steps.SafetySnapshot()
	}
	return nil
}

func describeStop(t *maintenance.Task, servers map[string]resource.ServerStatus, shelve bool) {
	due := inventory.Where(t.Nodes(), func(n inventory.Node) bool {
		status := servers[n.Name].Status
		return status != "" && status != "ERROR" && !resource.IsShelved(status) && (shelve || status != "SHUTOFF")
	})
	if len(due) == 0 {
		return
	}
	text := "shut down, the workers first; every pod stops, and the disks are kept"
	if shelve {
		text = "shelve, the workers first; every pod stops, and the disks are kept"
		t.Plan.Warn("Shelved servers free their cores and memory in the quota only on clouds that count quota from Placement. Starting them needs free capacity on the hosts again.")
	}
	t.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: inventory.Summarize(due), Text: text})
}
