package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/pki"
)

// uninitialized is on a node from when it registers until the cloud controller has found its server.
const uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"

// Addons is what a cluster gets beside kube-proxy and CoreDNS.
type Addons struct {
	On []addons.Addon
	// Leaving are those to remove.
	Leaving []addons.Addon
	// Configure is called once the cluster's credential and network exist.
	Configure func(context.Context) (addons.Config, error)
	Record    AddonRecord
	// CA signs the add-ons' serving certificates.
	CA pki.Pair
	// NodesChanged is set if the cluster has not been verified as it is now, and so CoreDNS's pods may have to be spread again.
	NodesChanged bool
	// Manifests are the user's.
	Manifests []Manifest
}

func (a Addons) callingCloud() []addons.Addon {
	return slices.DeleteFunc(slices.Clone(a.On), func(addon addons.Addon) bool { return !addon.CallsCloud() })
}

// AddonRecord keeps what has been done for the add-ons.
type AddonRecord interface {
	// ConfigDigest is the one that ConfigWritten was last given.
	ConfigDigest() string
	ConfigWritten(digest string) error
	Started(addons.Addon) error
	Removed(addons.Addon) error
}

// Manifest is one of the user's.
type Manifest struct {
	Title   string
	Objects []*addons.Object
}

// addons takes the step at which each machine is Ready, and returns every step that it adds.
func (b Builder) addons(m Machine, joinable *engine.Step, ready []*engine.Step) []*engine.Step {
	add := func(name, title, label string, installed ...engine.Check) *engine.Step {
		return b.Graph.Add(engine.Step{
			ID: "addon/" + name, Title: title, Phase: PhaseAddons, Timeout: slowTimeout,
			Fix:   "See `kubectl -n kube-system describe pods -l " + label + "`, then run the same command again.",
			Check: engine.Sequence(engine.Once(engine.Sequence(installed...)), b.withAPI(onePodReady(label))),
		}).After(joinable)
	}
	proxy := add("kube-proxy", "kube-proxy", proxyLabel,
		phase(m, "addon kube-proxy", b.hasObjects(proxyDaemonSet, proxyConfigMap, rbac+"namespaces/kube-system/rolebindings/kube-proxy")))
	steps, untainted := b.cloudAddons(joinable, proxy, ready)
	dns := add("coredns", "CoreDNS", dnsLabel,
		phase(m, "addon coredns", b.hasObjects(dnsDeployment, dnsConfigMap, dnsService)), b.withAPI(dnsHasReplicas)).After(untainted...)
	// With one node Ready, both of CoreDNS's pods would land on it.
	dns.After(b.readyForDNS(ready)...)
	steps = append(steps, proxy, dns)
	if b.Cluster.Reliability.SpreadDNS && b.Addons.NodesChanged {
		steps = append(steps, b.spreadDNS().After(dns).After(ready...))
	}
	for _, addon := range b.Addons.On {
		if !addon.CallsCloud() {
			steps = append(steps, b.clusterAddon(addon, append([]*engine.Step{proxy, ready[0]}, untainted...), ready))
		}
	}
	for _, addon := range b.Addons.Leaving {
		steps = append(steps, b.removeAddon(addon).After(joinable))
	}
	for i, manifest := range b.Addons.Manifests {
		steps = append(steps, b.Graph.Add(engine.Step{
			ID: fmt.Sprintf("addon/manifest-%d", i), Title: manifest.Title, Phase: PhaseAddons,
			Timeout: engine.DefaultTimeout + time.Duration(len(manifest.Objects))*time.Second,
			Fix:     "Mend it in addons.manifests, then run the same command again.",
			Check:   b.applied(usersManager, manifest.Objects...),
		}).After(steps...).After(ready...))
	}
	return steps
}

// cloudAddons also returns the step, if one is needed, after which other pods can be scheduled.
func (b Builder) cloudAddons(joinable, proxy *engine.Step, ready []*engine.Step) (steps, untainted []*engine.Step) {
	on := b.Addons.callingCloud()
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

// nodesInitialized is a step of its own, so that its time starts when the slowest node is Ready.
func (b Builder) nodesInitialized() *engine.Step {
	pods := &rollout{addon: addons.CloudController}
	parts := []engine.Check{engine.Once(b.withAPI(func(ctx context.Context, api *API) (engine.Verdict, error) { return b.initialized(ctx, api, pods) }))}
	for _, m := range b.Machines {
		// The controller has set the labels of zone and instance type, which the file may set too.
		if len(m.Labels) > 0 {
			parts = append(parts, engine.Once(b.withAPI(b.marked(m))))
		}
	}
	return b.Graph.Add(engine.Step{
		ID: "addon/nodes-initialized", Title: "Nodes initialized", Phase: PhaseAddons, Timeout: engine.DefaultTimeout + time.Duration(len(parts))*time.Second,
		Fix:   "See `kubectl -n kube-system logs -l " + addons.Label + "=" + string(pods.addon) + "`, then run the same command again.",
		Check: engine.Sequence(parts...),
	})
}

// initialized waits for the cloud controller to clear the taint of every node.
func (b Builder) initialized(ctx context.Context, api *API, pods *rollout) (engine.Verdict, error) {
	list, err := api.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Verdict{}, classify(err)
	}
	tainted := map[string]bool{}
	for _, n := range list.Items {
		tainted[n.Name] = slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitialized })
	}
	i := slices.IndexFunc(b.Machines, func(m Machine) bool { return tainted[m.Server] })
	if i < 0 {
		return engine.Done(""), nil
	}
	controller, err := pods.addon.Workloads(b.Cluster)
	if err != nil {
		return engine.Verdict{}, err
	}
	w, err := api.workload(ctx, controller[0])
	if err != nil {
		return engine.Verdict{}, err
	}
	w.awaited = "the cloud controller to clear the taint " + uninitialized + " of " + b.Machines[i].Server
	return pods.await(ctx, api, w)
}

// onePodReady is enough here: verify then tries the add-on from every node.
func onePodReady(label string) func(context.Context, *API) (engine.Verdict, error) {
	return func(ctx context.Context, api *API) (engine.Verdict, error) {
		pods, err := api.pods(ctx, label)
		reason := "a pod to be made"
		for _, pod := range pods {
			if reason = awaited(pod); reason == "" {
				return engine.Done(""), nil
			}
		}
		return engine.Wait("%s", reason), err
	}
}

// pods lists the pods in kube-system that have the label and have not ended.
func (a *API) pods(ctx context.Context, label string) ([]corev1.Pod, error) {
	list, err := a.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: label})
	if err != nil {
		return nil, classify(err)
	}
	return slices.DeleteFunc(list.Items, hasEnded), nil
}

// hasEnded is true of a pod that a shutdown or an eviction has stopped for good, whatever reason its kubelet was able to record.
// Its controller replaces it, but the object stays until it is garbage-collected.
func hasEnded(pod corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
}

// awaited says what a pod still needs, or "" if it is ready.
func awaited(pod corev1.Pod) string {
	why := string(pod.Status.Phase)
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil {
			return ""
		}
		if condition.Type == corev1.PodScheduled && condition.Message != "" {
			why = condition.Message
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if w := container.State.Waiting; w != nil {
			if why = w.Reason; w.Message != "" {
				why += ": " + w.Message
			}
		}
	}
	return fmt.Sprintf("pod %s to be ready (%s)", pod.Name, why)
}
