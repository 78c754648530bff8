package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// DefaultDrainTimeout bounds the drain of one node.
const DefaultDrainTimeout = 10 * time.Minute

// Pace says how nodes are taken out of service.
type Pace struct {
	// MaxUnavailable is for workers. The control plane goes one node at a time.
	MaxUnavailable int
	DrainTimeout   time.Duration
	// Force gives up pods that have no controller, and passes over disruption budgets.
	Force bool
}

// reconcile adds all that makes the nodes what the state's file says, with the picked ones gone.
// The cloud must have been logged in to, and the nodes examined.
func (c *change) reconcile(ctx context.Context, picked ...string) error {
	before := c.store.Cluster().Nodes()
	r, err := c.routeWithin(c.checked.limits, c.wishes(picked))
	if err != nil {
		return err
	}
	if err := cmp.Or(r.refuseSkew(), r.refuseDrainBesideDownNode(before), c.refuseMissingFiles(r)); err != nil {
		return err
	}
	if !r.repairs {
		c.tellDowngrades(before)
	}
	c.tell(r.changes(before, c.requests)...)
	if err := c.previewDrains(ctx, r.drained(), len(r.seen) == 1); err != nil {
		return err
	}
	c.tellRestarts(ctx, r.drained())
	c.warnOfAvoided(r.going)
	c.warnOfNewAddress(r)
	if err := c.keep(r, picked); err != nil {
		return err
	}
	c.mendNetwork()
	c.proveWayIn()
	if r.repairs {
		c.reclaimEtcdSpace(&c.sequence)
	}
	// From here on, the state holds the former settings until the run has checked the new ones.
	wanted := c.store.Cluster()
	if err := c.checkSoftware(); err != nil {
		return err
	}
	if r.wantsSnapshot(before) {
		c.phase = "snapshot"
		c.snapshot(&c.sequence, c.Plan.Operation)
	}
	if !r.repairs {
		c.certifyKubelets(r.file, before)
	}
	c.follow(&c.sequence, r)
	c.settle()
	c.tidy()
	if !r.repairs {
		c.reconcileEncryption(wanted)
	}
	everyone := r.roster.Clone()
	everyone.Members = r.seen
	return c.watch(everyone)
}

func (c *change) wishes(picked []string) wishes {
	record := c.store.Cluster()
	return wishes{file: record.Spec, choices: record.Choices, picked: picked, ailing: c.ailing, batch: c.pace.MaxUnavailable, repairs: c.Plan.Operation == opRepair}
}

// keep saves what the moves' members refer to, and who was picked.
func (c *change) keep(r *route, picked []string) error {
	return c.store.UpdateRoster(func(roster *state.Roster) {
		roster.Builds, roster.Software = r.roster.Builds, r.roster.Software
		if len(r.moves) > 0 && (!r.repairs || unfinishedWork(c.saved) == "") {
			roster.Command = c.command
		}
		for _, name := range picked {
			if m := roster.Find(name); m != nil {
				m.Picked = true
			}
		}
	})
}

// wantsSnapshot is true before the control plane is touched, unless a run has begun on it, and so has taken one.
func (r *route) wantsSnapshot(before *state.Roster) bool {
	begun := slices.ContainsFunc(before.Members, func(m state.Member) bool { return m.ControlPlane() && m.Stage != "" })
	return !begun && slices.ContainsFunc(r.moves, move.controlPlane)
}

// follow adds a route's moves to a sequence.
func (c *change) follow(s *sequence, r *route) {
	emptied := !slices.ContainsFunc(r.file.Workers, func(p spec.Pool) bool { return p.Count > 0 })
	for _, m := range r.moves {
		if s.phase = engine.Phase(m.verb); m.replaces {
			s.phase = "replace"
		}
		switch m.verb {
		case adding:
			c.join(s, m)
		case removing:
			if emptied && !m.controlPlane() {
				emptied = false
				c.openControlPlane(s)
			}
			c.leave(s, m)
		case updating:
			c.update(s, m)
		case publishing:
			s.phase = engine.Phase(updating)
			c.publish(s, r.software)
		}
	}
}

// openControlPlane lets pods onto it, so that those of the last workers have somewhere to go.
func (c *change) openControlPlane(s *sequence) {
	c.stageOn(s, "open", "Pods may run on the control plane", c.fitControlPlane, func(on creation) { on.whole() })
}

// stageOn adds a stage whose steps build puts in a graph on some of the nodes.
func (c *change) stageOn(s *sequence, id, title string, keep func(machine) bool, build func(creation)) *engine.Step {
	return s.stage(id, title, func(context.Context) (*engine.Graph, error) {
		on, err := c.creation(keep)
		if err != nil {
			return nil, err
		}
		on.nodesOnly = true
		build(on)
		return on.graph, nil
	})
}

func (c *change) fitControlPlane(m machine) bool { return m.ControlPlane && c.fit(m) }

// with chooses the control plane and the named nodes.
func (c *change) with(names []string) func(machine) bool {
	return func(m machine) bool { return c.fitControlPlane(m) || slices.Contains(names, m.Name) }
}

// mendNetwork adds the stage that puts the cluster's network, rules and addresses right. All else needs them.
func (c *change) mendNetwork() {
	// It asks no node, and may be what makes the control plane reachable again.
	keep := c.fitControlPlane
	if !slices.ContainsFunc(c.cluster.machines, keep) {
		keep = machine.steers
	}
	c.stage("network", "The network", func(context.Context) (*engine.Graph, error) {
		on, err := c.creation(keep)
		if err != nil {
			return nil, err
		}
		return on.graph, on.networkOfAllNodes()
	}).Phase = provision.PhaseNetwork
}

// tidy undoes what a run that was given up has left: cordons, and the server groups of former pools.
func (c *change) tidy() {
	c.stageOn(&c.sequence, "tidy", "What is left over", c.fit, func(on creation) {
		pools := map[string]bool{}
		for _, m := range c.store.Cluster().Nodes().Members {
			pools[m.Pool] = true
		}
		last := []*engine.Step{teardown.Builder(on.cloud).RemoveServerGroups(slices.Sorted(maps.Keys(pools)))}
		for _, m := range on.machines {
			last = append(last, on.uncordon(m))
		}
		on.graph.Add(engine.Step{ID: "roster", Title: "The list of nodes", Check: func(context.Context) (engine.Verdict, error) {
			return engine.Done(""), c.store.Update(tidyRecord)
		}}).After(last...)
	}).Phase = phaseSettle
}

// tidyRecord forgets what only an operation that is under way needs.
func tidyRecord(record *state.Cluster) {
	// A repair leaves another command's removals undone, and that command must still know which nodes it had picked.
	finished := unfinishedWork(*record) == ""
	record.Roster, record.FormerFiles = record.Nodes().Clone(), nil
	for i := range record.Roster.Members {
		// Pods may be back on it, so a reboot that goes on must drain it again.
		member := &record.Roster.Members[i]
		member.Picked, member.BootID = member.Picked && !finished, ""
	}
	record.Roster.Prune()
}

// note adds a step that edits the roster, unless that is as wanted already.
func (c *change) note(g *engine.Graph, id, what string, edit func(*state.Roster)) *engine.Step {
	return g.Add(engine.Step{ID: id, Title: "The list of nodes", Check: c.noted(what, edit)})
}

func (c *change) noted(what string, edit func(*state.Roster)) engine.Check {
	return func(context.Context) (engine.Verdict, error) {
		now := c.store.Cluster().Nodes()
		wanted := now.Clone()
		if edit(wanted); slices.Equal(wanted.Members, now.Members) && wanted.Published == now.Published {
			return engine.Done(""), nil
		}
		return engine.Change("note that "+what, func(context.Context) error { return c.store.UpdateRoster(edit) }), nil
	}
}

func (c *change) refuseMissingFiles(r *route) error {
	record := c.store.Cluster()
	for _, member := range r.added() {
		for _, f := range r.pools[member.Pool].Files {
			if f.From != "" && record.Local[localKey(f)].Content == nil {
				return failure.New(failure.Refused, "%s needs %s, and the local file %s is missing from %s or has changed", member.Name, f.Path, f.From, cmp.Or(record.Folder, "this folder")).
					WithFix("Put it back as it was, or run `kcl apply -f` with a cluster file that is beside it.")
			}
		}
	}
	return nil
}

// refuseSkew keeps the other nodes from getting ahead of a control-plane node that is down, and may come back.
func (r *route) refuseSkew() error {
	if !slices.ContainsFunc(r.moves, func(m move) bool { return m.verb == updating || m.verb == publishing }) {
		return nil
	}
	for _, m := range r.roster.Members {
		if a := r.ailing[m.Name]; m.ControlPlane() && a.avoided {
			return a.refusal(m.Name)
		}
	}
	return nil
}

// warnOfNewAddress is for a cluster with no floating IP, whose address may be a node's own.
func (c *change) warnOfNewAddress(r *route) {
	first := c.cluster.machines[0]
	gains := r.choices.SharesAddress() && !c.store.Cluster().VirtualIP.IsValid()
	if r.choices.ExternalNetwork.ID == "" && (gains || !r.choices.SharesAddress() && r.going[first.Name]) {
		c.warn("The cluster has no floating IP, so its address changes from " + first.Name + "'s. Fetch its kubeconfig or Docker settings again afterwards.")
	}
}
