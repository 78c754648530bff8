package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
)

// diagnosis finds the nodes that are down, and decides whether it is safe to act on them. It changes nothing in the cluster.
type diagnosis struct {
	task    *maintenance.Task
	maxDown int
	// networkIsIntact is set if the cloud's network shows no reason why a node is down.
	networkIsIntact bool
}

// findSuspects returns those of the candidates that are down, and that a repair can help.
func (d *diagnosis) findSuspects(ctx context.Context, found *observe.NodeHealth, candidates []inventory.Node) (suspects []inventory.Node, _ error) {
	t := d.task
	if found.GatewayErr == nil && len(found.Down) == 0 {
		return nil, nil
	}
	// A missing rule, port or floating IP looks the same from here as a node that hangs.
	network := converge.NewBuilder(t.Preflight, t.Cluster.Clients)
	network.Infra.Network()
	steps, err := engine.Plan(ctx, network.Graph)
	if err != nil {
		return nil, err
	}
	// A lost owner tag takes no node down.
	steps = slices.DeleteFunc(steps, func(s engine.Planned) bool { return s.ID == provision.OwnerTagsStep })
	d.networkIsIntact = plan.Plan{Steps: steps}.Settled()
	if d.blameGateway(found) {
		if err := d.refuseIfLockedOut(found); err != nil {
			return nil, err
		}
	}
	for _, n := range inventory.Where(candidates, t.Health.IsDown) {
		switch repairable, err := d.isRepairable(ctx, n); {
		case err != nil:
			return nil, err
		case repairable:
			suspects = append(suspects, n)
		}
	}
	if !d.networkIsIntact {
		return suspects, nil
	}
	// A start or a restart of services harms nothing, and may be all that the other suspects need.
	return suspects, d.refuseMany(inventory.Where(suspects, func(n inventory.Node) bool {
		return found.Down[n.Name].Unreachable && !resource.IsOff(found.Down[n.Name].ServerStatus)
	}))
}

// blameGateway marks the first node as down, and reports that it did, if only that node can have the cluster's address
// and nothing else explains why the address does not answer.
func (d *diagnosis) blameGateway(found *observe.NodeHealth) bool {
	gateway := found.Nodes[0].Name
	if _, known := found.Down[gateway]; known || found.GatewayErr == nil || d.task.Store.Cluster().Choices.Endpoint != "" || !d.networkIsIntact {
		return false
	}
	found.Down[gateway] = rollout.NodeFault{Reason: found.GatewayErr.Error(), ServerStatus: "ACTIVE", Unreachable: true, Skipped: true}
	return true
}

// refuseIfLockedOut prevents a hard reboot of a gateway node that may only be rejecting this machine.
func (d *diagnosis) refuseIfLockedOut(found *observe.NodeHealth) error {
	switch {
	case !failure.Is(found.GatewayErr, failure.Transient):
		return found.GatewayErr
	case d.task.Store.Cluster().Spec.Access.AllowedCIDRs != nil && d.maxDown == 0:
		return failure.New(failure.Refused, "%s is down, or this machine is outside access.allowedCIDRs; nothing was changed", found.Nodes[0].Name).
			WithEvidence([]string{found.GatewayErr.Error()}).
			WithFix("`kcl apply` can allow access from this machine. If it already has access, pass --max-down 1, which hard-reboots the node.")
	}
	return nil
}

// isRepairable is false for a node that only a person can help. It returns an error if the repair can then do nothing at all.
func (d *diagnosis) isRepairable(ctx context.Context, n inventory.Node) (bool, error) {
	t := d.task
	switch fault := t.Health.Down[n.Name]; {
	case !resource.IsOff(fault.ServerStatus) && !slices.Contains([]string{"", "ACTIVE", "ERROR", "REBOOT", "HARD_REBOOT"}, fault.ServerStatus):
		return false, failure.New(failure.Refused, "the server of %s is %s, which someone has requested; nothing was changed", n.Name, fault.ServerStatus).
			WithFix("Undo that with `openstack server`, or replace the node with `kcl replace %s`.", n.Name)
	case fault.ServerStatus == "" && n.HoldsData() && isOnlyControlPlane(n):
		return false, inventory.ServerLostError(n)
	case fault.Unreachable:
		return true, nil
	}
	// A reboot frees no space, and a replacement would lose the data that fills the disk.
	var full error
	if host, err := doctor.ReadHost(ctx, t.Cluster.Clients.SSH(n.Name), n.Name, n.Record().Address, t.Operation.Env.Time); err == nil {
		full = host.OutOfSpace()
	}
	if full != nil && isOnlyControlPlane(n) {
		return false, failure.New(failure.Refused, "%w, which no restart fixes; nothing was changed", full)
	} else if full != nil {
		t.Plan.Warn(fmt.Sprintf("%s is left unchanged, because %v. %s", n.Name, full, failure.Describe(full).Fix))
		t.Plan.Down = append(t.Plan.Down, n.Name)
	}
	return full == nil, nil
}

func isOnlyControlPlane(n inventory.Node) bool {
	return n.ControlPlane && len(n.ControlPlaneNodes) == 1
}

// DefaultMaxDown returns the most nodes that may be down in a cluster of that size, for any of them to be rebooted or replaced.
func DefaultMaxDown(nodes int) int { return max(nodes/3, 1) }

func (d *diagnosis) refuseMany(down []inventory.Node) error {
	all := len(d.task.Nodes())
	if limit := cmp.Or(d.maxDown, DefaultMaxDown(all)); len(down) > limit {
		return failure.New(failure.Refused, "%d of %d nodes are down at once (%s), which points to a common cause; none was rebooted or replaced",
			len(down), all, strings.Join(inventory.Names(down), ", ")).
			WithFix("Look for the cause with `kcl doctor`. To repair the nodes anyway, pass --max-down %d.", len(down))
	}
	return nil
}

// examine examines the nodes again, on new connections.
func (d *diagnosis) examine(ctx context.Context) (*observe.NodeHealth, error) {
	clients := d.task.Operation.Env.Clients(d.task.Store)
	defer clients.Close()
	d.task.Project.Invalidate()
	found, err := observe.Nodes(ctx, d.task.Project, clients)
	if err == nil {
		d.blameGateway(found)
	}
	return found, err
}

// refresh examines the nodes again, and makes the later stages use the result.
func (d *diagnosis) refresh(ctx context.Context) error {
	found, err := d.examine(ctx)
	if err == nil {
		d.task.Health.Update(found, maintenance.SkipDown)
	}
	return err
}

// fewAreDown is the check before the first reboot.
func (d *diagnosis) fewAreDown(ctx context.Context) (engine.Verdict, error) {
	if err := d.refresh(ctx); err != nil {
		return engine.Verdict{}, err
	}
	return engine.Done(""), d.refuseMany(inventory.Where(d.task.Nodes(), d.task.Health.IsDown))
}

// hasQuorum is the check before the first replacement.
func (d *diagnosis) hasQuorum(ctx context.Context) (engine.Verdict, error) {
	if err := d.refresh(ctx); err != nil {
		return engine.Verdict{}, err
	}
	voters, health := inventory.Where(d.task.Cluster.Clients.ControlPlane(), inventory.Node.IsMember), &d.task.Health
	if down := inventory.Where(voters, health.IsDown); 2*len(down) >= len(voters) {
		return engine.Verdict{}, failure.New(failure.Failed, "%d of %d control-plane nodes stay down (%s: %s), so none can be replaced without losing data",
			len(down), len(voters), down[0].Name, health.Down[down[0].Name].Reason).
			WithFix("See `kcl doctor` and `kcl logs %s`. If they are permanently lost, run `kcl restore --snapshot latest`.", down[0].Name)
	}
	return engine.Done(""), nil
}

// refuseIfBack is the last check before a node is deleted.
func (d *diagnosis) refuseIfBack(ctx context.Context, name string) error {
	found, err := d.examine(ctx)
	if err != nil || found.Down[name].Reason != "" {
		return err
	}
	return failure.New(failure.Failed, "%s no longer shows as down, so it was not deleted", name).WithFix("Run `kcl repair` again, which uncordons it.")
}
