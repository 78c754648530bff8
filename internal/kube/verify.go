package kube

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
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/node"
)

//go:embed assets/verify.sh
var verifyScript string

const (
	probeTimeout = 90 * time.Second
	// probesAtOnce bounds the kubectl processes on the control-plane node.
	probesAtOnce = 4
)

// Proof remembers that a cluster, as it is now, has passed verify.
type Proof interface {
	Holds() bool
	Record() error
}

// verifier proves, with a pod on every node, that the cluster carries traffic.
type verifier struct {
	Builder
	proof Proof
}

// Verify adds the steps of the verify phase. They start no pod while the proof holds.
func (b Builder) Verify(proof Proof, after ...*engine.Step) {
	v := verifier{Builder: b, proof: proof}
	outside := b.Graph.Add(engine.Step{
		ID: "verify/api", Title: "API from this machine", Phase: PhaseVerify, Timeout: time.Minute,
		Fix:   "SSH works, so check that nothing between here and the cluster's address blocks port 6443.",
		Check: using(b.OutsideAPI, apiReady),
	}).After(after...)

	pods := v.pods(after)
	network := v.probe(pods, "pod-network", "Full-size packets between nodes", "a full-size packet to another node",
		netcfg.Advice(b.Cluster.Flannel),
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

	components := v.step("components", "Control-plane components and kube-proxy", b.componentsRun()).After(after...)
	components.Timeout, components.Fix = health.RecoveryTime, "Run `kcl doctor`, which looks for the cause. Then run the same command again."

	last := dns
	if v.enforcesPolicy() {
		last = v.denial(pods).After(dns)
	}
	v.step("clean-up", "Remove the test pods", b.withAPI(v.cleanUp)).After(last, outside, components)
}

func (v verifier) step(name, title string, check engine.Check) *engine.Step {
	return v.Graph.Add(engine.Step{ID: "verify/" + name, Title: title, Phase: PhaseVerify, Check: check})
}

// probe runs the verify script in each pod until it has passed in all. With no
// arguments for it, the step is skipped.
func (v verifier) probe(pods engine.Out[testPods], name, title, awaited, fix string, args func(testPods, int) []string) *engine.Step {
	step := v.step(name, title, nil)
	step.Timeout, step.Fix = probeTimeout+time.Duration(len(v.Machines)/probesAtOnce)*2*time.Second, fix
	targets := engine.Input(step, pods)
	var passed sync.Map
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		p := targets()
		switch {
		case v.proof.Holds():
			return engine.Done("not repeated, since the servers are the same"), nil
		case args(p, 0) == nil:
			return engine.Done("skipped: there is only one node"), nil
		}
		complaints := make([]string, len(p.pods))
		var group errgroup.Group
		group.SetLimit(probesAtOnce)
		for i, pod := range p.pods {
			if _, done := passed.Load(i); !done {
				group.Go(failure.Guarded(func() error {
					complaint, err := v.exec(ctx, pod.Name, args(p, i))
					if complaints[i] = complaint; complaint == "" && err == nil {
						passed.Store(i, true)
					}
					return err
				}))
			}
		}
		err := group.Wait()
		if i := slices.IndexFunc(complaints, func(c string) bool { return c != "" }); i >= 0 {
			return engine.Wait("%s, from a pod on %s (%s)", awaited, p.pods[i].Spec.NodeName, complaints[i]), err
		}
		return engine.Done(""), err
	}
	return step
}

// exec returns why the script failed, or "" if it passed.
func (v verifier) exec(ctx context.Context, pod string, args []string) (complaint string, err error) {
	_, err = v.Machines[0].SSH.Sudo(ctx, append([]string{
		bootstrap.BinDir + "/kubectl", "--kubeconfig", configDir + "admin.conf", "--request-timeout=15s", "-n", "kube-system",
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
