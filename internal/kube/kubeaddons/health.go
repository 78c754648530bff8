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

// missingObject reports the first of the objects that does not exist.
func (ob Observer) missingObject(ctx context.Context, refs ...kubeapi.Ref) (_ health.Workload, missing bool) {
	for _, ref := range refs {
		if found, err := ob.API.Objects.Exist(ctx, ref); err != nil {
			return health.Workload{Err: err}, true
		} else if !found {
			return health.Workload{Defect: "the " + ref.Kind + " " + ref.Name + " is missing from kube-system"}, true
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
	if w, missing := ob.missingObject(ctx, dnsDeployment(), dnsConfigMap(), dnsService()); missing {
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
	if w, missing := ob.missingObject(ctx, proxyDaemonSet(), proxyConfigMap()); missing {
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
		if w, missing := ob.missingObject(ctx, configSecret()); missing {
			return w
		}
	}
	for _, addon := range on {
		if w, err := ob.firstUnavailable(ctx, addon); err != nil || w.awaited != "" {
			problem, _ := w.problem(addon)
			return health.Workload{Err: err, Waiting: problem}
		}
	}
	return health.Workload{}
}

// firstUnavailable returns the first of the add-on's workloads or APIServices that is not available, or the zero value.
func (ob Observer) firstUnavailable(ctx context.Context, addon addons.Addon) (w workload, err error) {
	objects, err := addon.Objects(addons.Inputs{Cluster: ob.Cluster})
	for _, o := range objects {
		switch w = (workload{}); {
		case addons.IsWorkload(o):
			w, err = readWorkload(ctx, ob.API, o)
		case isAPIService(o):
			w.awaited, err = apiServiceWaitReason(ctx, ob.API.Objects, o)
		}
		if err != nil || w.awaited != "" {
			break
		}
	}
	return w, err
}

// CheckRunning returns nil if the add-on is available. Otherwise its error has the events and logs that explain why not.
func (ob Observer) CheckRunning(ctx context.Context, addon addons.Addon) error {
	w, err := ob.firstUnavailable(ctx, addon)
	if err != nil || w.awaited == "" {
		return err
	}
	problem, culprit := w.problem(addon)
	return failure.New(failure.Failed, "%s", problem).WithEvidence(evidence{ob.API.Core}.ofWorkload(ctx, culprit))
}
