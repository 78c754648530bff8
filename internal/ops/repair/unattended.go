package repair

import (
	"context"
	"strings"
	"time"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/observe"
)

// planOne plans the agent's repair of one worker. It refuses whenever the fault may lie outside that node, since the agent fixes nothing else.
func (r *repair) planOne(ctx context.Context, found *observe.NodeHealth, wait time.Duration) error {
	t := r.task
	if found.API == nil {
		return failure.Refuse("See `kcl doctor`.", "the control plane does not answer")
	}
	down := inventory.Where(t.Cluster.Clients.Named(t.Target.Nodes), func(n inventory.Node) bool { return n.Pool == t.Options.OnlyPool && t.Health.IsDown(n) })
	if len(down) == 0 {
		return nil
	}
	if err := r.diagnosis.refuseMany(inventory.Where(t.Nodes(), t.Health.IsDown)); err != nil {
		return err
	}
	switch suspects, err := r.diagnosis.findSuspects(ctx, found, down); {
	case err != nil:
		return err
	case len(suspects) == 0:
		return failure.New(failure.Refused, "%s", strings.Join(t.Plan.Warnings, " "))
	case !r.diagnosis.networkIsIntact && t.Health.Down[down[0].Name].ServerStatus != "":
		return failure.Refuse("Run `kcl repair`, which fixes the network first.", "the cluster's ports, rules or addresses have been changed, which may be the cause")
	}
	return r.addSteps(ctx, down, wait)
}
