package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/state"
)

const (
	opRepair = "repair"
	// DefaultRepairWait is how long a node has to come back after each remedy.
	DefaultRepairWait = 5 * time.Minute
	// restartWait is the most that it has after a restart of its services, which shows its effect soon or never.
	restartWait = 2 * time.Minute
)

// RepairOptions adjusts a repair.
type RepairOptions struct {
	Pace
	// MaxDown is the most nodes that may be down for any to be rebooted or replaced. With 0 it is a third, and at least one.
	MaxDown int
	Wait    time.Duration
}

// repair restarts, reboots and replaces only the nodes that its plan names.
type repair struct {
	*change
	RepairOptions
	suspects []machine
	// networkIsWhole is set if the cloud's network shows no reason why a node is down.
	networkIsWhole bool
	// rebootFailed holds, by name, the nodes that stayed down after their reboot. No other server is deleted.
	rebootFailed map[string]bool
}

// Repair plans bringing a cluster back to health, with the least harm first. It fixes the causes outside the nodes and
// waits; then it restarts the services of each node that is still down; then it reboots that node; and only then
// replaces it. It drains and removes no healthy node, whatever another operation has left to do, and it ends with verify.
func Repair(ctx context.Context, env Env, target Target, opts RepairOptions) (*Operation, error) {
	return beginChange(ctx, env, opRepair, target, func(c *change) error {
		c.pace, opts.Wait = opts.Pace, cmp.Or(opts.Wait, DefaultRepairWait)
		c.requests = func(_ move, m state.Member) bool { return m.Abandoned }
		r := &repair{change: c, RepairOptions: opts, rebootFailed: map[string]bool{}}
		found, err := c.logInAndExamine(ctx)
		if err != nil {
			return err
		}
		if err := r.suspect(ctx, found); err != nil {
			return err
		}
		if len(r.suspects) == 0 {
			err = c.reconcile(ctx)
		} else {
			err = r.plan(ctx)
		}
		if err != nil {
			return err
		}
		r.warnOfWhatIsLeft()
		c.verifyNow(&c.sequence)
		c.step("all-up", "No node is down", r.noneIsDown).Phase, c.Plan.Verifies = kube.PhaseVerify, true
		return nil
	})
}

// warnOfWhatIsLeft names the work of another command that this repair does not finish.
func (r *repair) warnOfWhatIsLeft() {
	after := r.store.Cluster()
	after.Roster = findRoute(after.Nodes(), r.wishes(nil)).roster
	if work := unfinishedWork(after); work != "" {
		r.warn(fmt.Sprintf("Repair leaves this alone: %s. %s", work, unfinishedAdvice(after)))
	}
}

func (r *repair) suspect(ctx context.Context, found *checkup) error {
	if found.cutOff == nil && len(r.ailing) == 0 {
		return nil
	}
	// A missing rule, port or floating IP looks the same from here as a node that hangs.
	network := newCreation(r.checked, r.cluster.fleet)
	network.network()
	steps, err := engine.Plan(ctx, network.graph)
	if err != nil {
		return err
	}
	// A lost owner tag takes no node down.
	steps = slices.DeleteFunc(steps, func(s engine.Planned) bool { return s.ID == provision.OwnerTagsStep })
	r.networkIsWhole = Plan{Steps: steps}.Settled()
	if err := r.refuseIfShutOut(found); err != nil {
		return err
	}
	r.blameTheWayIn(found)
	for _, m := range only(r.cluster.machines, r.ails) {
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
	return r.refuseMany(only(r.suspects, func(m machine) bool { return r.ailing[m.Name].unreachable && r.ailing[m.Name].server != "SHUTOFF" }))
}

// curable is false of a node that only a person can help. It is an error if the repair can then do nothing at all.
func (r *repair) curable(ctx context.Context, m machine) (bool, error) {
	a, lone := r.ailing[m.Name], m.ControlPlane && len(m.controlPlane) == 1
	switch {
	case !slices.Contains([]string{"", "ACTIVE", "SHUTOFF", "ERROR", "REBOOT", "HARD_REBOOT"}, a.server):
		return false, failure.New(failure.Refused, "the server of %s is %s, which someone has asked for; nothing was changed", m.Name, a.server).
			WithFix("Undo that with `openstack server`, or give the node up with `kcl replace %s`.", m.Name)
	case a.server == "" && m.holdsData() && lone:
		return false, m.serverLost()
	case a.unreachable:
		return true, nil
	}
	// A reboot frees no space, and a replacement would take the data that fills the disk.
	var full error
	if vitals, err := doctor.ReadHost(ctx, r.cluster.ssh[m.Name], m.Name, m.host().Address, r.env.now); err == nil {
		full = vitals.OutOfSpace()
	}
	if full != nil && lone {
		return false, failure.New(failure.Refused, "%w, which no restart fixes; nothing was changed", full)
	} else if full != nil {
		r.warn(fmt.Sprintf("%s is left as it is, as %v. %s", m.Name, full, failure.Describe(full).Fix))
		r.Plan.Down = append(r.Plan.Down, m.Name)
	}
	return full == nil, nil
}

// wayInIsSilent is true if only one node can have the cluster's address, and nothing else explains why it gives no answer.
func (r *repair) wayInIsSilent(found *checkup) bool {
	_, known := found.ailing[found.machines[0].Name]
	return found.cutOff != nil && !known && r.store.Cluster().Choices.Endpoint == "" && r.networkIsWhole
}

// refuseIfShutOut keeps the power on for a node that may only be turning this machine away.
func (r *repair) refuseIfShutOut(found *checkup) error {
	switch {
	case !r.wayInIsSilent(found):
		return nil
	case !failure.Is(found.cutOff, failure.Transient):
		return found.cutOff
	case r.store.Cluster().Spec.Access.AllowedCIDRs != nil && r.MaxDown == 0:
		return failure.New(failure.Refused, "%s is down, or this machine is outside access.allowedCIDRs; nothing was changed", found.machines[0].Name).
			WithEvidence([]string{found.cutOff.Error()}).
			WithFix("`kcl apply` can let this machine in. If it is let in already, pass --max-down 1, which cuts the node's power.")
	}
	return nil
}

func (r *repair) blameTheWayIn(found *checkup) {
	if r.wayInIsSilent(found) {
		found.ailing[found.machines[0].Name] = ailment{reason: found.cutOff.Error(), server: "ACTIVE", unreachable: true, avoided: true}
	}
}

func (r *repair) refuseMany(down []machine) error {
	all := len(r.cluster.machines)
	if limit := cmp.Or(r.MaxDown, max(all/3, 1)); len(down) > limit {
		return failure.New(failure.Refused, "%d of %d nodes are down at once (%s), which points to a cause that they share; none was rebooted or replaced",
			len(down), all, strings.Join(namesOf(down), ", ")).
			WithFix("Look for it with `kcl doctor`. If they are to be repaired all the same, pass --max-down %d.", len(down))
	}
	return nil
}

func (r *repair) plan(ctx context.Context) error {
	for _, m := range r.suspects {
		r.tell(r.describe(m))
	}
	// Nodes that an earlier run has left out of service are seen to along with the replacements.
	before := r.store.Cluster().Nodes()
	left := findRoute(before, r.wishes(nil))
	r.tell(left.changes(before, r.requests)...)
	if err := cmp.Or(r.refuseMissingFiles(left), r.previewDrains(ctx, slices.Concat(namesOf(r.suspects), left.drained()), len(before.Members) == 1)); err != nil {
		return err
	}
	// etcd can be asked now unless its members are among what is down.
	etcdAnswers := !slices.ContainsFunc(r.suspects, func(m machine) bool { return m.ControlPlane })
	if r.mendNetwork(); etcdAnswers {
		r.reclaimEtcdSpace(&r.sequence)
	}
	r.phase = opRepair
	r.try("start", "Start what is off", r.suspects, r.start, r.Wait, !r.networkIsWhole)
	r.try(stageServices, "Restart services", r.suspects, r.restartServices, min(r.Wait, restartWait), false)
	r.step("count", "Few nodes are down", func(ctx context.Context) (engine.Verdict, error) {
		if err := r.lookAgain(ctx); err != nil {
			return engine.Verdict{}, err
		}
		return engine.Done(""), r.refuseMany(only(r.cluster.machines, r.ails))
	})
	for _, m := range r.suspects {
		r.try(stageReboot+m.Name, "Reboot "+m.Name, []machine{m}, r.reboot, r.Wait, false)
	}
	r.replaceWhatIsDown()
	if !etcdAnswers {
		r.reclaimEtcdSpace(&r.sequence)
	}
	r.settle()
	r.tidy()
	return nil
}

// describe lists the remedies that the node may get, in their order.
func (r *repair) describe(m machine) Change {
	a := r.ailing[m.Name]
	var remedies []string
	switch {
	case a.server == "SHUTOFF":
		remedies = append(remedies, "start it")
	case a.server != "" && !r.networkIsWhole:
		remedies = append(remedies, "fix the network and wait")
	}
	if a.server != "" {
		remedies = append(remedies, "restart its services", "reboot it")
	}
	last, replaced := "replace it, with its disk", true
	if m.ControlPlane && len(m.controlPlane) == 1 {
		last, replaced = "stop, as it has the only copy of the data", false
	}
	return Change{
		Sign: Alters, Subject: m.Name, Text: a.reason + ": " + strings.Join(append(remedies, last), "; failing that, "),
		Destructive: replaced, Requested: replaced, LastResort: replaced,
	}
}

// checkup examines the nodes anew, on connections of its own.
func (r *repair) checkup(ctx context.Context) (*checkup, error) {
	nodes, err := newFleet(r.store, r.env)
	if err != nil {
		return nil, err
	}
	defer nodes.Close()
	r.checked.site.Invalidate()
	found, err := examineNodes(ctx, r.checked.site, nodes)
	if err == nil {
		r.blameTheWayIn(found)
	}
	return found, err
}

func (r *repair) lookAgain(ctx context.Context) error {
	found, err := r.checkup(ctx)
	if err == nil {
		r.triage(found, false)
	}
	return err
}

// replaceWhatIsDown takes the control plane first, whose dead members must all go before etcd takes a new one.
func (r *repair) replaceWhatIsDown() {
	r.phase = "replace"
	r.step("quorum", "The control plane has a quorum", func(ctx context.Context) (engine.Verdict, error) {
		if err := r.lookAgain(ctx); err != nil {
			return engine.Verdict{}, err
		}
		voters := only(r.cluster.controlPlane(), machine.isIn)
		if down := only(voters, r.ails); 2*len(down) >= len(voters) {
			return engine.Verdict{}, failure.New(failure.Failed, "%d of %d control-plane nodes stay down (%s: %s), so none can be replaced without losing data",
				len(down), len(voters), down[0].Name, r.ailing[down[0].Name].reason).
				WithFix("See `kcl doctor` and `kcl logs %s`. If they are lost for good, run `kcl restore --snapshot latest`.", down[0].Name)
		}
		return engine.Done(""), nil
	})
	rounds := [][]machine{only(r.suspects, func(m machine) bool { return m.ControlPlane })}
	for _, m := range only(r.suspects, func(m machine) bool { return !m.ControlPlane }) {
		rounds = append(rounds, []machine{m})
	}
	for i, round := range rounds {
		r.stage(fmt.Sprintf("round-%d", i+1), "Replace what stays down", func(ctx context.Context) (*engine.Graph, error) {
			return r.replace(ctx, round)
		})
	}
}

// isBeyondRepair is true of a node that is down, and whose server is gone or has been rebooted in vain.
func (r *repair) isBeyondRepair(m machine) bool {
	return r.ails(m) && (r.ailing[m.Name].server == "" || r.rebootFailed[m.Name])
}

// noneIsDown fails a repair that has had to leave a node down. Verify covers only the others.
func (r *repair) noneIsDown(context.Context) (engine.Verdict, error) {
	all, err := machines(r.store)
	if down := only(all, r.ails); len(down) > 0 && !r.planning {
		return engine.Verdict{}, failure.New(failure.Failed, "%s is still down, as %s", down[0].Name, r.ailing[down[0].Name].reason).
			WithFix("See `kcl doctor`. Then run `kcl repair` again, or `kcl replace %s`.", down[0].Name)
	}
	return engine.Done(""), err
}

func (r *repair) replace(ctx context.Context, round []machine) (*engine.Graph, error) {
	if err := r.lookAgain(ctx); err != nil {
		return nil, err
	}
	picked := namesOf(only(round, r.isBeyondRepair))
	route, err := r.routeWithin(r.checked.site.Quotas(ctx, hasVolumes(r.store.Cluster())), r.wishes(picked))
	if err != nil {
		return nil, err
	}
	if err := r.refuseMissingFiles(route); err != nil {
		return nil, err
	}
	r.stillDown = r.refuseIfBack(picked)
	s := newSequence()
	if route.wantsSnapshot(r.store.Cluster().Nodes()) {
		r.snapshot(s, r.Plan.Operation)
	}
	s.step("keep", "The list of nodes", func(context.Context) (engine.Verdict, error) { return engine.Done(""), r.keep(route, picked) })
	r.follow(s, route)
	return s.steps, nil
}

// refuseIfBack is the last look at a picked node, since it may come back while it is drained.
func (r *repair) refuseIfBack(picked []string) func(context.Context, string) error {
	return func(ctx context.Context, name string) error {
		if !slices.Contains(picked, name) {
			return nil
		}
		found, err := r.checkup(ctx)
		if err != nil || found.ailing[name].reason != "" {
			return err
		}
		return failure.New(failure.Failed, "%s no longer shows as down, so it was not deleted", name).WithFix("Run `kcl repair` again, which lets it take pods again.")
	}
}
