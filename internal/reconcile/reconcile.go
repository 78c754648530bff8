// Package reconcile makes a running cluster match a cluster file. It checks and describes the changes to the file, asks the
// rollout planner which nodes to add, update and remove, and turns that plan into steps.
package reconcile

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/encryption"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Reconciler adds to a task the steps that make the nodes match the state's cluster file.
type Reconciler struct {
	Task *maintenance.Task
	// Requested, if set, reports whether the command itself asks for the removal of a node.
	Requested func(rollout.Action, state.Member) bool
	// RepairOnly limits the rollout to nodes that are picked, missing or out of service.
	RepairOnly bool
	// BeforeRemoval, if set, is called just before a removal becomes final. Its error stops the run.
	BeforeRemoval func(ctx context.Context, node string) error
	// LaterFiles holds the cluster file at each further version that an upgrade passes through.
	LaterFiles []*clusterfile.Resolved
}

// Nodes plans the whole rollout, which also removes the picked nodes. The task must have adopted a file and examined the nodes.
func (r Reconciler) Nodes(ctx context.Context, picked ...string) error {
	t := r.Task
	before := t.Store.Cluster().Nodes()
	p, err := r.PlanWithinQuota(t.Preflight.Limits, picked)
	if err != nil {
		return err
	}
	if err := cmp.Or(p.RefuseSkew(), p.RefuseDrainBesideDownNode(before), RefuseMissingFiles(t.Store.Cluster(), p)); err != nil {
		return err
	}
	if !r.RepairOnly {
		if err := refuseOverQuota(t.Preflight.Quotas); err != nil {
			return err
		}
		rollout.MarkDowngrades(t.Plan, p.File, before)
	}
	t.Plan.AddChanges(p.Changes(before, r.Requested)...)
	if err := t.PreviewDrains(ctx, maintenance.ForUpdate, p.Drained(), len(p.AllMembers)); err != nil {
		return err
	}
	describeRestarts(ctx, t, p.Drained())
	warnOfSideEffects(t, p)
	if err := r.SaveRollout(p); err != nil {
		return err
	}
	FixNetwork(t)
	testAccess(t)
	if r.RepairOnly {
		ReclaimEtcdSpace(t)
	}
	// From here on, the state holds the former settings until the run has checked the new ones.
	wanted := t.Store.Cluster()
	if err := r.checkSoftware(); err != nil {
		return err
	}
	t.Steps.EndAbandonedDrains(p.DrainedFirst()...)
	if p.WantsSnapshot(before) {
		t.Steps.Phase = "snapshot"
		t.Steps.SafetySnapshot()
	}
	if !r.RepairOnly {
		certifyKubelets(t, p.File, before)
	}
	r.AddActions(t.Steps, p)
	Finish(t)
	if !r.RepairOnly && encryption.IsDue(wanted) {
		t.Plan.AddChanges(encryption.Describe(wanted))
		t.Steps.Encrypt()
	}
	everyone := p.Inventory.Clone()
	everyone.Members = p.AllMembers
	t.Watch(everyone)
	return nil
}

// Desired returns the planner's input for the current state.
func (r Reconciler) Desired(picked ...string) rollout.Desired {
	t, record := r.Task, r.Task.Store.Cluster()
	return rollout.Desired{
		File: record.Spec, Choices: record.Choices, Picked: picked, Down: t.Health.Down,
		MaxUnavailable: t.Options.MaxUnavailable, MaxSurge: t.Options.MaxSurge, RepairOnly: r.RepairOnly, OnlyPool: t.Options.OnlyPool,
	}
}

// Rollouts returns the rollout to the adopted file, and then the one to each later file.
func (r Reconciler) Rollouts() []*rollout.Plan {
	return rollout.PlansAlong(r.Task.Store.Cluster().Nodes(), r.Desired(), r.files())
}

func (r Reconciler) files() []*clusterfile.Resolved {
	return append([]*clusterfile.Resolved{r.Task.Preflight.File}, r.LaterFiles...)
}

// PlanWithinQuota plans to create new nodes before old ones are removed if the quota has room, and otherwise the other way round.
func (r Reconciler) PlanWithinQuota(limits []resource.Quota, picked []string) (*rollout.Plan, error) {
	t, desired := r.Task, r.Desired(picked...)
	nodeList := t.Store.Cluster().Nodes()
	desired.Quotas, desired.HasServer = limits, map[string]bool{}
	for _, m := range nodeList.Members {
		desired.HasServer[m.Name] = t.Preflight.Existing.Holds(resource.KindServer, t.Plan.Cluster+"-"+m.Name)
	}
	if i := slices.IndexFunc(limits, func(q resource.Quota) bool { return q.Name == resource.QuotaMembers }); i >= 0 &&
		limits[i].Known && desired.File.AntiAffinity == spec.AntiAffinityAuto {
		desired.GroupSize = max(limits[i].Limit, 0)
	}
	desired.Surge = true
	p := rollout.NewPlan(nodeList, desired)
	tight := p.ExceededQuota()
	if tight == nil {
		t.Plan.Warn(slices.Sorted(maps.Values(p.SurgeWarnings))...)
		return p, nil
	}
	desired.Surge = false
	p = rollout.NewPlan(nodeList, desired)
	if short := p.ExceededQuota(); short != nil {
		_, fix := preflight.QuotaAdvice(*short)
		return nil, failure.New(failure.Refused, "%w", &QuotaError{*short}).WithCode(failure.CodeQuotaExceeded).WithFix("%s", fix)
	}
	t.Plan.Warn(fmt.Sprintf("The quota of %s has no room for more nodes, so old nodes are deleted before new nodes are created.", tight.Name))
	return p, nil
}

// QuotaError means that a rollout needs more than a quota has left.
type QuotaError struct{ resource.Quota }

func (e *QuotaError) Error() string {
	return fmt.Sprintf("the quota of %s has %d left of %d, and this needs %d more at once", e.Name, e.Left(), e.Limit, e.Needed)
}

// refuseOverQuota checks what the file adds to the nodes that exist, such as volumes, floating IPs and rules.
func refuseOverQuota(quotas []resource.Quota) error {
	added := []string{resource.QuotaVolumes, resource.QuotaGigabytes, resource.QuotaFloatingIPs, resource.QuotaGroups, resource.QuotaRules}
	for _, q := range quotas {
		if q.Short() && slices.Contains(added, q.Name) {
			_, fix := preflight.QuotaAdvice(q)
			return failure.New(failure.Refused, "the quota of %s has %d left of %d, and this needs %d more", q.Name, q.Left(), q.Limit, q.Needed).WithCode(failure.CodeQuotaExceeded).WithFix("%s", fix)
		}
	}
	return nil
}

// SaveRollout saves the builds and software that the rollout's nodes refer to, the command that resumes it, and the picked nodes.
func (r Reconciler) SaveRollout(p *rollout.Plan) error {
	return r.Task.Store.UpdateInventory(func(nodeList *state.Inventory) {
		nodeList.Builds, nodeList.Software = p.Inventory.Builds, p.Inventory.Software
		if len(p.Actions) > 0 && (!r.RepairOnly || rollout.UnfinishedWork(r.Task.Saved) == "") {
			nodeList.Command = r.Task.Target.Command
		}
		for _, name := range p.Picked {
			if m := nodeList.Find(name); m != nil {
				m.Picked = true
			}
		}
	})
}

// RefuseMissingFiles refuses a rollout that adds a node which needs a local file that this machine does not have.
func RefuseMissingFiles(record state.Cluster, p *rollout.Plan) error {
	for _, member := range p.Added() {
		for _, f := range p.Pools[member.Pool].Files {
			if _, known := record.Local[nodeconfig.LocalKey(f)].Text(); f.From != "" && !known {
				return failure.New(failure.Refused, "%s needs %s, and the local file %s is missing from %s or has changed", member.Name, f.Path, f.From, cmp.Or(record.SpecDir, "this directory")).
					WithFix("Restore the file's previous content, or run `kcl apply -f` with a cluster file in the same directory.")
			}
		}
	}
	return nil
}

// describeRestarts lists the nodes on which new files will restart a service. In a plan with no other change, the steps say so themselves.
func describeRestarts(ctx context.Context, t *maintenance.Task, drained []string) {
	if len(t.Plan.Changes) == 0 || t.Health.API == nil {
		return
	}
	nodes := inventory.Where(inventory.Nodes(t.Store), func(n inventory.Node) bool {
		return n.InService() && t.Health.IsUsable(n) && !slices.Contains(drained, n.Name)
	})
	// A node that cannot be asked now is asked again when its turn comes.
	found, _ := parallel.Map(nodes, func(n inventory.Node) (nodeconfig.PendingRestart, error) {
		return converge.FindPendingRestart(ctx, t.Cluster.Clients, n)
	})
	for i, n := range nodes {
		if files := found[i].Files; len(files) > 0 {
			text := "restart the services that read " + strings.Join(plan.FirstFew("", files), ", ") + ", one node at a time"
			t.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: n.Name, Text: text, Details: rollout.OutageOf(n.Member, t.Store.Cluster().Nodes())})
		}
	}
}

// warnOfSideEffects warns of the nodes that are left out, and of a new cluster address. Without a floating IP, that may be a node's own.
func warnOfSideEffects(t *maintenance.Task, p *rollout.Plan) {
	for _, n := range t.Nodes() {
		if fault := t.Health.Down[n.Name]; fault.Skipped && !p.Removed[n.Name] {
			t.Plan.Warn(fmt.Sprintf("%s is left unchanged, because %s. `kcl repair` fixes or replaces it.", n.Name, fault.Reason))
			t.Plan.Down = append(t.Plan.Down, n.Name)
		}
	}
	first, shared := t.Nodes()[0], p.Choices.SharesAddress()
	if p.Choices.ExternalNetwork.ID == "" && (shared && !t.Store.Cluster().VirtualIP.IsValid() || !shared && p.Removed[first.Name]) {
		t.Plan.Warn("The cluster has no floating IP, so its address changes from " + first.Name + "'s. Fetch its kubeconfig or Docker settings again afterwards.")
	}
}

// FixNetwork adds the stage that reconciles the cluster's network, security group rules and addresses. Every other stage needs them.
func FixNetwork(t *maintenance.Task) {
	// It contacts no node, and may be what makes the control plane reachable again.
	keep := t.Health.IsUsableControlPlane
	if !slices.ContainsFunc(t.Nodes(), keep) {
		keep = inventory.Node.IsActiveControlPlane
	}
	t.Steps.On("network", "The network", keep, func(b converge.Builder) { b.Infra.NetworkOfAllNodes() }).Phase = provision.PhaseNetwork
}

// certifyKubelets gives every kubelet its certificate before any API server starts to verify it, so that logs and exec keep working.
func certifyKubelets(t *maintenance.Task, wanted *spec.Cluster, before *state.Inventory) {
	startsVerifying := func(member state.Member) bool {
		return member.ControlPlane() && !wanted.WithSoftware(before.Software[member.Software]).VerifiesKubelets()
	}
	if !wanted.VerifiesKubelets() || !slices.ContainsFunc(before.Members, startsVerifying) {
		return
	}
	t.Steps.Phase = engine.Phase(rollout.Update)
	t.Steps.On("kubelet-certificates", "The kubelets' serving certificates", t.Health.IsUsable, func(b converge.Builder) {
		for _, n := range inventory.Where(b.Nodes, func(n inventory.Node) bool { return t.Health.IsHealthyMember(n) && !n.NeverContacted() }) {
			sent := converge.FilesSynced(b.Clients, n, func(n inventory.Node) (bootstrap.Config, error) { return nodeconfig.KubeletCertificateFiles(n), nil })
			step := b.NodeStep(n, "kubelet-certificate", "The kubelet's serving certificate", engine.Sequence(engine.Once(sent), b.Clients.Kubernetes.KubeletServesCert(n)))
			step.Fix = "Run `kcl ssh " + n.Name + " -- sudo systemctl restart kubelet`, then run the same command again."
		}
	})
}

// Finish adds the last stages of a rollout. The first converges the whole cluster. The second removes what an abandoned run
// may have left: cordons, and the server groups of former pools.
func Finish(t *maintenance.Task) {
	if t.IsUnattended() {
		finishPool(t)
		return
	}
	t.Steps.Settle()
	tidy(t)
}

func tidy(t *maintenance.Task) {
	t.Steps.On("tidy", "Clean up", t.Health.IsUsable, func(b converge.Builder) {
		pools := map[string]bool{}
		for _, m := range t.Store.Cluster().Nodes().Members {
			pools[m.Pool] = true
		}
		last := []*engine.Step{teardown.Builder(b.Infra.Cloud).RemoveServerGroups(slices.Sorted(maps.Keys(pools)))}
		for _, n := range b.Nodes {
			last = append(last, maintenance.UncordonStep(b, n))
		}
		b.Graph.Add(FinishedStep(t.Store)).After(last...)
	}).Phase = operation.PhaseSettle
}

// FinishedStep returns the step that records the end of a rollout. It never shows as a change in a plan.
func FinishedStep(store *state.Store) engine.Step {
	return engine.Step{ID: "inventory", Title: "Node inventory", Check: func(context.Context) (engine.Verdict, error) {
		return engine.Done(""), store.Update(rollout.FinishRecord)
	}}
}
