package reconcile

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Nodes adds all that makes the nodes what the state's file says, with the picked ones gone.
// The cloud must have been logged in to, and the nodes examined.
func Nodes(ctx context.Context, c *maintenance.Task, picked ...string) error {
	before := c.Store.Cluster().Nodes()
	r, err := PlanWithinQuota(c, c.Preflight.Limits, DesiredState(c, picked))
	if err != nil {
		return err
	}
	if err := cmp.Or(r.RefuseSkew(), r.RefuseDrainBesideDownNode(before), RefuseMissingFiles(c, r)); err != nil {
		return err
	}
	if !r.RepairOnly {
		rollout.MarkDowngrades(c.Plan, c.Store.Cluster().Spec, before)
	}
	c.Plan.AddChanges(r.Changes(before, c.Requests)...)
	if err := maintenance.PreviewDrains(ctx, c, r.Drained(), len(r.AllMembers) == 1); err != nil {
		return err
	}
	tellRestarts(ctx, c, r.Drained())
	maintenance.WarnOfAvoided(c, r.Removed)
	warnOfNewAddress(c, r)
	if err := SaveRollout(c, r, picked); err != nil {
		return err
	}
	FixNetwork(c)
	proveWayIn(c)
	if r.RepairOnly {
		ReclaimEtcdSpace(c, &c.Steps)
	}
	// From here on, the state holds the former settings until the run has checked the new ones.
	wanted := c.Store.Cluster()
	if err := checkSoftware(c); err != nil {
		return err
	}
	if r.WantsSnapshot(before) {
		c.Steps.Phase = "snapshot"
		maintenance.SafetySnapshot(c, &c.Steps, c.Plan.Operation)
	}
	if !r.RepairOnly {
		certifyKubelets(c, r.File, before)
	}
	AddActions(c, &c.Steps, r)
	c.Settle()
	CleanUp(c)
	if !r.RepairOnly {
		maintenance.ReconcileEncryption(c, wanted)
	}
	everyone := r.Inventory.Clone()
	everyone.Members = r.AllMembers
	return c.Watch(everyone)
}

func DesiredState(c *maintenance.Task, picked []string) rollout.Desired {
	record := c.Store.Cluster()
	return rollout.Desired{File: record.Spec, Choices: record.Choices, Picked: picked, Down: c.Down, MaxUnavailable: c.Options.MaxUnavailable, RepairOnly: c.Plan.Operation == plan.Repair}
}

// SaveRollout saves what the moves' members refer to, and who was picked.
func SaveRollout(c *maintenance.Task, r *rollout.Plan, picked []string) error {
	return c.Store.UpdateRoster(func(roster *state.Roster) {
		roster.Builds, roster.Software = r.Inventory.Builds, r.Inventory.Software
		if len(r.Actions) > 0 && (!r.RepairOnly || rollout.UnfinishedWork(c.Saved) == "") {
			roster.Command = c.Command
		}
		for _, name := range picked {
			if m := roster.Find(name); m != nil {
				m.Picked = true
			}
		}
	})
}

// AddActions adds a route's moves to a sequence.
func AddActions(c *maintenance.Task, s *engine.Chain, r *rollout.Plan) {
	emptied := !slices.ContainsFunc(r.File.Workers, func(p spec.Pool) bool { return p.Count > 0 })
	for _, m := range r.Actions {
		if s.Phase = engine.Phase(m.Verb); m.Replaces {
			s.Phase = "replace"
		}
		switch m.Verb {
		case rollout.Add:
			addNodes(c, s, m)
		case rollout.Remove:
			if emptied && !m.ControlPlane() {
				emptied = false
				openControlPlane(c, s)
			}
			removeNodes(c, s, m)
		case rollout.Update:
			maintenance.UpdateNodes(c, s, m)
		case rollout.Publish:
			s.Phase = engine.Phase(rollout.Update)
			maintenance.PublishSettings(c, s, r.Software)
		}
	}
}

// openControlPlane lets pods onto it, so that those of the last workers have somewhere to go.
func openControlPlane(c *maintenance.Task, s *engine.Chain) {
	c.StageOn(s, "open", "Pods may run on the control plane", c.IsUsableControlPlane, func(on converge.Builder) { on.AddAll() })
}

// FixNetwork adds the stage that puts the cluster's network, rules and addresses right. All else needs them.
func FixNetwork(c *maintenance.Task) {
	// It asks no node, and may be what makes the control plane reachable again.
	keep := c.IsUsableControlPlane
	if !slices.ContainsFunc(c.Cluster.Clients.Nodes, keep) {
		keep = inventory.Node.IsActiveControlPlane
	}
	c.Steps.Stage("network", "The network", func(context.Context) (*engine.Graph, error) {
		on, err := c.Builder(keep)
		if err != nil {
			return nil, err
		}
		return on.Graph, on.Infra.NetworkOfAllNodes()
	}).Phase = provision.PhaseNetwork
}

// CleanUp undoes what a run that was given up has left: cordons, and the server groups of former pools.
func CleanUp(c *maintenance.Task) {
	c.StageOn(&c.Steps, "tidy", "What is left over", c.IsUsable, func(on converge.Builder) {
		pools := map[string]bool{}
		for _, m := range c.Store.Cluster().Nodes().Members {
			pools[m.Pool] = true
		}
		last := []*engine.Step{teardown.Builder(on.Infra.Cloud).RemoveServerGroups(slices.Sorted(maps.Keys(pools)))}
		for _, m := range on.Nodes {
			last = append(last, maintenance.UncordonStep(on, m))
		}
		on.Graph.Add(engine.Step{ID: "roster", Title: "The list of nodes", Check: func(context.Context) (engine.Verdict, error) {
			return engine.Done(""), c.Store.Update(rollout.FinishRecord)
		}}).After(last...)
	}).Phase = operation.PhaseSettle
}

func RefuseMissingFiles(c *maintenance.Task, r *rollout.Plan) error {
	record := c.Store.Cluster()
	for _, member := range r.Added() {
		for _, f := range r.Pools[member.Pool].Files {
			if f.From != "" && record.Local[nodeconfig.LocalKey(f)].Content == nil {
				return failure.New(failure.Refused, "%s needs %s, and the local file %s is missing from %s or has changed", member.Name, f.Path, f.From, cmp.Or(record.Folder, "this folder")).
					WithFix("Put it back as it was, or run `kcl apply -f` with a cluster file that is beside it.")
			}
		}
	}
	return nil
}

// warnOfNewAddress is for a cluster with no floating IP, whose address may be a node's own.
func warnOfNewAddress(c *maintenance.Task, r *rollout.Plan) {
	first := c.Cluster.Clients.Nodes[0]
	gains := r.Choices.SharesAddress() && !c.Store.Cluster().VirtualIP.IsValid()
	if r.Choices.ExternalNetwork.ID == "" && (gains || !r.Choices.SharesAddress() && r.Removed[first.Name]) {
		c.Plan.Warn("The cluster has no floating IP, so its address changes from " + first.Name + "'s. Fetch its kubeconfig or Docker settings again afterwards.")
	}
}

// certifyKubelets gives every kubelet its certificate before any API server starts to verify it, so that logs and exec keep working.
func certifyKubelets(c *maintenance.Task, wanted *spec.Cluster, before *state.Roster) {
	startsVerifying := func(member state.Member) bool {
		return member.ControlPlane() && !wanted.WithSoftware(before.Software[member.Software]).VerifiesKubelets()
	}
	if !wanted.VerifiesKubelets() || !slices.ContainsFunc(before.Members, startsVerifying) {
		return
	}
	c.Steps.Phase = engine.Phase(rollout.Update)
	c.StageOn(&c.Steps, "kubelet-certificates", "The kubelets' serving certificates", c.IsUsable, func(on converge.Builder) {
		for _, m := range inventory.Where(on.Nodes, func(m inventory.Node) bool {
			return m.Member.Stage != state.Joining && !m.NeverContacted() && !c.IsDown(m)
		}) {
			sent := converge.FilesSynced(on.Clients, m, func(m inventory.Node) (bootstrap.Config, error) { return nodeconfig.KubeletCertificateFiles(m), nil })
			step := on.NodeStep(m, "kubelet-certificate", "The kubelet's serving certificate", engine.Sequence(engine.Once(sent), on.Clients.Kubernetes.KubeletServesCert(m)))
			step.Fix = "Run `kcl ssh " + m.Name + " -- sudo systemctl restart kubelet`, then run the same command again."
		}
	})
}

// tellRestarts names in the plan the nodes that new files will restart something on. In a plan with no other change, the steps say so themselves.
func tellRestarts(ctx context.Context, c *maintenance.Task, drained []string) {
	all, err := inventory.Nodes(c.Store)
	if err != nil || len(c.Plan.Changes) == 0 || c.API == nil {
		return
	}
	nodes := inventory.Where(all, func(m inventory.Node) bool {
		return m.InService() && c.IsUsable(m) && !slices.Contains(drained, m.Name)
	})
	found := make([]nodeconfig.PendingRestart, len(nodes))
	// A node that cannot be asked now is asked again when its turn comes.
	parallel.Each(nodes, func(i int, m inventory.Node) (err error) {
		found[i], err = converge.FindPendingRestart(ctx, c.Cluster.Clients, m)
		return err
	})
	for i, m := range nodes {
		if files := found[i].Files; len(files) > 0 {
			text := "restart the services that read " + strings.Join(plan.FirstFew("", files), ", ") + ", one node at a time"
			c.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: m.Name, Text: text, Details: rollout.OutageOf(m.Member, c.Store.Cluster().Nodes())})
		}
	}
}

// RolloutsOf returns the moves to the operation's file, and then to each later one.
func RolloutsOf(c *maintenance.Task) []*rollout.Plan {
	return rollout.PlansAlong(c.Store.Cluster().Nodes(), DesiredState(c, nil), append([]*clusterfile.Resolved{c.Preflight.File}, c.LaterFiles...))
}
