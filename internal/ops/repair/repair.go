package repair

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	// DefaultWait is how long a node has to come back after each remedy.
	DefaultWait = 5 * time.Minute
	// restartWait is the most that it has after a restart of its services, which shows its effect soon or never.
	restartWait = 2 * time.Minute
)

// Options adjusts a repair.
type Options struct {
	rollout.Options
	// MaxDown is the most nodes that may be down for any to be rebooted or replaced. With 0 it is a third, and at least one.
	MaxDown int
	Wait    time.Duration
}

// repair restarts, reboots and replaces only the nodes that its plan names.
type repair struct {
	*maintenance.Task
	Options
	suspects []inventory.Node
	// networkIsWhole is set if the cloud's network shows no reason why a node is down.
	networkIsWhole bool
	// rebootFailed holds, by name, the nodes that stayed down after their reboot. No other server is deleted.
	rebootFailed map[string]bool
}

// Plan plans bringing a cluster back to health, with the least harm first. It fixes the causes outside the nodes and
// waits; then it restarts the services of each node that is still down; then it reboots that node; and only then
// replaces it. It drains and removes no healthy node, whatever another operation has left to do, and it ends with verify.
func Plan(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, plan.Repair, target, func(c *maintenance.Task) error {
		c.Options, opts.Wait = opts.Options, cmp.Or(opts.Wait, DefaultWait)
		c.Requests = func(_ rollout.Action, m state.Member) bool { return m.Abandoned }
		r := &repair{Task: c, Options: opts, rebootFailed: map[string]bool{}}
		found, err := c.LogInAndExamine(ctx)
		if err != nil {
			return err
		}
		if err := r.suspect(ctx, found); err != nil {
			return err
		}
		if len(r.suspects) == 0 {
			err = reconcile.Nodes(ctx, c)
		} else {
			err = r.plan(ctx)
		}
		if err != nil {
			return err
		}
		r.warnOfWhatIsLeft()
		maintenance.VerifyNow(c, &c.Steps)
		c.Steps.Step("all-up", "No node is down", r.noneIsDown).Phase, c.Plan.Verifies = kube.PhaseVerify, true
		return nil
	})
}

// warnOfWhatIsLeft names the work of another command that this repair does not finish.
func (r *repair) warnOfWhatIsLeft() {
	after := r.Store.Cluster()
	after.Roster = rollout.NewPlan(after.Nodes(), reconcile.DesiredState(r.Task, nil)).Inventory
	if work := rollout.UnfinishedWork(after); work != "" {
		r.Plan.Warn(fmt.Sprintf("Repair leaves this alone: %s. %s", work, rollout.UnfinishedAdvice(after)))
	}
}

func (r *repair) suspect(ctx context.Context, found *observe.NodeHealth) error {
	if found.GatewayErr == nil && len(r.Down) == 0 {
		return nil
	}
	// A missing rule, port or floating IP looks the same from here as a node that hangs.
	network := converge.NewBuilder(r.Preflight, r.Cluster.Clients)
	network.Infra.Network()
	steps, err := engine.Plan(ctx, network.Graph)
	if err != nil {
		return err
	}
	// A lost owner tag takes no node down.
	steps = slices.DeleteFunc(steps, func(s engine.Planned) bool { return s.ID == provision.OwnerTagsStep })
	r.networkIsWhole = plan.Plan{Steps: steps}.Settled()
	if err := r.refuseIfShutOut(found); err != nil {
		return err
	}
	r.blameTheWayIn(found)
	for _, m := range inventory.Where(r.Cluster.Clients.Nodes, r.IsDown) {
		switch curable, err := r.curable(ctx, m); {
		case err != nil:
			return err
		case curable:
			r.suspects = append(r.suspects, m)
		}
	}
	if !r.networkIsWhole {
		return nil
	}
	// A start or a restart of services harms nothing, and may be all that the others need.
	return r.refuseMany(inventory.Where(r.suspects, func(m inventory.Node) bool {
		return r.Down[m.Name].Unreachable && r.Down[m.Name].ServerStatus != "SHUTOFF"
	}))
}

// curable is false of a node that only a person can help. It is an error if the repair can then do nothing at all.
func (r *repair) curable(ctx context.Context, m inventory.Node) (bool, error) {
	a, lone := r.Down[m.Name], m.ControlPlane && len(m.ControlPlaneNodes) == 1
	switch {
	case !slices.Contains([]string{"", "ACTIVE", "SHUTOFF", "ERROR", "REBOOT", "HARD_REBOOT"}, a.ServerStatus):
		return false, failure.New(failure.Refused, "the server of %s is %s, which someone has asked for; nothing was changed", m.Name, a.ServerStatus).
			WithFix("Undo that with `openstack server`, or give the node up with `kcl replace %s`.", m.Name)
	case a.ServerStatus == "" && m.HoldsData() && lone:
		return false, inventory.ServerLostError(m)
	case a.Unreachable:
		return true, nil
	}
	// A reboot frees no space, and a replacement would take the data that fills the disk.
	var full error
	if vitals, err := doctor.ReadHost(ctx, r.Cluster.Clients.SSH(m.Name), m.Name, m.Record().Address, r.Env.Time); err == nil {
		full = vitals.OutOfSpace()
	}
	if full != nil && lone {
		return false, failure.New(failure.Refused, "%w, which no restart fixes; nothing was changed", full)
	} else if full != nil {
		r.Plan.Warn(fmt.Sprintf("%s is left as it is, as %v. %s", m.Name, full, failure.Describe(full).Fix))
		r.Plan.Down = append(r.Plan.Down, m.Name)
	}
	return full == nil, nil
}

// wayInIsSilent is true if only one node can have the cluster's address, and nothing else explains why it gives no answer.
func (r *repair) wayInIsSilent(found *observe.NodeHealth) bool {
	_, known := found.Down[found.Nodes[0].Name]
	return found.GatewayErr != nil && !known && r.Store.Cluster().Choices.Endpoint == "" && r.networkIsWhole
}

// refuseIfShutOut keeps the power on for a node that may only be turning this machine away.
func (r *repair) refuseIfShutOut(found *observe.NodeHealth) error {
	switch {
	case !r.wayInIsSilent(found):
		return nil
	case !failure.Is(found.GatewayErr, failure.Transient):
		return found.GatewayErr
	case r.Store.Cluster().Spec.Access.AllowedCIDRs != nil && r.MaxDown == 0:
		return failure.New(failure.Refused, "%s is down, or this machine is outside access.allowedCIDRs; nothing was changed", found.Nodes[0].Name).
			WithEvidence([]string{found.GatewayErr.Error()}).
			WithFix("`kcl apply` can let this machine in. If it is let in already, pass --max-down 1, which cuts the node's power.")
	}
	return nil
}

func (r *repair) blameTheWayIn(found *observe.NodeHealth) {
	if r.wayInIsSilent(found) {
		found.Down[found.Nodes[0].Name] = rollout.NodeFault{Reason: found.GatewayErr.Error(), ServerStatus: "ACTIVE", Unreachable: true, Skipped: true}
	}
}

func (r *repair) refuseMany(down []inventory.Node) error {
	all := len(r.Cluster.Clients.Nodes)
	if limit := cmp.Or(r.MaxDown, max(all/3, 1)); len(down) > limit {
		return failure.New(failure.Refused, "%d of %d nodes are down at once (%s), which points to a cause that they share; none was rebooted or replaced",
			len(down), all, strings.Join(inventory.Names(down), ", ")).
			WithFix("Look for it with `kcl doctor`. If they are to be repaired all the same, pass --max-down %d.", len(down))
	}
	return nil
}

func (r *repair) plan(ctx context.Context) error {
	for _, m := range r.suspects {
		r.Plan.AddChanges(r.describe(m))
	}
	// Nodes that an earlier run has left out of service are seen to along with the replacements.
	before := r.Store.Cluster().Nodes()
	left := rollout.NewPlan(before, reconcile.DesiredState(r.Task, nil))
	r.Plan.AddChanges(left.Changes(before, r.Requests)...)
	if err := cmp.Or(reconcile.RefuseMissingFiles(r.Task, left), maintenance.PreviewDrains(ctx, r.Task, slices.Concat(inventory.Names(r.suspects), left.Drained()), len(before.Members) == 1)); err != nil {
		return err
	}
	// etcd can be asked now unless its members are among what is down.
	etcdAnswers := !slices.ContainsFunc(r.suspects, func(m inventory.Node) bool { return m.ControlPlane })
	if reconcile.FixNetwork(r.Task); etcdAnswers {
		reconcile.ReclaimEtcdSpace(r.Task, &r.Steps)
	}
	r.Steps.Phase = plan.Repair
	r.try("start", "Start what is off", r.suspects, r.start, r.Wait, !r.networkIsWhole)
	r.try(stageServices, "Restart services", r.suspects, r.restartServices, min(r.Wait, restartWait), false)
	r.Steps.Step("count", "Few nodes are down", func(ctx context.Context) (engine.Verdict, error) {
		if err := r.lookAgain(ctx); err != nil {
			return engine.Verdict{}, err
		}
		return engine.Done(""), r.refuseMany(inventory.Where(r.Cluster.Clients.Nodes, r.IsDown))
	})
	for _, m := range r.suspects {
		r.try(stageReboot+m.Name, "Reboot "+m.Name, []inventory.Node{m}, r.reboot, r.Wait, false)
	}
	r.replaceWhatIsDown()
	if !etcdAnswers {
		reconcile.ReclaimEtcdSpace(r.Task, &r.Steps)
	}
	r.Settle()
	reconcile.CleanUp(r.Task)
	return nil
}

// describe lists the remedies that the node may get, in their order.
func (r *repair) describe(m inventory.Node) plan.Change {
	a := r.Down[m.Name]
	var remedies []string
	switch {
	case a.ServerStatus == "SHUTOFF":
		remedies = append(remedies, "start it")
	case a.ServerStatus != "" && !r.networkIsWhole:
		remedies = append(remedies, "fix the network and wait")
	}
	if a.ServerStatus != "" {
		remedies = append(remedies, "restart its services", "reboot it")
	}
	last, replaced := "replace it, with its disk", true
	if m.ControlPlane && len(m.ControlPlaneNodes) == 1 {
		last, replaced = "stop, as it has the only copy of the data", false
	}
	return plan.Change{
		Sign: plan.Alters, Subject: m.Name, Text: a.Reason + ": " + strings.Join(append(remedies, last), "; failing that, "),
		Destructive: replaced, Requested: replaced, LastResort: replaced,
	}
}

// checkup examines the nodes anew, on connections of its own.
func (r *repair) checkup(ctx context.Context) (*observe.NodeHealth, error) {
	nodes, err := r.Env.Clients(r.Store)
	if err != nil {
		return nil, err
	}
	defer nodes.Close()
	r.Preflight.Site.Invalidate()
	found, err := observe.Nodes(ctx, r.Preflight.Site, nodes)
	if err == nil {
		r.blameTheWayIn(found)
	}
	return found, err
}

func (r *repair) lookAgain(ctx context.Context) error {
	found, err := r.checkup(ctx)
	if err == nil {
		r.Triage(found, false)
	}
	return err
}

// replaceWhatIsDown takes the control plane first, whose dead members must all go before etcd takes a new one.
func (r *repair) replaceWhatIsDown() {
	r.Steps.Phase = "replace"
	r.Steps.Step("quorum", "The control plane has a quorum", func(ctx context.Context) (engine.Verdict, error) {
		if err := r.lookAgain(ctx); err != nil {
			return engine.Verdict{}, err
		}
		voters := inventory.Where(r.Cluster.Clients.ControlPlane(), inventory.Node.IsMember)
		if down := inventory.Where(voters, r.IsDown); 2*len(down) >= len(voters) {
			return engine.Verdict{}, failure.New(failure.Failed, "%d of %d control-plane nodes stay down (%s: %s), so none can be replaced without losing data",
				len(down), len(voters), down[0].Name, r.Down[down[0].Name].Reason).
				WithFix("See `kcl doctor` and `kcl logs %s`. If they are lost for good, run `kcl restore --snapshot latest`.", down[0].Name)
		}
		return engine.Done(""), nil
	})
	rounds := [][]inventory.Node{inventory.Where(r.suspects, func(m inventory.Node) bool { return m.ControlPlane })}
	for _, m := range inventory.Where(r.suspects, func(m inventory.Node) bool { return !m.ControlPlane }) {
		rounds = append(rounds, []inventory.Node{m})
	}
	for i, round := range rounds {
		r.Steps.Stage(fmt.Sprintf("round-%d", i+1), "Replace what stays down", func(ctx context.Context) (*engine.Graph, error) {
			return r.replace(ctx, round)
		})
	}
}

// isBeyondRepair is true of a node that is down, and whose server is gone or has been rebooted in vain.
func (r *repair) isBeyondRepair(m inventory.Node) bool {
	return r.IsDown(m) && (r.Down[m.Name].ServerStatus == "" || r.rebootFailed[m.Name])
}

// noneIsDown fails a repair that has had to leave a node down. Verify covers only the others.
func (r *repair) noneIsDown(context.Context) (engine.Verdict, error) {
	all, err := inventory.Nodes(r.Store)
	if down := inventory.Where(all, r.IsDown); len(down) > 0 && !r.Planning {
		return engine.Verdict{}, failure.New(failure.Failed, "%s is still down, as %s", down[0].Name, r.Down[down[0].Name].Reason).
			WithFix("See `kcl doctor`. Then run `kcl repair` again, or `kcl replace %s`.", down[0].Name)
	}
	return engine.Done(""), err
}

func (r *repair) replace(ctx context.Context, round []inventory.Node) (*engine.Graph, error) {
	if err := r.lookAgain(ctx); err != nil {
		return nil, err
	}
	picked := inventory.Names(inventory.Where(round, r.isBeyondRepair))
	route, err := reconcile.PlanWithinQuota(r.Task, r.Preflight.Site.Quotas(ctx, r.Store.Cluster().Reached(state.BootVolumeRequested)), reconcile.DesiredState(r.Task, picked))
	if err != nil {
		return nil, err
	}
	if err := reconcile.RefuseMissingFiles(r.Task, route); err != nil {
		return nil, err
	}
	r.StillDown = r.refuseIfBack(picked)
	s := engine.NewChain()
	if route.WantsSnapshot(r.Store.Cluster().Nodes()) {
		maintenance.SafetySnapshot(r.Task, s, r.Plan.Operation)
	}
	s.Step("keep", "The list of nodes", func(context.Context) (engine.Verdict, error) {
		return engine.Done(""), reconcile.SaveRollout(r.Task, route, picked)
	})
	reconcile.AddActions(r.Task, s, route)
	return s.Graph, nil
}

// refuseIfBack is the last look at a picked node, since it may come back while it is drained.
func (r *repair) refuseIfBack(picked []string) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		if !slices.Contains(picked, name) {
			return nil
		}
		found, err := r.checkup(ctx)
		if err != nil || found.Down[name].Reason != "" {
			return err
		}
		return failure.New(failure.Failed, "%s no longer shows as down, so it was not deleted", name).WithFix("Run `kcl repair` again, which lets it take pods again.")
	}
}
