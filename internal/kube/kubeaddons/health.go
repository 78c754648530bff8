package kubeaddons

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// Observer reads the health of CoreDNS, kube-proxy and the other add-ons. It changes nothing.
type Observer struct {
	API     *kubeapi.Client
	Cluster *spec.Cluster
}

// requiredObject is an object in kube-system, with its kind and name for messages.
type requiredObject struct {
	title string
	ref   kubeapi.Ref
}

// missingObject reports the first of the objects that does not exist.
func (ob Observer) missingObject(ctx context.Context, objects ...requiredObject) (_ health.Workload, missing bool) {
	for _, o := range objects {
		if found, err := ob.API.Objects.Exist(ctx, o.ref); err != nil {
			return health.Workload{Err: err}, true
		} else if !found {
			return health.Workload{Defect: "the " + o.title + " is missing from kube-system"}, true
		}
	}
	return health.Workload{}, false
}

func (ob Observer) observePods(ctx context.Context, label string) health.Workload {
	pods, err := ob.API.SystemPods(ctx, label)
	w := health.Workload{Err: err}
	for _, pod := range pods {
		if reason := kubeapi.PodWaitReason(pod); reason == "" {
			w.ReadyOn = append(w.ReadyOn, pod.Spec.NodeName)
		} else {
			w.Waiting = cmp.Or(w.Waiting, reason)
		}
	}
	return w
}

// CoreDNS reads CoreDNS's objects and pods.
func (ob Observer) CoreDNS(ctx context.Context) health.Workload {
	if w, missing := ob.missingObject(ctx,
		requiredObject{"Deployment coredns", dnsDeployment()}, requiredObject{"ConfigMap coredns", dnsConfigMap()}, requiredObject{"Service kube-dns", dnsService()},
	); missing {
		return w
	}
	if stopped, err := dnsIsScaledToZero(ctx, ob.API.Objects); err != nil {
		return health.Workload{Err: err}
	} else if stopped {
		return health.Workload{Defect: "CoreDNS is scaled to 0, so pods cannot resolve names"}
	}
	return ob.observePods(ctx, kubeapi.CoreDNSPods)
}

// KubeProxy reads kube-proxy's objects. It lists the pods only if the DaemonSet does not report a ready one for each of the nodes.
func (ob Observer) KubeProxy(ctx context.Context, nodes int) health.Workload {
	if w, missing := ob.missingObject(ctx, requiredObject{"DaemonSet kube-proxy", proxyDaemonSet()}, requiredObject{"ConfigMap kube-proxy", proxyConfigMap()}); missing {
		return w
	}
	var set appsv1.DaemonSet
	if _, err := ob.API.Objects.Get(ctx, proxyDaemonSet(), &set); err != nil {
		return health.Workload{Err: err}
	}
	if s := set.Status; s.ObservedGeneration >= set.Generation && s.NumberReady == s.DesiredNumberScheduled && int(s.NumberReady) >= nodes {
		return health.Workload{Everywhere: true}
	}
	return ob.observePods(ctx, proxyLabel)
}

// Addons reports the first of the add-ons that does not run. Unlike CheckRunning, it fetches no events or logs.
func (ob Observer) Addons(ctx context.Context, on []addons.Addon) health.Workload {
	if slices.ContainsFunc(on, addons.Addon.CallsCloud) {
		if w, missing := ob.missingObject(ctx, requiredObject{"Secret " + addons.ConfigSecret, configSecret()}); missing {
			return w
		}
	}
	for _, addon := range on {
		if problem, err := ob.addonProblem(ctx, addon); err != nil || problem != "" {
			return health.Workload{Err: err, Waiting: problem}
		}
	}
	return health.Workload{}
}

func (ob Observer) addonProblem(ctx context.Context, addon addons.Addon) (string, error) {
	objects, err := addon.Objects(addons.Inputs{Cluster: ob.Cluster})
	if err != nil {
		return "", err
	}
	for _, o := range objects {
		var w workload
		switch {
		case addons.IsWorkload(o):
			w, err = readWorkload(ctx, ob.API, o)
		case isAPIService(o):
			w.awaited, err = apiServiceWaitReason(ctx, ob.API.Objects, o)
		}
		if err != nil || w.awaited != "" {
			return w.problem(addon), err
		}
	}
	return "", nil
}

// CheckRunning returns nil if every pod of the add-on is available.
func (ob Observer) CheckRunning(ctx context.Context, addon addons.Addon) error {
	objects, err := addon.Workloads(ob.Cluster)
	if err != nil {
		return err
	}
	for _, o := range objects {
		w, err := readWorkload(ctx, ob.API, o)
		if err != nil {
			return err
		}
		for _, pod := range w.pods {
			if t, failing := startFailureOf(pod); failing {
				return evidence{ob.API.Core}.podFailure(ctx, pod, startFailure{cause: t.cause})
			}
		}
		if w.awaited != "" {
			return failure.New(failure.Failed, "%s is waiting for %s", addon, w.awaited).WithEvidence(evidence{ob.API.Core}.ofWorkload(ctx, w))
		}
	}
	return nil
}
