package agent

import (
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/agent/autorepair"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/repair"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

const (
	// nodeInterval is the interval at which the Nodes are listed.
	nodeInterval = 15 * time.Second
	// remedyWait is how long a node has to come back after each remedy. No pool is resized meanwhile.
	remedyWait = 3 * time.Minute
	// nodePage bounds the memory that a list of Nodes takes.
	nodePage = 100
)

// repairer watches the Nodes, and repairs the worker that the policy picks.
type repairer struct {
	*leader
	policy   autorepair.Policy
	listedAt time.Time
	// fresh holds the Nodes of a listing on which no decision has been made yet.
	fresh map[string]autorepair.Node
}

// look lists the Nodes if that is due. It also runs while the agent is paused or busy, so that no local data goes unseen.
func (r *repairer) look(ctx context.Context, latest snapshot) {
	if time.Since(r.listedAt) < nodeInterval {
		return
	}
	var err error
	if r.fresh, err = listNodes(ctx, latest.api); err == nil {
		r.listedAt = time.Now()
		r.rememberLocalData(ctx, latest, r.fresh)
	}
}

func (r *repairer) work(ctx context.Context, latest snapshot) {
	record, nodes := latest.store.Cluster(), r.fresh
	if r.fresh = nil; !record.Spec.AutoRepair || nodes == nil {
		return
	}
	decision := r.policy.Decide(time.Now(), record, nodes, r.recorder.recentRepairs())
	r.metrics.nodesDown.Set(float64(decision.Down))
	for _, name := range slices.Sorted(maps.Keys(decision.Declined)) {
		if name == "" {
			r.recorder.warnf("RepairDeclined", "", "No node is repaired: %s.", decision.Declined[name])
		} else {
			r.recorder.warnf("RepairDeclined", name, "%s is down, and is not repaired: %s.", name, decision.Declined[name])
		}
	}
	if decision.Repair != nil {
		r.repair(ctx, latest, *decision.Repair)
	}
}

func (r *repairer) repair(ctx context.Context, latest snapshot, m state.Member) {
	op, err := r.plan(ctx, latest, []string{m.Name}, func(ctx context.Context, env session.Env, target operation.Target) (*operation.Operation, error) {
		return repair.Plan(ctx, env, target, repair.Options{Options: rollout.Options{OnlyPool: m.Pool}, Wait: remedyWait, MayReplace: r.mayReplace})
	})
	switch {
	case ctx.Err() != nil && err != nil:
		return
	case mustWait(latest, err):
		r.recorder.warnf("Waiting", m.Name, "%s is not repaired yet: %s", m.Name, explainWait(err))
		return
	case err != nil:
		r.policy.Tried(time.Now(), m.Name)
		r.recorder.warnf("RepairDeclined", m.Name, "%s is down, and is not repaired: %s", m.Name, explain(err))
		return
	case len(op.Plan.Changes) == 0:
		// It has come back meanwhile, or a later state than this node's no longer has it.
		op.Close()
		r.policy.Tried(time.Now(), m.Name)
		r.login.expire()
		return
	}
	r.recorder.edit(func(report *health.AgentReport) {
		report.Repairs = append(report.Repairs, time.Now().UTC().Truncate(time.Second))
	})
	r.recorder.notef("Repairing", m.Name, "Repairing %s, because %s.", m.Name, op.Plan.Changes[0].Text)
	err = r.execute(ctx, op, "repairing "+m.Name)
	r.policy.Tried(time.Now(), m.Name)
	switch {
	case ctx.Err() != nil:
	case err != nil:
		r.recorder.warnf("RepairFailed", m.Name, "The repair of %s has stopped: %s", m.Name, explain(err))
	case op.Store.Cluster().Nodes().Find(m.Name) == nil:
		added := inventory.Where(inventory.Nodes(op.Store), func(n inventory.Node) bool { return latest.store.Cluster().Nodes().Find(n.Name) == nil })
		r.recorder.notef("Replaced", m.Name, "%s has been replaced with %s.", m.Name, inventory.Summarize(added))
	default:
		r.recorder.notef("Repaired", m.Name, "%s has recovered.", m.Name)
	}
}

// mayReplace is asked when nothing less has helped, and again just before the node is deleted.
func (r *repairer) mayReplace(ctx context.Context, n inventory.Node) error {
	latest, _ := r.source.current()
	found, err := latest.api.Node(ctx, n.Server)
	if err != nil {
		return err
	}
	if found != nil && autorepair.NodeOf(found).Hold != "" {
		return failure.Refuse("`kcl replace "+n.Name+"` replaces it.", "it is not replaced, because %s", autorepair.NodeOf(found).Hold)
	}
	return r.checkNoLocalData(ctx, n, true)
}

// listNodes returns every Node, by name.
func listNodes(ctx context.Context, api *kubeapi.Client) (map[string]autorepair.Node, error) {
	nodes := map[string]autorepair.Node{}
	for options := (metav1.ListOptions{Limit: nodePage}); ; {
		page, err := api.Core.Nodes().List(ctx, options)
		if err != nil {
			return nil, kubeapi.Classify(err)
		}
		for i := range page.Items {
			nodes[page.Items[i].Name] = autorepair.NodeOf(&page.Items[i])
		}
		if options.Continue = page.Continue; page.Continue == "" {
			return nodes, nil
		}
	}
}
