package power

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/statesync"
)

// certificateMargin is the remaining lifetime below which a start renews kubeadm's certificates without waiting for the node's timer.
const certificateMargin = 24 * time.Hour

// Start plans starting the control plane and then the workers. It replaces the certificates that have expired meanwhile, and verifies the cluster.
func Start(ctx context.Context, env session.Env, target operation.Target) (*operation.Operation, error) {
	selected, err := env.Resolve()
	if err == nil && selected.Store == nil && len(selected.Candidates) == 0 {
		return startServers(ctx, env, target.DryRun, env.NoState(selected), "`kcl recover %[1]s`, and then `kcl start %[1]s`")
	}
	target.AllowStopped = true
	op, err := maintenance.Begin(ctx, env, plan.Start, target, rollout.Options{}, func(t *maintenance.Task) error { return addStart(ctx, t) })
	if errors.Is(err, statesync.ErrOutdated) {
		return startServers(ctx, env, target.DryRun, err, "`kcl start %s` again")
	}
	return op, err
}

func addStart(ctx context.Context, t *maintenance.Task) error {
	file, err := t.Revise(func(*spec.Cluster) {})
	if err != nil {
		return err
	}
	if err := t.Adopt(ctx, preflight.Request{File: file, KeepsAddons: true}); err != nil {
		return err
	}
	board := switchboard{compute: t.Project.Compute, owner: resource.OwnerOf(t.Store.Cluster())}
	servers, err := board.compute.Statuses(ctx, board.owner)
	if err != nil {
		return err
	}
	t.Health.Down = map[string]rollout.NodeFault{}
	for _, n := range t.Nodes() {
		if status := servers[n.Name].Status; status == "" || status == "ERROR" || !n.IsMember() {
			t.Health.Down[n.Name] = rollout.NodeFault{Reason: "it has no server that can start", Unreachable: true, Skipped: true}
			t.Plan.Warn(n.Name + " has no server that can start. Run `kcl repair` afterwards.")
		}
	}
	if off := inventory.Where(t.Nodes(), func(n inventory.Node) bool { return resource.IsOff(servers[n.Name].Status) }); len(off) > 0 {
		t.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: inventory.Summarize(off), Text: "start, the control plane first, and replace any certificate that has expired"})
	}
	controlPlane, workers := byRole(t.Nodes())
	t.Steps.Beside(steps("start", "Start", controlPlane, board.on)...)
	t.Steps.On("control-plane", "The control plane", t.Health.IsUsableControlPlane, func(b converge.Builder) {
		for _, n := range b.Nodes {
			b.NodeStep(n, "api", "API", b.Clients.WithAdmin(n, apiAnswers)).After(addBoot(b, n))
		}
	})
	t.Steps.Beside(steps("start", "Start", workers, board.on)...)
	t.Steps.On("workers", "The workers", t.Health.IsUsable, func(b converge.Builder) {
		for _, n := range inventory.Where(b.Nodes, maintenance.IsWorker) {
			addBoot(b, n)
		}
	})
	t.Steps.Converge("nodes", "The nodes", t.Health.IsUsable)
	t.Steps.Verify(verify.Options{})
	t.Plan.Verifies = true
	return nil
}

func apiAnswers(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
	if _, err := api.Nodes(ctx); err != nil {
		return engine.Wait("the API to answer (%v)", err), nil
	}
	return engine.Done(""), nil
}

// addBoot adds the step that waits for a node to boot, and replaces those of its certificates that have expired.
func addBoot(b converge.Builder, n inventory.Node) *engine.Step {
	ssh := b.Clients.SSH(n.Name)
	checks := []engine.Check{engine.Once(ssh.Keys.Contact(b.Store, n.Distro.SSHUnit))}
	if b.Clients.Kubernetes != nil {
		checks = append(checks, kube.KubeletClientCertValid(ssh, n.Server, b.Store.Cluster().Keys[state.KubernetesCA]))
	}
	if b.Clients.Orchestrator.StaticPods(n) != nil {
		checks = append(checks, controlPlaneCertificatesValid(ssh))
	}
	step := b.NodeStep(n, "boot", "Boot", engine.Sequence(checks...))
	step.Timeout, step.Fix = n.BootTimeout(), "See `kcl logs "+n.Name+" --console`. Then run the same command again, or `kcl repair`."
	return step
}

func controlPlaneCertificatesValid(ssh *node.Client) engine.Check {
	return engine.Once(func(ctx context.Context) (engine.Verdict, error) {
		found, err := kube.Certificates(ctx, ssh)
		for _, pair := range found {
			if expires, _ := pair.Expires(); time.Until(expires) < certificateMargin {
				return kube.CertificatesRenewed(ssh, "start-"+spec.Digest(pair.Cert))(ctx)
			}
		}
		return engine.Done(""), err
	})
}

// startServers is for a machine that lacks the latest state, which only the control plane can give it. next says, for a cluster's name, what to run then.
// lack is the error for a cluster whose servers are all on.
func startServers(ctx context.Context, env session.Env, dryRun bool, lack error, next string) (*operation.Operation, error) {
	return operation.Find(ctx, env, plan.Start, dryRun, func(f *operation.Finder) error {
		if err := f.IdentifyExisting(ctx); err != nil {
			return err
		}
		if _, _, err := f.Lock(ctx); err != nil {
			return err
		}
		board := switchboard{compute: f.Project.Compute, owner: f.Owner}
		servers, err := board.compute.Statuses(ctx, f.Owner)
		if err == nil && !slices.ContainsFunc(slices.Collect(maps.Values(servers)), func(s resource.ServerStatus) bool { return s.Stopped || resource.IsOff(s.Status) }) {
			return lack
		}
		for _, step := range steps("start", "Start", slices.Sorted(maps.Keys(servers)), board.on) {
			step.Phase = plan.Start
			f.Op.Graph.Add(step)
		}
		f.Op.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "servers", Text: "start the servers that are off, because this machine lacks the cluster's latest state"})
		f.Op.Finish = func(context.Context) error {
			return failure.New(failure.Failed, "the servers of cluster %s are on, but this machine lacks the state with which to verify it", f.Owner.Name).
				WithFix("When they have booted, run "+next+".", f.Owner.Name)
		}
		return err
	})
}
