package rotate

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/kube/verify"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/state"
)

// tokenReloadTime covers the minute for which Kubernetes' client libraries cache a token that they have read from a file.
const tokenReloadTime = 70 * time.Second

// caRotation replaces the cluster's CAs and its service-account key.
type caRotation struct {
	task           *maintenance.Task
	round          string
	maxUnavailable int
}

// caStage is an edit of the state, which must reach every node before the next.
type caStage struct {
	phase engine.Phase
	title string
	// edit prepares the edit from the present state.
	edit func(state.Cluster) (func(*state.Cluster), error)
	// before, if set, adds what must be done after the nodes have the previous stage, and before the edit.
	before func()
}

func (r caRotation) stages() []caStage {
	trust := func(record state.Cluster) (func(*state.Cluster), error) {
		return keygen.TrustNewCAs(record, r.round, r.task.Operation.Env.NewSigningKey)
	}
	always := func(edit func(*state.Cluster)) func(state.Cluster) (func(*state.Cluster), error) {
		return func(state.Cluster) (func(*state.Cluster), error) { return edit, nil }
	}
	return []caStage{
		{phase: "trust", title: "Trust the old and the new CAs", edit: trust},
		{phase: "reissue", title: "Sign with the new CAs", edit: always(keygen.SignWithNewCAs)},
		{phase: "retire", title: "Trust only the new CAs", edit: always(keygen.RetireOldCAs), before: r.awaitNewTokens},
	}
}

// CA plans the replacement of the cluster's CAs and its service-account key. Workloads keep running, and every
// certificate and token that the old keys have signed is refused at the end.
func CA(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "rotate ca", target, rollout.Options{}, func(t *maintenance.Task) error {
		if err := cmp.Or(checkCAs(t, false), rollout.UnfinishedOperation(t.Store.Cluster())); err != nil || isRetry(t, state.CARound, opts) {
			return err
		}
		begun := state.CARound(new(t.Store.Cluster().Rotation)).Stage
		found, err := t.AdoptStoredFile(ctx, preflight.Request{KeepsAddons: true})
		if err != nil {
			return err
		}
		if begun > 0 {
			// A node may be down because an earlier run stopped in the middle of its restart.
			t.Health.Update(found, maintenance.SkipUnreachable)
		}
		if err := t.Health.RefuseIfAnyDown(t.Nodes()); err != nil {
			return err
		}
		r := caRotation{task: t, maxUnavailable: opts.MaxUnavailable}
		if r.round, err = openRound(t, state.CARound); err != nil {
			return err
		}
		r.describe()
		if t.Steps.EndAbandonedDrains(); begun == 0 {
			t.Steps.SafetySnapshot()
		}
		for i, stage := range r.stages() {
			if number := i + 1; number > begun {
				r.begin(number, stage)
			}
			if i+1 >= begun {
				r.reachNodes(stage.phase)
			}
		}
		t.Steps.EndRotation("rotated", state.CARound)
		t.Steps.Verify(verify.Options{})
		return nil
	})
}

func (r caRotation) describe() {
	p, record := r.task.Plan, r.task.Store.Cluster()
	alters := func(subject, text string) { p.AddChanges(plan.Change{Sign: plan.Alters, Subject: subject, Text: text}) }
	alters("CAs", "replace "+strings.Join(nodeconfig.RuntimeFor(record.Spec).CANames, ", ")+" in three stages: trust both, sign with the new, retire the old")
	if record.Spec.Swarm() {
		alters("nodes", "etcd, flanneld, and Docker with its containers restart in each stage, one node at a time")
		p.Warn("Every Docker client certificate stops working. Run `kcl docker-env` again afterwards.")
	} else {
		alters("service-account key", "replace it; every pod gets a new token")
		alters("nodes", "etcd, the control plane's pods, flanneld and the kubelets restart in each stage; other pods keep running")
		p.Warn("Every kubeconfig stops working, and so does every service account token that is kept outside the cluster. Run `kcl kubeconfig --merge` afterwards.",
			"A pod that reads its service account token only when it starts must be restarted afterwards.")
		if record.Spec.KubeletsRequestCertificates() {
			p.Warn("The kubelets request their serving certificates, which come with no cross-certificate. Restart the pods that verify them, such as metrics-server, afterwards.")
		}
		if record.Spec.ControlPlane.Count == 1 {
			p.Warn("The API is unavailable while its only server restarts.")
		}
	}
	if record.Rotation.CA.Stage == 0 && r.task.Operation.Env.Time().Sub(record.Rotation.SSH.Finished) > 24*time.Hour {
		p.Warn("Anyone who has an export or a copy of the state can log in to the nodes and read the new keys. To lock such a person out, " +
			"first remove their key from access.sshKeys and run `kcl rotate ssh`.")
	}
}

// begin adds the step that saves a stage's edit together with its number.
func (r caRotation) begin(number int, stage caStage) {
	if stage.before != nil {
		stage.before()
	}
	store, steps := r.task.Store, r.task.Steps
	steps.Phase = stage.phase
	due := func() bool { return store.Cluster().Rotation.CA.Stage < number }
	steps.Step(string(stage.phase), stage.title, engine.DoIf(due, "begin the stage "+string(stage.phase), func(context.Context) error {
		edit, err := stage.edit(store.Cluster())
		if err != nil {
			return err
		}
		return store.Update(func(c *state.Cluster) {
			edit(c)
			c.Rotation.CA.Stage = number
		})
	}))
}

func everyNode(inventory.Node) bool { return true }

// reachNodes adds the steps after which everything in the cluster runs with the state's present CAs.
func (r caRotation) reachNodes(phase engine.Phase) {
	steps, id := r.task.Steps, string(phase)
	steps.Phase = phase
	steps.On(id+"-files", "Certificates on the nodes", everyNode, converge.Builder.AddHosts)
	if r.task.Store.Cluster().Spec.Swarm() {
		return
	}
	steps.On(id+"-restart", "The control plane and the kubelets", everyNode, func(b converge.Builder) { r.restartKubernetes(b, r.round+"-"+id) })
	steps.On(id+"-addons", "The add-ons", everyNode, func(b converge.Builder) {
		b.FormerSigningKeys = b.Store.Cluster().Keys[state.ServiceAccountKey].Others()
		b.AddAll()
	})
}

// restartKubernetes restarts the control plane's pods one node at a time, and then the kubelets in batches.
func (r caRotation) restartKubernetes(b converge.Builder, round string) {
	var previous []*engine.Step
	for _, n := range b.Clients.ControlPlane() {
		api := b.Clients.Kubernetes.Machine(n).API
		step := b.NodeStep(n, "certs", "Control plane", engine.Sequence(engine.Once(kube.CertificatesRenewed(b.Clients.SSH(n.Name), round)), api.Check(kubeapi.ServerReady)))
		step.Timeout, previous = restartTimeout, []*engine.Step{step.After(previous...)}
	}
	record, api := b.Store.Cluster(), b.Clients.Kubernetes.Machine(b.Nodes[0]).API
	for _, batch := range rollout.Batches(rollout.Update, record.Nodes().Members, r.maxUnavailable) {
		var restarted []*engine.Step
		for _, n := range b.Clients.Named(batch.Names()) {
			check := kube.KubeletUsesCA(b.Clients.Kubernetes.Machine(n), n.Cluster, api, record.Keys[state.KubernetesCA])
			restarted = append(restarted, b.NodeStep(n, "kubelet", "Kubelet", check).After(previous...))
		}
		previous = restarted
	}
}

// awaitNewTokens keeps the old service-account key trusted until the pods have had time to read their new tokens.
func (r caRotation) awaitNewTokens() {
	if r.task.Store.Cluster().Spec.Swarm() {
		return
	}
	r.task.Steps.On("tokens", "Service account tokens", everyNode, func(b converge.Builder) {
		deadline := sync.OnceValue(func() time.Time { return time.Now().Add(tokenReloadTime) })
		read := b.Graph.Add(engine.Step{ID: "tokens-read", Title: "Pods have read their tokens", Timeout: 2 * tokenReloadTime})
		read.Check = func(context.Context) (engine.Verdict, error) {
			if time.Now().Before(deadline()) {
				return engine.Wait("pods to read their new tokens, which takes up to a minute"), nil
			}
			return engine.Done(""), nil
		}
		for _, n := range b.Nodes {
			step := b.NodeStep(n, "tokens", "New tokens", kube.TokensReplaced(b.Clients.SSH(n.Name), b.Store.Cluster().Keys[state.ServiceAccountKey].Others()))
			step.Fix = "Find that pod with `kubectl get pods -A -o custom-columns=NS:.metadata.namespace,NAME:.metadata.name,UID:.metadata.uid`, " +
				"delete it, and run the same command again."
			read.After(step)
		}
	})
}
