package kubeaddons

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// uninitialized is the taint that a node has from its registration until the cloud controller has found its server.
const uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"

func (b Installer) callingCloud() []addons.Addon {
	return slices.DeleteFunc(slices.Clone(b.Enabled), func(addon addons.Addon) bool { return !addon.CallsCloud() })
}

// BuildCloudConfig adds the steps that put the cloud credential and the cloud's CA certificate in the add-ons'
// Secret, and wait until each add-on runs with them. It does not use Machines.
func (b Installer) BuildCloudConfig() {
	config := b.cloudConfig(b.addStep(engine.Step{ID: "addon/api", Title: "API server", Check: b.API.Check(kubeapi.ServerReady),
		Fix: "See `kcl doctor`, then run the same command again."}))
	for _, addon := range b.callingCloud() {
		b.cloudAddon(addon, config)
	}
}

// cloudAddons adds the steps of the add-ons that call the cloud. untainted is the step, if any, after which other pods can be scheduled.
func (b Installer) cloudAddons(joinable, proxy *engine.Step, ready []*engine.Step) (steps, untainted []*engine.Step) {
	on := b.callingCloud()
	if len(on) == 0 {
		return nil, nil
	}
	config := b.cloudConfig(joinable)
	for _, addon := range on {
		step := b.cloudAddon(addon, config)
		if addon == addons.CloudController {
			steps = append(steps, step)
			step = b.nodesInitialized().After(step).After(ready...)
			untainted = []*engine.Step{step}
		} else {
			step.After(proxy).After(untainted...).After(ready...)
		}
		steps = append(steps, step)
	}
	if slices.ContainsFunc(on, func(a addons.Addon) bool { return a != addons.CinderCSI }) {
		steps = append(steps, b.balancerMembers().After(ready...))
	}
	return steps, untainted
}

func (b Installer) cloudAddon(addon addons.Addon, config engine.Out[addons.Inputs]) *engine.Step {
	step := b.addonStep(addon, "", addon.Title())
	inputs := engine.Input(step, config)
	step.Check = b.installed(&rollout{addon: addon}, func(context.Context) (addons.Inputs, error) { return inputs(), nil })
	return step
}

// nodesInitialized is a separate step, so that its timeout starts only when the slowest node is Ready.
func (b Installer) nodesInitialized() *engine.Step {
	pods := &rollout{addon: addons.CloudController}
	parts := []engine.Check{engine.Once(b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		return b.initialized(ctx, api, pods)
	}))}
	for _, m := range b.Machines {
		// The controller has just set the zone and instance type labels, which the cluster file may set too.
		if len(m.Labels) > 0 {
			parts = append(parts, engine.Once(b.API.Check(kube.LabelsAndTaintsSet(b.Cluster, m.Node, m.Former))))
		}
	}
	return b.addStep(engine.Step{
		ID: "addon/nodes-initialized", Title: "Nodes initialized", Timeout: engine.DefaultTimeout + time.Duration(len(parts))*time.Second,
		Fix:   "See `kubectl -n kube-system logs -l " + pods.addon.Selector() + "`, then run the same command again.",
		Check: engine.Sequence(parts...),
	})
}

// initialized waits for the cloud controller to clear the taint of every node.
func (b Installer) initialized(ctx context.Context, api *kubeapi.Client, pods *rollout) (engine.Verdict, error) {
	list, err := api.Core.Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Verdict{}, kubeapi.Classify(err)
	}
	tainted := map[string]bool{}
	for _, n := range list.Items {
		tainted[n.Name] = slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitialized })
	}
	i := slices.IndexFunc(b.Machines, func(m kube.Machine) bool { return tainted[m.Server] })
	if i < 0 {
		return engine.Done(""), nil
	}
	controller, err := pods.addon.Workloads(b.Cluster)
	if err != nil {
		return engine.Verdict{}, err
	}
	w, err := readWorkload(ctx, api, controller[0])
	if err != nil {
		return engine.Verdict{}, err
	}
	w.awaited = "the cloud controller to clear the taint " + uninitialized + " of " + b.Machines[i].Server
	return pods.await(ctx, api, w)
}

// balancerMembers chooses the nodes that load balancers use. It runs once the nodes are Ready, so that there are members at all times.
func (b Installer) balancerMembers() *engine.Step {
	var parts []engine.Check
	for _, m := range b.Machines {
		if m.ControlPlane {
			parts = append(parts, b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
				return balancerLabelSet(ctx, api, b.Cluster, m.Node)
			}))
		}
	}
	parts = append(parts, func(context.Context) (engine.Verdict, error) {
		if kubeadm.HasNoWorkers(b.Cluster) {
			return engine.Done("the control plane"), nil
		}
		return engine.Done("the workers"), nil
	})
	return b.addStep(engine.Step{ID: "addon/balancer-members", Title: "Load balancers' members", Check: engine.Sequence(parts...)})
}

// balancerLabelSet checks that a control-plane node has the label that excludes it from load balancers, unless there are no workers.
func balancerLabelSet(ctx context.Context, api *kubeapi.Client, cluster *spec.Cluster, n spec.Node) (engine.Verdict, error) {
	const label = corev1.LabelNodeExcludeBalancers
	if _, usersOwn := n.Labels[label]; usersOwn {
		return engine.Done(""), nil
	}
	found, err := api.Node(ctx, n.Server)
	if err != nil || found == nil {
		return engine.Wait("%s to register", n.Server), err
	}
	setLabel := func(value any) func(context.Context) error {
		return api.PatchNode(found, map[string]any{"labels": map[string]any{label: value}}, map[string]any{})
	}
	switch _, excluded := found.Labels[label]; {
	case excluded && kubeadm.HasNoWorkers(cluster):
		return engine.Change("let load balancers send traffic to "+n.Server, setLabel(nil)), nil
	case !excluded && !kubeadm.HasNoWorkers(cluster):
		return engine.Change("keep load balancers' traffic off "+n.Server, setLabel("")), nil
	}
	return engine.Done(""), nil
}

const (
	// ConfigEdited says that the Secret with cloud.conf has drifted.
	ConfigEdited = "the Secret kube-system/" + addons.ConfigSecret + " was edited in the cluster"
	// ConfigEditedFix says how to resolve that drift.
	ConfigEditedFix = "Copy what you want to keep of it to addons.cloudConfig, run `kubectl -n kube-system delete secret " + addons.ConfigSecret +
		"`, and run `kcl apply`, or `kcl create` again if that has not finished."
)

func configSecret() kubeapi.Ref { return kubeapi.Secret.InSystem(addons.ConfigSecret) }

// LiveConfig is the Secret with cloud.conf, as the cluster has it.
type LiveConfig struct {
	Exists bool
	// written is the digest of the data that kcl last wrote, and actual is the digest of the data that the Secret holds.
	written, actual string
	uid, version    string
}

// Edited reports whether somebody else has changed it.
func (c LiveConfig) Edited() bool { return c.Exists && c.actual != c.written }

// ReadCloudConfig reads the Secret. saved is the digest in the state, which is used if the Secret was replaced and has lost its annotation.
func ReadCloudConfig(ctx context.Context, objects *kubeapi.Objects, saved string) (LiveConfig, error) {
	var live addons.Object
	found, err := objects.Get(ctx, configSecret(), &live.Object)
	return LiveConfig{
		Exists: found, written: cmp.Or(live.GetAnnotations()[kubeapi.KclManager.Annotation()], saved), actual: kubeapi.Digest(live.Object["data"]),
		uid: string(live.GetUID()), version: live.GetResourceVersion(),
	}, err
}

// cloudConfig adds the step that keeps the Secret up to date. Its output is what the add-ons are rendered from.
func (b Installer) cloudConfig(after *engine.Step) engine.Out[addons.Inputs] {
	step := b.addStep(engine.Step{ID: "addon/cloud-config", Title: "cloud.conf"}).After(after)
	var (
		in         = addons.Inputs{Cluster: b.Cluster, APIHost: kubeadm.APIName, APIPort: kubeadm.APIPort}
		configured = engine.Once(func(ctx context.Context) (_ engine.Verdict, err error) {
			in.Config, err = b.Configure(ctx)
			return engine.Done(""), err
		})
		proxy = b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			if secret := in.Config.ProxySecret(); secret != nil {
				return api.Objects.Applied(ctx, kubeapi.KclManager, secret)
			}
			return engine.Done(""), nil
		})
		written = b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			live, err := ReadCloudConfig(ctx, api.Objects, b.Record.ConfigDigest())
			if err != nil {
				return engine.Verdict{}, err
			}
			// A re-created Secret has a new UID, which restarts the pods that read the old one.
			in.Salt = live.uid
			return writeConfig(api.Objects, b.Record, live, in.Config.Secret())
		})
	)
	return engine.Output(step, func(ctx context.Context) (addons.Inputs, engine.Verdict, error) {
		verdict, err := engine.Sequence(configured, proxy, written)(ctx)
		return in, verdict, err
	})
}

func writeConfig(objects *kubeapi.Objects, record Record, live LiveConfig, secret *addons.Object) (engine.Verdict, error) {
	wanted := kubeapi.Digest(secret.Object["data"])
	switch {
	case live.Edited() && live.written == wanted:
		return engine.Done("edited in the cluster, and kept"), nil
	case live.Exists && live.written == wanted:
		return engine.Done(""), record.ConfigWritten(wanted)
	case live.Edited() && live.actual != wanted:
		return engine.Verdict{}, failure.New(failure.Refused, "%s, and what kcl would write there has changed too", ConfigEdited).WithFix("%s", ConfigEditedFix)
	}
	return engine.Change("write "+addons.Name(secret), func(ctx context.Context) error {
		// The Secret has no edit to lose, and the resource version makes sure that it has gained none since it was read.
		secret.SetResourceVersion(live.version)
		return objects.Apply(ctx, kubeapi.KclManager, configSecret(), secret, wanted, true)
	}), nil
}
