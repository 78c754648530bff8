package health

import (
	"cmp"
	"slices"
)

func (e *evaluation) addWorkloads() {
	if e.Workloads == nil {
		return
	}
	// Pods need writes, the controllers and a scheduler.
	causes := slices.Concat([]string{e.ifOutOfSpace()}, e.ifNoneHolds(e.onControlPlane(ControllerManager)), e.ifNoneHolds(e.onControlPlane(Scheduler)))
	e.addWorkload(KubeProxy, "kube-proxy", e.Workloads.KubeProxy, e.kubeProxy, causes)

	// The others may also have lost the node that they ran on, and they reach the API through its Service.
	for _, n := range e.Nodes {
		causes = append(causes, OnNode(Server, n.Name), OnNode(Ready, n.Name))
	}
	causes = append(causes, KubeProxy)
	e.addWorkload(CoreDNS, "CoreDNS", e.Workloads.CoreDNS, e.coreDNS, causes)
	if e.Workloads.Addons != nil {
		e.addWorkload(Addons, "the add-ons", *e.Workloads.Addons, e.addons, causes)
	}
}

func (e *evaluation) addWorkload(name, title string, w Workload, pods func(Workload) Condition, causes []string) {
	switch err := cmp.Or(e.APIErr, w.Err); {
	case err != nil:
		e.add(name, unknown(title, err), API, Etcd)
	case w.Defect != "":
		e.add(name, failing("%s", w.Defect).withFix("%s, which restores it.", e.repair()))
	default:
		e.add(name, pods(w), causes...)
	}
}

// runsPods is false for a node that is down, whose pods Kubernetes may still show as ready.
func (e *evaluation) runsPods(n Node) bool {
	return n.Ready && (n.ServerStatus == ServerUnknown || e.rootCause[OnNode(Server, n.Name)] == "")
}

func (e *evaluation) kubeProxy(w Workload) Condition {
	var without []string
	for _, n := range e.Nodes {
		if !w.Everywhere && e.runsPods(n) && !slices.Contains(w.ReadyOn, n.Server) {
			without = append(without, n.Name)
		}
	}
	if len(without) == 0 {
		return ok("")
	}
	return podFault(w, "kube-proxy", failing("kube-proxy has no ready pod on %s, so Services there are not kept up to date", someOf(without)))
}

func (e *evaluation) coreDNS(w Workload) Condition {
	ready := slices.DeleteFunc(slices.Clone(w.ReadyOn), func(server string) bool {
		return slices.ContainsFunc(e.Nodes, func(n Node) bool { return n.Server == server && !e.runsPods(n) })
	})
	if len(ready) == 0 {
		return podFault(w, "kube-dns", failing("CoreDNS has no ready pod, so pods cannot resolve names"))
	}
	return ok("ready pods: %d", len(ready))
}

func podFault(w Workload, app string, c Condition) Condition {
	if w.Waiting != "" {
		c = c.withEvidence("waiting for " + w.Waiting)
	}
	return c.withFix("See `kubectl -n kube-system describe pods -l k8s-app=%[1]s` and `kubectl -n kube-system logs -l k8s-app=%[1]s`.", app)
}

func (e *evaluation) addons(w Workload) Condition {
	if w.Waiting == "" {
		return ok("")
	}
	return failing("%s", w.Waiting).
		withFix("Fix what the pod's events and log show; `kcl doctor` prints them. %s, which restores missing objects and replaces failed pods.", e.repair())
}
