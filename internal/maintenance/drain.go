package maintenance

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/state"
)

// downDrainTime is how long the pods of a node that is not Ready get to be evicted. It is then taken out of service regardless.
const downDrainTime = 30 * time.Second

// DrainPurpose says what follows a drain.
type DrainPurpose int

// The purposes of a drain.
const (
	ForUpdate DrainPurpose = iota
	ForReboot
	ForRemoval
)

// inService reports whether no operation has taken the node out of service. A reboot does not drain again a node that it has begun on.
func (p DrainPurpose) inService(n inventory.Node) bool {
	return n.Member.Stage == "" && (p != ForReboot || n.Member.BootID == "")
}

// Drain adds the steps after which the named nodes may go down, and returns the last of them. The builder must have those nodes.
func (t *Task) Drain(b converge.Builder, purpose DrainPurpose, names []string, after ...*engine.Step) []*engine.Step {
	// The builder leaves out the nodes that are down, and they count too.
	all := inventory.Nodes(t.Store)
	// A node whose join was interrupted may already run pods.
	mayRunPods := func(n inventory.Node) bool {
		return purpose.inService(n) || purpose == ForRemoval && n.IsJoining() && slices.Contains(names, n.Name)
	}
	d := newDrain(inventory.Where(all, mayRunPods), names, t.Health.Down, t.Options.Force)
	if len(d.nodes) == 0 {
		return after
	}
	if t.IsUnattended() {
		// The agent removes only nodes that are down, or whose pods the Cluster Autoscaler has already found room for.
		d.required = nil
	}
	via := OtherControlPlaneNode(b.Clients, names)
	healthy := func(id string, check engine.Check) *engine.Step {
		if first := d.nodes[0]; first.RunsEtcd() && purpose != ForRemoval && t.Health.API != nil {
			check = engine.Sequence(check, b.Clients.Etcd.CheckMember(first, (*etcd.Client).CanStop))
		}
		return b.Graph.Add(engine.Step{
			ID: id, Title: "The other nodes are healthy", Check: check,
			Fix: "kcl does not take another node out of service while a node is down. See `kcl doctor` and `kcl repair`, then run the same command again.",
		})
	}
	first := healthy("healthy", b.Clients.WithAdmin(via, d.mayBegin)).After(after...)
	if len(all) == 1 {
		// The pods of a cluster's only node have nowhere to go.
		return []*engine.Step{first}
	}
	last := healthy("still-healthy", b.Clients.WithAdmin(via, d.mayEnd))
	for _, n := range d.nodes {
		timeout := cmp.Or(t.Options.DrainTimeout, rollout.DefaultDrainTimeout)
		if _, wasDown := d.wasDown[n.Name]; wasDown {
			// A short --drain-timeout must not fail the drain of a node that is down.
			timeout = max(timeout, 2*downDrainTime)
		}
		step := b.NodeStep(n, "drain", "Drain", b.Clients.WithAdmin(via, d.drained(n))).After(first)
		if step.Timeout = timeout; len(d.nodes) > 1 {
			// The nodes of a batch may have to take turns under one PDB. They get the time that they would have had
			// one after another, for as long as any of them makes progress.
			step.Timeout, step.Check = timeout*time.Duration(len(d.nodes)), d.whileBatchProgresses(timeout, step.Check)
		}
		step.Fix = "If a pod is named, make room for it on another node or relax its PodDisruptionBudget, or pass --force, which deletes the pod. Otherwise see `kcl doctor`. " +
			"Then run the same command again. A node that was cordoned accepts no new pods until then, or until the next `kcl repair`."
		last.After(step)
	}
	return []*engine.Step{last}
}

// OtherControlPlaneNode returns the node whose API to use. It is none of the named ones, if there is a choice.
func OtherControlPlaneNode(clients *connect.Clients, names []string) inventory.Node {
	return append(inventory.Where(clients.ControlPlane(), func(n inventory.Node) bool { return !slices.Contains(names, n.Name) }), clients.Nodes[0])[0]
}

// UncordonStep adds the step that lets pods be scheduled on a node again.
func UncordonStep(b converge.Builder, n inventory.Node) *engine.Step {
	return b.NodeStep(n, "uncordon", "Uncordon", b.Clients.WithAdmin(b.Nodes[0], func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
		return api.Uncordoned(ctx, n.Server)
	}))
}

// EndAbandonedDrains returns to service the nodes that an earlier run has cordoned and then given up, so that they are not
// out of service beside the nodes that this run drains or restarts. It leaves those that this run goes on with.
func (s *Steps) EndAbandonedDrains(resumed ...string) {
	all := inventory.Nodes(s.task.Store)
	abandoned := inventory.Where(all, func(n inventory.Node) bool {
		return n.Member.Stage == "" && slices.Contains(s.task.Health.Cordoned, n.Name) && !slices.Contains(resumed, n.Name)
	})
	canUncordon := func(n inventory.Node) bool { return n.ControlPlane && s.task.Health.IsHealthyMember(n) }
	if len(abandoned) == 0 || !slices.ContainsFunc(all, canUncordon) {
		return
	}
	names := inventory.Names(abandoned)
	s.On("uncordon", "Uncordon "+strings.Join(names, ", "), canUncordon, func(b converge.Builder) {
		// Pods may come back to the nodes, so a reboot that resumes must drain them again.
		noted := b.Graph.Add(InventoryStep(b.Store, "an unfinished reboot must drain again", func(nodeList *state.Inventory) {
			for _, name := range names {
				nodeList.Find(name).BootID = ""
			}
		}))
		for _, n := range abandoned {
			UncordonStep(b, n).After(noted)
		}
	})
}

// drain takes a batch of nodes out of service. It reads the cluster's health when its turn comes, and again after the
// pods have left, and takes no healthy node away while one of the same role is down.
type drain struct {
	force bool
	// nodes are those of the batch that are still in service, and required must be Ready before a healthy one of them goes.
	// The batch is among the required nodes.
	nodes, required []inventory.Node
	// wasDown holds, by name, the nodes that were down when the operation was planned.
	wasDown map[string]rollout.NodeFault
	// down holds, by name, the nodes of the batch that are not Ready now. The first step fills it.
	down map[string]bool
	// lastProgress is when a node of the batch was last cordoned, or a pod last evicted from one.
	lastProgress atomic.Pointer[time.Time]
}

// newDrain does not wait for a node of the other role that was down already: new settings that fix a worker must pass
// through the control plane first, and a worker's pods do not depend on one control-plane node.
func newDrain(inService []inventory.Node, names []string, wasDown map[string]rollout.NodeFault, force bool) *drain {
	d := &drain{force: force, wasDown: wasDown, nodes: inventory.Where(inService, func(n inventory.Node) bool { return slices.Contains(names, n.Name) })}
	d.required = inventory.Where(inService, func(n inventory.Node) bool {
		_, down := wasDown[n.Name]
		return len(d.nodes) > 0 && (!down || n.ControlPlane == d.nodes[0].ControlPlane)
	})
	return d
}

func (d *drain) mayBegin(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
	found, err := api.Nodes(ctx)
	d.down = map[string]bool{}
	for _, n := range d.nodes {
		// With no answer from the API, only a node that is known to be broken may proceed: its update may be the fix.
		fault, wasDown := d.wasDown[n.Name]
		if err != nil && !wasDown {
			return engine.Verdict{}, err
		}
		// A node whose server is gone shows as Ready for a little longer.
		d.down[n.Name] = !found[n.Server].Ready || wasDown && fault.ServerStatus == ""
	}
	return d.othersAreReady(found), nil
}

func (d *drain) mayEnd(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
	if !d.takesHealthyNode() {
		return engine.Done(""), nil
	}
	found, err := api.Nodes(ctx)
	return d.othersAreReady(found), err
}

func (d *drain) takesHealthyNode() bool {
	return slices.ContainsFunc(d.nodes, func(n inventory.Node) bool { return !d.down[n.Name] })
}

func (d *drain) othersAreReady(found map[string]health.NodeState) engine.Verdict {
	for _, n := range d.required {
		takesAnother := slices.ContainsFunc(d.nodes, func(other inventory.Node) bool { return other.Name != n.Name && !d.down[other.Name] })
		if status := found[n.Server]; !status.Ready && takesAnother {
			return engine.Wait("%s to be Ready (%s)", n.Name, cmp.Or(status.Reason, "the cluster does not list it"))
		}
	}
	return engine.Done("")
}

// whileBatchProgresses makes a node's drain time out once the whole batch has made no progress for that long.
func (d *drain) whileBatchProgresses(limit time.Duration, check engine.Check) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		d.lastProgress.CompareAndSwap(nil, new(time.Now()))
		verdict, err := check(ctx)
		return verdict.StalledSince(*d.lastProgress.Load(), limit).Then(func() { d.lastProgress.Store(new(time.Now())) }), err
	}
}

// drained evicts what it can from a node that is not Ready. The pods there serve nobody, so nothing that blocks their eviction stops the run.
func (d *drain) drained(n inventory.Node) func(context.Context, orchestrator.Admin) (engine.Verdict, error) {
	deadline := sync.OnceValue(func() time.Time { return time.Now().Add(downDrainTime) })
	return func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
		verdict, err := api.Drained(ctx, n.Server, d.force)
		if d.down[n.Name] && ctx.Err() == nil && (err != nil || !verdict.IsDone() && time.Now().After(deadline())) {
			return engine.Done("it is down, and not all of its pods could be evicted"), nil //nolint:nilerr // See above.
		}
		return verdict, err
	}
}

// PreviewDrains fails now if a drain would be refused, and adds to the plan the data that is lost with each node and what will block
// its drain. Any other error is left to the run. It takes the number of nodes in the cluster, because a single node is not drained.
func (t *Task) PreviewDrains(ctx context.Context, purpose DrainPurpose, names []string, clusterSize int) error {
	api, nodes := t.Health.API, t.Cluster.Clients.Named(names)
	if api == nil || clusterSize == 1 {
		return nil
	}
	inService := inventory.Where(nodes, func(n inventory.Node) bool { return purpose.inService(n) && !t.Health.IsDown(n) })
	_, errs := parallel.Map(inService, func(n inventory.Node) (engine.Verdict, error) { return api.Drained(ctx, n.Server, t.Options.Force) })
	for _, err := range errs {
		if failure.Is(err, failure.Refused) {
			return err
		}
	}
	found, errs := parallel.Map(nodes, func(n inventory.Node) (kubeapi.NodeData, error) { return api.NodeData(ctx, n.Server) })
	for i, n := range nodes {
		if errs[i] != nil {
			t.Plan.Warn(fmt.Sprintf("The data on %s could not be listed (%v). The run checks again before it deletes a server.", n.Name, errs[i]))
		}
		t.Plan.Changes = withNodeData(t.Plan.Changes, n.Name, found[i], t.Options.Force)
	}
	return ctx.Err()
}

// withNodeData lists the data under the node's line. Each local PersistentVolume of a node that is removed is a destructive
// change of its own, which no command requests by itself.
func withNodeData(changes []plan.Change, node string, data kubeapi.NodeData, force bool) []plan.Change {
	i := slices.IndexFunc(changes, func(c plan.Change) bool { return c.Subject == node && c.Sign != plan.Adds })
	if i < 0 {
		return changes
	}
	line, blocks := &changes[i], "the drain will wait, because no eviction is currently allowed by PodDisruptionBudget "
	if force {
		blocks = "--force overrides PodDisruptionBudget "
	}
	if !line.Destructive {
		data.HostPaths, data.Volumes = nil, nil
	}
	line.Details = slices.Concat(line.Details, plan.FirstFew("loses hostPath ", data.HostPaths), plan.FirstFew("loses emptyDir ", data.EmptyDirs), plan.FirstFew(blocks, data.BlockingPDBs))
	var volumes []plan.Change
	for _, v := range data.Volumes {
		volumes = append(volumes, plan.Change{
			Sign: plan.Removes, Subject: volumeSubject(v), Text: "the data of claim " + v.Claim + " is on the disk of " + node, Destructive: true, LastResort: line.LastResort,
		})
	}
	return slices.Insert(changes, i+1, volumes...)
}

func volumeSubject(v kubeapi.LocalVolume) string { return "PersistentVolume " + v.Name }

// VolumeLossConfirmed stops the run if the node holds a local PersistentVolume or a data volume whose loss the user has not agreed to.
func (t *Task) VolumeLossConfirmed(n inventory.Node) func(context.Context, orchestrator.Admin) (engine.Verdict, error) {
	return func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
		if t.Planning {
			return engine.Done(""), nil // The plan names those losses, and the user has yet to see it.
		}
		data, err := api.NodeData(ctx, n.Server)
		for _, v := range data.Volumes {
			err = cmp.Or(err, t.Operation.MayDestroy(volumeSubject(v), fmt.Sprintf("delete %s, whose disk holds PersistentVolume %s of claim %s", n.Name, v.Name, v.Claim)))
		}
		return engine.Done(""), cmp.Or(err, t.mayLoseVolumes(n))
	}
}
