package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/agent/autorepair"
	"example.com/kcl/internal/agent/externalgrpc"
	"example.com/kcl/internal/agent/nodegroups"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/scale"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// scaler carries out the Cluster Autoscaler's requests, and finishes what any leader has left undone in a pool.
type scaler struct {
	*leader
	// retries is keyed by pool, so that a pool that keeps failing holds up no other.
	retries map[string]*retry
	// turn is the index of the pool to look at first.
	turn int
}

// work resizes one pool, if any is due, and reports whether it has run an operation.
func (s *scaler) work(ctx context.Context, latest snapshot) bool {
	record := latest.store.Cluster()
	for range record.Spec.Workers {
		s.turn = (s.turn + 1) % len(record.Spec.Workers)
		pool := record.Spec.Workers[s.turn]
		if s.retries[pool.Name] == nil {
			s.retries[pool.Name] = &retry{}
		}
		request := s.groups.Pending(pool.Name)
		if (!request.IsEmpty() || isUnfinished(record, pool)) && s.retries[pool.Name].isDue() {
			return s.resize(ctx, latest, request)
		}
	}
	return false
}

// isUnfinished reports whether an operation of the agent has left a pool with another size than the state asks for, or with a node
// on its way. A node that is still picked may have been cordoned for a replacement that was then given up.
func isUnfinished(record state.Cluster, pool spec.Pool) bool {
	size, changing := 0, false
	for _, m := range record.Nodes().Members {
		if m.Pool == pool.Name {
			size, changing = size+1, changing || m.Stage != "" || m.Picked
		}
	}
	return record.Nodes().Command == state.AgentCommand && (changing || size != pool.Count)
}

func (s *scaler) resize(ctx context.Context, latest snapshot, request nodegroups.Request) (ran bool) {
	op, err := s.plan(ctx, latest, request.Remove, func(ctx context.Context, env session.Env, target operation.Target) (*operation.Operation, error) {
		target.Admit = func(store *state.Store) error { return cmp.Or(admit(store), s.recheckRemovals(ctx, store, request)) }
		return scale.Resize(ctx, env, target, request.Pool, request.Add)
	})
	if err != nil {
		s.declined(ctx, latest, request, err)
		return false
	}
	s.groups.Take(request, op.Store)
	changes := describeChanges(op.Plan)
	s.recorder.notef("Scaling", "", "Resizing pool %s: %s.", request.Pool, changes)
	switch err = s.execute(ctx, op, "resizing pool "+request.Pool); {
	case err == nil:
		s.succeeded(op.Store.Cluster(), request.Pool)
		s.recorder.notef("Scaled", "", "Pool %s now has %s.", request.Pool, countNodes(len(nodesOf(op.Store, request.Pool))))
	case ctx.Err() == nil:
		s.recorder.warnf("ScaleFailed", "", "Could not resize pool %s (%s): %s", request.Pool, changes, explain(err))
		if !s.giveUpOnJoins(ctx, op.Store, request.Pool, err) {
			s.retries[request.Pool].failed()
		}
	}
	return true
}

// succeeded ends a pool's back-off, unless the pool would be due again at once.
func (s *scaler) succeeded(record state.Cluster, pool string) {
	if slices.ContainsFunc(record.Spec.Workers, func(p spec.Pool) bool { return p.Name == pool && isUnfinished(record, p) }) {
		s.retries[pool].failed()
	} else {
		*s.retries[pool] = retry{}
	}
}

var errRequestChanged = failure.Refuse("", "a node must be kept")

// recheckRemovals drops from a request the nodes that have been put to use again while it waited.
func (s *scaler) recheckRemovals(ctx context.Context, store *state.Store, request nodegroups.Request) (err error) {
	for _, n := range nodesOf(store, request.Pool) {
		if !slices.Contains(request.Remove, n.Name) || n.Member.Stage == state.Leaving {
			continue
		}
		if refusal := s.mayRemove(ctx, n); failure.Is(refusal, failure.Refused) {
			s.groups.Take(nodegroups.Request{Pool: request.Pool, Remove: []string{n.Name}}, store)
			err = errRequestChanged
		} else if refusal != nil {
			return refusal
		}
	}
	return err
}

// declined handles a request for which no operation could be planned.
func (s *scaler) declined(ctx context.Context, latest snapshot, request nodegroups.Request, err error) {
	switch quota, isQuota := errors.AsType[*reconcile.QuotaError](err); {
	case ctx.Err() != nil, errors.Is(err, errRequestChanged):
	case mustWait(latest, err):
		s.recorder.warnf("Waiting", "", "Pool %s is not resized yet: %s", request.Pool, explainWait(err))
		s.retries[request.Pool].wait()
	case isQuota && request.Add > 0:
		// The nodes that fit are added at the next turn.
		refused := request.Add - request.Add*quota.Left()/quota.Needed
		s.recorder.warnf("QuotaExceeded", "", "Pool %s cannot get %s: %s", request.Pool, countNodes(refused), explain(err))
		s.groups.Fail(nodegroups.Request{Pool: request.Pool, Add: refused}, s.instanceError(err))
	default:
		s.recorder.warnf("ScaleDeclined", "", "Pool %s is not resized: %s", request.Pool, explain(err))
		if failure.Is(err, failure.Refused) {
			// The autoscaler asks again, if it still wants the pool smaller.
			s.groups.Take(nodegroups.Request{Pool: request.Pool, Add: min(request.Add, 0), Remove: request.Remove}, latest.store)
		}
		s.retries[request.Pool].failed()
	}
}

// giveUpOnJoins turns the nodes that a failed run could not add into failed instances, and reports whether there were any.
// The next operation removes them, and finishes adding the others. A node that is Ready is never given up.
func (s *scaler) giveUpOnJoins(ctx context.Context, store *state.Store, poolName string, cause error) bool {
	record, spare := store.Cluster(), 0
	for _, pool := range record.Spec.Workers {
		if pool.Name == poolName && pool.IsAutoscaled() {
			spare = pool.Count - pool.Autoscale.Min
		}
	}
	joining := inventory.Where(nodesOf(store, poolName), func(n inventory.Node) bool { return n.IsJoining() && !n.Member.Picked })
	if spare == 0 || len(joining) == 0 {
		return false
	}
	// If the cloud or the API does not answer, that is the likely cause, and no node is to blame.
	project, err := logIn(ctx, s.config, record)
	if err != nil {
		return false
	}
	latest, _ := s.source.current()
	servers, serversErr := project.Compute.Statuses(ctx, resource.OwnerOf(record))
	nodes, nodesErr := listNodes(ctx, latest.api)
	if serversErr != nil || nodesErr != nil {
		return false
	}
	// One failure ends the waits of all nodes, so only those that are worst off are blamed.
	joining = inventory.Where(joining, func(n inventory.Node) bool { return !nodes[n.Server].Ready })
	for _, status := range []string{"ERROR", ""} {
		if worst := inventory.Where(joining, func(n inventory.Node) bool { return servers[n.Name].Status == status }); len(worst) > 0 {
			joining = worst
			break
		}
	}
	s.groups.Update(store, s.hold(nil))
	s.groups.Fail(nodegroups.Request{Pool: poolName, Remove: inventory.Names(joining[:min(len(joining), spare)])}, s.instanceError(cause))
	return len(joining) > 0
}

// instanceError tells the autoscaler why a node could not be added. Nova, Neutron and Cinder give these causes no code.
func (s *scaler) instanceError(cause error) *externalgrpc.InstanceError {
	described := &externalgrpc.InstanceError{Code: "CreateFailed", Message: s.recorder.clean(cause.Error()), Class: externalgrpc.OtherError}
	switch text := strings.ToLower(cause.Error()); {
	case strings.Contains(text, "no valid host"):
		described.Code, described.Class = "NoValidHost", externalgrpc.OutOfResources
	case strings.Contains(text, "quota"):
		described.Code, described.Class = "QuotaExceeded", externalgrpc.OutOfResources
	}
	return described
}

// mayRemove answers the autoscaler at once, which then returns a node that must stay to service.
func (s *scaler) mayRemove(ctx context.Context, n inventory.Node) error {
	latest, _ := s.source.current()
	found, err := latest.api.Node(ctx, n.Server)
	switch {
	case err != nil:
	case found != nil && autorepair.NodeOf(found).Ready && !slices.ContainsFunc(found.Spec.Taints, isDeletionTaint):
		err = failure.Refuse("", "it is in service, and the autoscaler has not tainted it for deletion")
	case found != nil && autorepair.NodeOf(found).Ready:
		// The autoscaler has its own rule for hostPath, and has evicted those pods by now.
		err = s.checkNoLocalData(ctx, n, false)
	case found != nil && metav1.HasAnnotation(found.ObjectMeta, autorepair.Annotation):
		err = failure.Refuse("Remove the annotation if the node may be removed.", "it is down and has the annotation %s", autorepair.Annotation)
	default:
		err = s.checkNoLocalData(ctx, n, true)
	}
	if err != nil {
		s.recorder.warnf("ScaleDeclined", n.Name, "%s is not removed: %s", n.Name, explain(err))
	}
	return err
}

func isDeletionTaint(t corev1.Taint) bool { return t.Key == externalgrpc.DeletionTaint }

func nodesOf(store state.Reader, pool string) []inventory.Node {
	return inventory.Where(inventory.Nodes(store), func(n inventory.Node) bool { return n.Pool == pool })
}

func describeChanges(p plan.Plan) string {
	names := map[string][]string{}
	for _, change := range p.Changes {
		names[change.Sign] = append(names[change.Sign], change.Subject)
	}
	var parts []string
	for _, verb := range [][2]string{{plan.Adds, "add "}, {plan.Removes, "remove "}} {
		if subjects := names[verb[0]]; len(subjects) > 0 {
			parts = append(parts, verb[1]+strings.Join(plan.FirstFew("", subjects), ", "))
		}
	}
	return cmp.Or(strings.Join(parts, "; "), "keep the nodes that it has")
}

func countNodes(count int) string {
	if count == 1 {
		return "1 node"
	}
	return fmt.Sprint(count, " nodes")
}
