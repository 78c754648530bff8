package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
)

// DefaultRepairWait is how long a node that was started or rebooted has to come back.
const DefaultRepairWait = 5 * time.Minute

// RepairOptions adjusts a repair.
type RepairOptions struct {
	Pace
	// MaxDown is the most nodes that may be down for any to be rebooted or replaced. With 0 it is a third, and at least one.
	MaxDown int
	Wait    time.Duration
}

// repair reboots and replaces only the nodes that its plan names.
type repair struct {
	*change
	RepairOptions
	suspects []machine
	// networkIsWhole is set if no node answers, and the cloud shows no reason for that.
	networkIsWhole bool
}

// Repair plans bringing back the nodes that are down: by a start, then by a reboot, and
// else by a new node. It also finishes what any other operation has begun with the nodes.
func Repair(ctx context.Context, env Env, target Target, opts RepairOptions) (*Operation, error) {
	return beginChange(ctx, env, "repair", target, func(c *change) error {
		c.pace = opts.Pace
		r := &repair{change: c, RepairOptions: opts}
		found, err := c.logInAndExamine(ctx)
		if err != nil {
			return err
		}
		if err := r.suspect(ctx, found); err != nil {
			return err
		}
		if len(r.suspects) == 0 {
			return c.reconcile(ctx)
		}
		// What an earlier operation has left to do is done along with the replacements.
		left := findRoute(c.store.Cluster().Nodes(), c.wishes(nil))
		r.plan()
		c.tell(left.changes(c.store.Cluster().Nodes())...)
		return c.refuseDoomed(ctx, left)
	})
}

func (r *repair) suspect(ctx context.Context, found *checkup) error {
	if found.cutOff != nil {
		// A rule or a floating IP that is missing looks the same from here as a node that hangs.
		network := newCreation(r.checked, r.cluster.fleet)
		network.network()
		steps, err := engine.Plan(ctx, network.graph)
		if err != nil {
			return err
		}
		r.networkIsWhole = Plan{Steps: steps}.Settled()
		if err := r.refuseIfShutOut(found); err != nil {
			return err
		}
		r.blameTheWayIn(found)
	}
	r.suspects = only(r.cluster.machines, func(m machine) bool { return r.ailing[m.Name].reason != "" })
	for _, m := range r.suspects {
		if a := r.ailing[m.Name]; !slices.Contains([]string{"", "ACTIVE", "SHUTOFF", "ERROR", "REBOOT", "HARD_REBOOT"}, a.server) {
			return failure.New(failure.Refused, "the server of %s is %s, which someone has asked for; nothing was changed", m.Name, a.server).
				WithFix("Undo that with `openstack server`, or give the node up with `kcl replace %s`.", m.Name)
		}
		if r.ailing[m.Name].server == "" && m.holdsData() && len(m.controlPlane) == 1 {
			return m.serverLost()
		}
	}
	// A start harms nothing, and may be all that the others need.
	return r.refuseMany(only(r.suspects, func(m machine) bool { return r.ailing[m.Name].server != "SHUTOFF" }))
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
		found.ailing[found.machines[0].Name] = ailment{reason: found.cutOff.Error(), server: "ACTIVE", idle: true, unreachable: true, avoided: true}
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

func (r *repair) plan() {
	for _, m := range r.suspects {
		a := r.ailing[m.Name]
		tries := map[string]string{"": "", "SHUTOFF": "start it; failing that, reboot it; failing that, "}
		first, known := tries[a.server]
		if !known {
			first = "reboot it; failing that, "
		}
		last, loses := "replace it, with its disk", true
		if m.ControlPlane && len(m.controlPlane) == 1 {
			last, loses = "stop, as it has the only copy of the data", false
		}
		r.tell(Change{Sign: Alters, Subject: m.Name, Text: fmt.Sprintf("%s: %s%s", a.reason, first, last), Destructive: loses})
	}
	r.stage("start", "Start what is off", func(context.Context) (*engine.Graph, error) {
		g := &engine.Graph{}
		for _, m := range r.suspects {
			r.attempt(g, m, "start", r.start(m))
		}
		return g, nil
	})
	r.step("count", "Few nodes are down", func(ctx context.Context) (engine.Verdict, error) {
		if err := r.lookAgain(ctx); err != nil {
			return engine.Verdict{}, err
		}
		return engine.Done(""), r.refuseMany(only(r.cluster.machines, r.ails))
	})
	for _, m := range r.suspects {
		r.stage("reboot/"+m.Name, "Reboot "+m.Name, func(context.Context) (*engine.Graph, error) {
			g := &engine.Graph{}
			r.attempt(g, m, "reboot", r.reboot(m))
			return g, nil
		})
	}
	r.replaceWhatIsDown()
	r.settle()
	r.tidy()
}

func (r *repair) ails(m machine) bool { return r.ailing[m.Name].reason != "" }

// checkup examines the nodes anew, on connections of its own.
func (r *repair) checkup(ctx context.Context) (*checkup, error) {
	nodes, err := newFleet(r.store, r.env)
	if err != nil {
		return nil, err
	}
	defer nodes.Close()
	r.checked.site.Forget()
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

// remedy says what to do for a node that is down, or is done if it is not the one for that ailment.
type remedy func(ctx context.Context, a ailment) (engine.Verdict, error)

// attempt adds a step that tries a remedy once, and is done when the node is back or the wait is over.
func (r *repair) attempt(g *engine.Graph, m machine, name string, try remedy) {
	var deadline time.Time
	wait := cmp.Or(r.Wait, DefaultRepairWait)
	step := g.Add(engine.Step{ID: name + "/" + m.Name, Title: "Try a " + name, Node: m.Name, Timeout: wait + engine.DefaultTimeout})
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		found, err := r.checkup(ctx)
		if err != nil {
			return engine.Verdict{}, err
		}
		a, ails := found.ailing[m.Name]
		switch unknown := found.api == nil; {
		case !ails && (deadline.IsZero() || !unknown):
			return engine.Done("it is up"), nil
		case deadline.IsZero():
			verdict, err := try(ctx, a)
			return verdict.Then(func() { deadline = time.Now().Add(wait) }), err
		case time.Now().After(deadline):
			return engine.Done("still down"), nil
		}
		return engine.Wait("the node to come back (%s)", cmp.Or(a.reason, "no API answers")), nil
	}
}

func (r *repair) start(m machine) remedy {
	return func(_ context.Context, a ailment) (engine.Verdict, error) {
		if a.server != "SHUTOFF" {
			return engine.Done(""), nil
		}
		return engine.Change("start its server", func(ctx context.Context) error { return r.checked.site.Start(ctx, m.host().ServerID) }), nil
	}
}

func (r *repair) reboot(m machine) remedy {
	return func(ctx context.Context, a ailment) (engine.Verdict, error) {
		switch {
		case a.server == "":
			return engine.Done("its server is gone"), nil
		case strings.Contains(a.server, "REBOOT"):
			return engine.Wait("Nova to end its reboot"), nil
		case m.runsEtcd() && !a.unreachable:
			if verdict, err := r.etcdCanSpare(ctx, m); err != nil || !verdict.IsDone() {
				return verdict, err
			}
		}
		return engine.Change("reboot its server", func(ctx context.Context) error {
			return r.checked.site.Reboot(ctx, m.host().ServerID, a.unreachable)
		}), nil
	}
}

// etcdCanSpare holds back the reboot of a member that a quorum rests on.
func (r *repair) etcdCanSpare(ctx context.Context, m machine) (engine.Verdict, error) {
	client, err := r.cluster.etcd()
	if err != nil || !client.Answers(ctx, m.etcdMember()) {
		return engine.Done(""), err
	}
	if _, err := client.ClusterID(ctx); err != nil {
		return engine.Done(""), nil //nolint:nilerr // There is no quorum to lose.
	}
	return client.CanSpare(ctx, m.etcdMember())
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
				WithFix("See `kcl doctor` and `kcl logs %s`. If they are lost for good, run `kcl restore` with a backup.", down[0].Name)
		}
		return engine.Done(""), nil
	})
	r.mendNetwork()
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

func (r *repair) replace(ctx context.Context, round []machine) (*engine.Graph, error) {
	if err := r.lookAgain(ctx); err != nil {
		return nil, err
	}
	picked := namesOf(only(round, r.ails))
	route, err := r.routeWithin(r.checked.site.Quotas(ctx, hasVolumes(r.store.Cluster())), r.wishes(picked))
	if err != nil {
		return nil, err
	}
	if err := r.refuseMissingFiles(route); err != nil {
		return nil, err
	}
	s := newSequence()
	if route.wantsSnapshot(r.store.Cluster().Nodes()) {
		r.snapshot(s, r.Plan.Operation)
	}
	s.step("keep", "The list of nodes", func(context.Context) (engine.Verdict, error) { return engine.Done(""), r.keep(route, picked) })
	r.follow(s, route)
	return s.steps, nil
}
