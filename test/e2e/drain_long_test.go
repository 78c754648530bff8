//go:build linux && e2e && long

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"k8s.io/client-go/tools/clientcmd"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
)

// drainable runs kube's checks against a real API server, whose answers their quick tests only imitate.
type drainable struct {
	*cluster
	api *kubeapi.Client
}

const guardedPods = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: guarded}
spec:
  replicas: 2
  selector: {matchLabels: {app: guarded}}
  template:
    metadata: {labels: {app: guarded}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: %q, command: [sleep, "3600"]}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: keep-one}
spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}
`

func TestLongDrainsAndPowerOnTheOlderKubernetes(t *testing.T) {
	l := startLab(t, "--kubernetes", "1.33.4", "--next-image")
	file := "version: 1.33.4\nworkers: [{name: a, count: 1, image: debian-12-next, labels: {node-role.kubernetes.io/a: x}, taints: ['a=b:PreferNoSchedule']}]"
	scenario[*drainable]{
		{"it is made, and a second create changes nothing", (*drainable).isMade},
		{"a PDB blocks a drain until the control plane takes pods", (*drainable).drains},
		{"Nova reboots, stops and starts a node", (*drainable).obeysNova},
		{"delete leaves nothing", (*drainable).deleteLeavesTheProjectAsItWas},
	}.play(t, &drainable{cluster: newCluster(t, l, "old", 2, file)})
}

func (d *drainable) isMade(t *testing.T) {
	d.create(t).is(t, 0, "Cluster old is ready.")
	if changes := d.create(t, "-o", "json").changes(t); len(changes) > 0 {
		t.Errorf("a second create made %q", changes)
	}
	d.openSSH(t)
	d.openKubectl(t)
	d.kubectl(t, "get", "nodes", "-o", "jsonpath={.items[*].status.nodeInfo.kubeletVersion}").mustPrint(t, "v1.33.4 v1.33.4")
	d.api = must(kubeapi.NewClient(must(clientcmd.BuildConfigFromFlags("", d.path("kubeconfig")))))
}

// converge returns how a check has failed within the limit, or "".
func converge(t *testing.T, limit time.Duration, check engine.Check) string {
	graph := &engine.Graph{}
	graph.Add(engine.Step{ID: "check", Timeout: limit, Check: check})
	if err := engine.Run(t.Context(), graph, engine.Options{Events: func(e engine.Event) { t.Log(e.Kind, e.Message) }}); err != nil {
		return err.Error()
	}
	return ""
}

func (d *drainable) drains(t *testing.T) {
	var file spec.Cluster
	d.kcl(t, "validate", "-o", "json", "-f", "spec.yaml").decode(t, &file)
	d.kubectl(t, "apply", "-f", d.write(t, "guarded.yaml", fmt.Sprintf(guardedPods, file.Components.Verify.Image))).ok(t)
	d.kubectl(t, "rollout", "status", "deployment/guarded", "--timeout", "2m").ok(t)
	drained := func(ctx context.Context) (engine.Verdict, error) { return d.api.Drained(ctx, d.server(1), false) }
	if end := converge(t, 20*time.Second, drained); !strings.Contains(end, "pod default/guarded-") || !strings.Contains(end, "budget keep-one") {
		t.Fatalf("the drain ended with %q", end)
	}
	first, worker := file.Nodes()[0], file.Nodes()[1]
	file.Workers, worker.Custom = nil, spec.Custom{}
	if end := converge(t, 2*time.Minute, engine.Sequence(
		func(ctx context.Context) (engine.Verdict, error) {
			return kube.LabelsAndTaintsSet(&file, first, spec.Custom{})(ctx, d.api)
		},
		func(ctx context.Context) (engine.Verdict, error) {
			return kube.LabelsAndTaintsSet(&file, worker, spec.Custom{})(ctx, d.api)
		},
		engine.Once(drained),
		func(ctx context.Context) (engine.Verdict, error) { return d.api.Uncordoned(ctx, worker.Server) },
	)); end != "" {
		t.Fatal(end)
	}
	d.kubectl(t, "get", "pods", "-o", "jsonpath={.items[*].spec.nodeName}").mustPrint(t, first.Server+" "+first.Server)
	eventually(t, time.Minute, func() string {
		return d.kubectl(t, "get", "nodes", "-o", `jsonpath={.items[*].spec.taints}{.items[*].spec.unschedulable}{.items[*].metadata.labels.node-role\.kubernetes\.io/a}`).prints("")
	})
}

func (d *drainable) obeysNova(t *testing.T) {
	id := d.serverID(t, 1)
	becomes := func(status string) {
		eventually(t, time.Minute, func() string {
			s := must(servers.Get(t.Context(), d.compute, id).Extract())
			return strings.TrimPrefix(s.Status, status) + s.TaskState
		})
	}
	node := func(field string) result { return d.kubectl(t, "get", "node", d.server(1), "-o", "jsonpath="+field) }
	for _, order := range []func() error{
		func() error {
			return servers.Reboot(t.Context(), d.compute, id, servers.RebootOpts{Type: servers.SoftReboot}).Err
		},
		func() error {
			return servers.Reboot(t.Context(), d.compute, id, servers.RebootOpts{Type: servers.HardReboot}).Err
		},
		func() error {
			must(0, servers.Stop(t.Context(), d.compute, id).Err)
			becomes("SHUTOFF")
			return servers.Start(t.Context(), d.compute, id).Err
		},
	} {
		old := node("{.status.nodeInfo.bootID}").ok(t)
		must(0, order())
		becomes("ACTIVE")
		eventually(t, 3*time.Minute, func() string {
			if r := node("{.status.nodeInfo.bootID}"); r.exit != 0 || r.prints(old) == "" {
				return "a new boot: " + r.String()
			}
			return node(`{.status.conditions[?(@.type=="Ready")].status}`).prints("True")
		})
	}
}
