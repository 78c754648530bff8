// Package kubeaddons has the steps that install, update and remove what runs in kube-system: kube-proxy, CoreDNS, the
// add-ons of package addons, and the user's charts and manifests. It also reads their health.
package kubeaddons

import (
	"context"
	"errors"
	"slices"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/helm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Installer adds the steps that install, update and remove add-ons to a graph.
type Installer struct {
	Graph   *engine.Graph
	Cluster *spec.Cluster
	// Machines has the control plane first.
	Machines []kube.Machine
	API      kubeapi.Connector
	// Enabled are the add-ons to install besides kube-proxy and CoreDNS, and Removing are those to remove.
	Enabled, Removing []addons.Addon
	// Manifests and Charts are those of the cluster file. Former is what an earlier file has created, and this run removes.
	Manifests []Manifest
	Charts    []helm.Chart
	Former    state.Installed
	Helm      helm.Client
	// Configure is called once the cluster's credential and network exist.
	Configure func(context.Context) (addons.Config, error)
	Record    Record
	// TestVolumeRemoved checks that the volume of a failed test is gone, which needs Cinder CSI.
	TestVolumeRemoved func(context.Context, *kubeapi.Client) (engine.Verdict, error)
	// CA signs the add-ons' serving certificates.
	CA pki.Pair
	// Rotation says which CAs and service-account keys have been retired. FormerSigningKeys holds further public keys, whose tokens are to be replaced.
	Rotation          state.Rotation
	FormerSigningKeys string
	// Releases are the Helm releases that kcl has installed.
	Releases []state.Release
	// NodesChanged is set if the cluster has not been verified with its present nodes, so that CoreDNS's pods may have to be spread again.
	NodesChanged bool
}

// Record saves the progress of the add-ons in the cluster's state.
type Record interface {
	// ConfigDigest returns the digest that ConfigWritten was last given.
	ConfigDigest() string
	ConfigWritten(digest string) error
	Started(addons.Addon) error
	Removed(addons.Addon) error
	// EditInstalled changes the list of what the user's charts and manifests have created.
	EditInstalled(edit func(*state.Installed)) error
}

// Build takes the steps that kube.Builder.Build has returned. It adds the steps of the add-ons phase, and returns all of them.
func (b Installer) Build(ready []*engine.Step, joinable *engine.Step) []*engine.Step {
	m := b.Machines[0]
	add := func(name, title, label string, installed ...engine.Check) *engine.Step {
		return b.addStep(engine.Step{
			ID: "addon/" + name, Title: title, Timeout: kube.ImagePullTimeout,
			Fix:   "See `kubectl -n kube-system describe pods -l " + label + "`, then run the same command again.",
			Check: engine.Sequence(engine.Once(engine.Sequence(installed...)), b.API.Check(onePodReady(label))),
		}).After(joinable)
	}
	proxy := add("kube-proxy", "kube-proxy", proxyLabel,
		kube.Phase(m, "addon kube-proxy", b.API.HasObjects(proxyDaemonSet(), proxyConfigMap(), kubeapi.RoleBinding.InSystem("kube-proxy"))))
	steps, untainted := b.cloudAddons(joinable, proxy, ready)
	dns := add("coredns", "CoreDNS", kubeapi.CoreDNSPods,
		kube.Phase(m, "addon coredns", b.API.HasObjects(dnsDeployment(), dnsConfigMap(), dnsService())), b.API.Check(dnsHasReplicas)).After(untainted...)
	// With one node Ready, both of CoreDNS's pods would land on it.
	dns.After(b.readyForDNS(ready)...)
	steps = append(steps, proxy, dns)
	if b.Cluster.Reliability.SpreadDNS && b.NodesChanged {
		steps = append(steps, b.spreadDNS().After(dns).After(ready...))
	}
	for _, addon := range b.Enabled {
		if !addon.CallsCloud() {
			steps = append(steps, b.clusterAddon(addon, append([]*engine.Step{proxy, ready[0]}, untainted...), ready))
		}
	}
	for _, addon := range b.Removing {
		steps = append(steps, b.removeAddon(addon).After(joinable))
	}
	if b.Rotation.RetiredKeys != "" || b.Rotation.CA.ID != "" {
		steps = append(steps, b.trust().After(joinable))
	}
	steps = append(steps, b.usersOwn(slices.Concat(steps, ready))...)
	return steps
}

// AwaitOnNodes takes the place of Build in a cluster that already has its add-ons. It takes the step at which each
// machine is Ready, and returns the step at which the add-ons work on that machine.
func (b Installer) AwaitOnNodes(ready []*engine.Step) (usable []*engine.Step) {
	for i, m := range b.Machines {
		step := b.reachesServices(m).After(ready[i])
		if slices.Contains(b.Enabled, addons.NetworkPolicy) && m.Joining {
			step = b.enforcesPolicies(m).After(step)
		}
		usable = append(usable, step)
	}
	if slices.Contains(b.Enabled, addons.CloudController) {
		b.nodesInitialized().After(usable...)
	}
	return usable
}

// onePodReady waits for one ready pod. That is enough here, because the verify phase tests the add-on from every node.
func onePodReady(label string) kubeapi.CheckFunc {
	return func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		pods, err := api.SystemPods(ctx, label)
		reason := "a pod to be created"
		for _, pod := range pods {
			if reason = kubeapi.PodWaitReason(pod); reason == "" {
				return engine.Done(""), nil
			}
		}
		return engine.Wait("%s", reason), err
	}
}

const proxyLabel = "k8s-app=kube-proxy"

func proxyDaemonSet() kubeapi.Ref { return kubeapi.DaemonSet.InSystem("kube-proxy") }
func proxyConfigMap() kubeapi.Ref { return kubeapi.ConfigMap.InSystem("kube-proxy") }

// reachesServices is done once kube-proxy has written a node's rules. A node is Ready
// before that, and a pod that a drain had moved to it would find no Service.
func (b Installer) reachesServices(m kube.Machine) *engine.Step {
	own := "https://" + b.Cluster.Network.Services.Masked().Addr().Next().String() + "/livez"
	step := m.Step(b.Graph, "services", "Services answer", func(ctx context.Context) (engine.Verdict, error) {
		_, err := m.SSH.Run(ctx, "curl", "--silent", "--insecure", "--noproxy", "*", "--max-time", "3", "--output", "/dev/null", own)
		if errors.As(err, new(*node.ExitError)) {
			return engine.Wait("kube-proxy to route to the API's Service"), nil
		}
		return engine.Done(""), err
	})
	if !m.Joining {
		step.Check = engine.Sequence(b.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
			return api.EndedDaemonsRemoved(ctx, m.Server)
		}), step.Check)
	}
	step.Fix = "See `kubectl -n kube-system get pods -o wide -l k8s-app=kube-proxy`. If this node's pod is running, read its log and delete it, so that it starts again. " +
		"Then run the same command again."
	return step
}
