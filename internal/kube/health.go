package kube

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/spec"
)

// requiredObject is an object in kube-system, with its kind and name for messages.
type requiredObject struct{ title, path string }

// missingObject reports the first of the objects that does not exist.
func (a *API) missingObject(ctx context.Context, objects ...requiredObject) (_ health.Workload, missing bool) {
	for _, o := range objects {
		if found, err := a.exists(ctx, o.path); err != nil {
			return health.Workload{Err: err}, true
		} else if !found {
			return health.Workload{Defect: "the " + o.title + " is missing from kube-system"}, true
		}
	}
	return health.Workload{}, false
}

func (a *API) observePods(ctx context.Context, label string) health.Workload {
	pods, err := a.pods(ctx, label)
	w := health.Workload{Err: err}
	for _, pod := range pods {
		if reason := awaited(pod); reason == "" {
			w.ReadyOn = append(w.ReadyOn, pod.Spec.NodeName)
		} else {
			w.Waiting = cmp.Or(w.Waiting, reason)
		}
	}
	return w
}

// ObserveCoreDNS reads CoreDNS's objects and pods.
func (a *API) ObserveCoreDNS(ctx context.Context) health.Workload {
	if w, missing := a.missingObject(ctx,
		requiredObject{"Deployment coredns", dnsDeployment}, requiredObject{"ConfigMap coredns", dnsConfigMap}, requiredObject{"Service kube-dns", dnsService},
	); missing {
		return w
	}
	if stopped, err := a.dnsIsScaledToZero(ctx); err != nil {
		return health.Workload{Err: err}
	} else if stopped {
		return health.Workload{Defect: "CoreDNS is scaled to 0, so pods cannot resolve names"}
	}
	return a.observePods(ctx, dnsLabel)
}

// ObserveKubeProxy reads kube-proxy's objects. It lists the pods only if the DaemonSet does not report a ready one for each of the nodes.
func (a *API) ObserveKubeProxy(ctx context.Context, nodes int) health.Workload {
	if w, missing := a.missingObject(ctx, requiredObject{"DaemonSet kube-proxy", proxyDaemonSet}, requiredObject{"ConfigMap kube-proxy", proxyConfigMap}); missing {
		return w
	}
	var set appsv1.DaemonSet
	if _, err := a.get(ctx, proxyDaemonSet, &set); err != nil {
		return health.Workload{Err: err}
	}
	if s := set.Status; s.ObservedGeneration >= set.Generation && s.NumberReady == s.DesiredNumberScheduled && int(s.NumberReady) >= nodes {
		return health.Workload{Everywhere: true}
	}
	return a.observePods(ctx, proxyLabel)
}

// ObserveAddons reports the first of the add-ons that does not run. Unlike Runs, it fetches no events or logs.
func (a *API) ObserveAddons(ctx context.Context, on []addons.Addon, cluster *spec.Cluster) health.Workload {
	if slices.ContainsFunc(on, addons.Addon.CallsCloud) {
		if w, missing := a.missingObject(ctx, requiredObject{"Secret " + addons.ConfigSecret, configPath}); missing {
			return w
		}
	}
	for _, addon := range on {
		if problem, err := a.addonProblem(ctx, addon, cluster); err != nil || problem != "" {
			return health.Workload{Err: err, Waiting: problem}
		}
	}
	return health.Workload{}
}

func (a *API) addonProblem(ctx context.Context, addon addons.Addon, cluster *spec.Cluster) (string, error) {
	objects, err := addon.Objects(addons.Inputs{Cluster: cluster})
	if err != nil {
		return "", err
	}
	for _, o := range objects {
		var w workload
		switch {
		case addons.IsWorkload(o):
			w, err = a.workload(ctx, o)
		case isAPIService(o):
			w.awaited, err = a.awaitedAPIService(ctx, o)
		}
		if err != nil || w.awaited != "" {
			return w.problem(addon), err
		}
	}
	return "", nil
}

// problem says why a workload is not available.
func (w workload) problem(addon addons.Addon) string {
	for _, pod := range w.pods {
		if t, inTrouble := troubleOf(pod); inTrouble {
			return fmt.Sprintf("pod %s on %s does not start: %s", pod.Name, pod.Spec.NodeName, t.cause)
		}
	}
	return fmt.Sprintf("%s is waiting for %s", addon, w.awaited)
}
