// Package verify has the steps that prove, with a test pod on every node, that a Kubernetes cluster carries traffic, and that its add-ons can use the cloud.
package verify

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/health"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
)

//go:embed assets/verify.sh
var verifyScript string

const (
	probeTimeout = 90 * time.Second
	// probesAtOnce bounds the kubectl processes on the control-plane node.
	probesAtOnce = 4

	notRepeated = "not repeated, since the servers are the same"
)

// Record remembers whether the cluster, as it is now, has passed verification.
type Record interface {
	Passed() bool
	MarkPassed() error
}

// Builder adds the steps of the verify phase to a graph.
type Builder struct {
	Graph   *engine.Graph
	Cluster *spec.Cluster
	// Machines has the control plane first.
	Machines []kube.Machine
	// API connects through SSH, and EndpointAPI directly to the cluster's API endpoint.
	API, EndpointAPI kubeapi.Connector
	// DialOutside connects from this machine, or from its bastion.
	DialOutside node.DialFunc
	// NetworkPolicy is set if the cluster has that add-on.
	NetworkPolicy bool
	Options
	Record Record
}

// Options turns on the tests that use the cloud. They do not run every time, because a full quota or an outage must not block a repair.
type Options struct {
	Volume, LoadBalancer bool
}

// Build adds the steps of the verify phase. They start no pod if the cluster has already passed.
func (v Builder) Build(after ...*engine.Step) {
	outside := v.Graph.Add(engine.Step{
		ID: "verify/api", Title: "API from this machine", Phase: kube.PhaseVerify, Timeout: time.Minute,
		Fix:   "SSH works, so check that nothing between here and the cluster's address blocks port 6443.",
		Check: v.EndpointAPI.Check(kubeapi.ServerReady),
	}).After(after...)

	pods := v.pods(after)
	network := v.probe(pods, "pod-network", "Full-size packets between nodes", "a full-size packet to another node",
		netcfg.Advice(v.Cluster.Flannel),
		func(p testPods, i int) []string {
			if len(p.pods) == 1 {
				return nil
			}
			return []string{"ping", p.pods[(i+1)%len(p.pods)].Status.PodIP}
		})
	service := v.probe(pods, "service", "Service", "an answer from a Service",
		"See `kubectl -n kube-system logs -l k8s-app=kube-proxy`.",
		func(p testPods, i int) []string { return []string{"get", p.serviceIP, p.peer(i)} }).After(network)
	dns := v.probe(pods, "dns", "DNS", "an answer from a Service by its name",
		"See `kubectl -n kube-system logs -l k8s-app=kube-dns`.",
		func(testPods, int) []string { return []string{"get", verifyName + ".kube-system.svc"} }).After(service)

	components := v.step("components", "Control-plane components and kube-proxy", v.componentsRun()).After(after...)
	components.Timeout, components.Fix = health.RecoveryTime, "Run `kcl doctor`, which looks for the cause. Then run the same command again."

	last := dns
	if v.LoadBalancer {
		last = v.loadBalancer().After(last)
	}
	if v.NetworkPolicy {
		last = v.denial(pods).After(last)
	}
	tests := []*engine.Step{last, outside, components}
	if v.Volume {
		// By then every node has the image.
		tests = append(tests, v.volume().After(pods.Step))
	}
	v.step("clean-up", "Remove the test pods", v.API.Check(v.cleanUp)).After(tests...)
}

func (v Builder) step(name, title string, check engine.Check) *engine.Step {
	return v.Graph.Add(engine.Step{ID: "verify/" + name, Title: title, Phase: kube.PhaseVerify, Check: check})
}

// probe runs the verify script in each pod until it has passed in all. If args returns nil, the step is skipped.
func (v Builder) probe(pods engine.Out[testPods], name, title, awaited, fix string, args func(testPods, int) []string) *engine.Step {
	step := v.step(name, title, nil)
	step.Timeout, step.Fix = probeTimeout+time.Duration(len(v.Machines)/probesAtOnce)*2*time.Second, fix
	targets := engine.Input(step, pods)
	var passed sync.Map
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		p := targets()
		switch {
		case v.Record.Passed():
			return engine.Done(notRepeated), nil
		case args(p, 0) == nil:
			return engine.Done("skipped: there is only one node"), nil
		}
		reasons := make([]string, len(p.pods))
		var group errgroup.Group
		group.SetLimit(probesAtOnce)
		for i, pod := range p.pods {
			if _, done := passed.Load(i); !done {
				group.Go(failure.Guarded(func() error {
					reason, err := v.exec(ctx, pod.Name, args(p, i))
					if reasons[i] = reason; reason == "" && err == nil {
						passed.Store(i, true)
					}
					return err
				}))
			}
		}
		err := group.Wait()
		if i := slices.IndexFunc(reasons, func(c string) bool { return c != "" }); i >= 0 {
			return engine.Wait("%s, from a pod on %s (%s)", awaited, p.pods[i].Spec.NodeName, reasons[i]), err
		}
		return engine.Done(""), err
	}
	return step
}

// exec returns why the script failed, or "" if it passed.
func (v Builder) exec(ctx context.Context, pod string, args []string) (reason string, err error) {
	_, err = v.Machines[0].SSH.Sudo(ctx, append([]string{
		bootstrap.BinDir + "/kubectl", "--kubeconfig", kubeadm.ConfigDir + "admin.conf", "--request-timeout=15s", "-n", "kube-system",
		"exec", pod, "--", "sh", "-c", `eval "$` + scriptVariable + `"`, "verify",
	}, args...)...)
	var exit *node.ExitError
	if errors.As(err, &exit) {
		first, _, _ := strings.Cut(exit.Stderr, "\n")
		if first == "" || strings.HasPrefix(first, "command terminated") {
			return "no answer", nil
		}
		return first, nil
	}
	return "", err
}

// componentsRun waits for what the test pods do not prove: each replica of the control plane, and each node's kube-proxy pod.
func (v Builder) componentsRun() engine.Check {
	var checks []engine.Check
	for _, m := range v.Machines[:kube.ControlPlaneSize(v.Machines)] {
		for _, component := range kubeadm.Components() {
			checks = append(checks, func(ctx context.Context) (engine.Verdict, error) {
				if err := kube.Probe(ctx, m.SSH.Dial, component.HealthURL(v.Cluster)); err != nil {
					return engine.Wait("%s on %s: %v", component.Name, m.Name, err), nil
				}
				return engine.Done(""), nil
			})
		}
	}
	return engine.Sequence(append(checks, v.API.Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		proxy := kubeaddons.Observer{API: api, Cluster: v.Cluster}.KubeProxy(ctx, len(v.Machines))
		for _, m := range v.Machines {
			if !proxy.Everywhere && !slices.Contains(proxy.ReadyOn, m.Server) {
				return engine.Wait("a ready kube-proxy pod on %s", m.Server), proxy.Err
			}
		}
		return engine.Done(""), nil
	}))...)
}
