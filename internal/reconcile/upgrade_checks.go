package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/rollout"
)

// CheckKubernetesChange asks the running cluster what stands in the way of the operation's versions and kubelet settings.
// The nodes must have been examined.
func CheckKubernetesChange(ctx context.Context, c *maintenance.Task) error {
	if c.Preflight.File.Swarm() {
		return nil
	}
	if err := refuseCgroupV1(ctx, c); err != nil {
		return err
	}
	roster := c.Store.Cluster().Nodes()
	if target := maintenance.FinalFile(c).Version; releases.MinorOf(target) > releases.MinorOf(roster.Software[roster.Published].Version) {
		tellDeprecatedAPIs(ctx, c, target)
	}
	return ctx.Err()
}

// needingCgroupV2 returns the nodes that the routes update, in place, from a kubelet that accepts cgroup v1 to one that does not.
func needingCgroupV2(nodes []inventory.Node, routes []*rollout.Plan) []inventory.Node {
	updated := map[string]bool{}
	for _, r := range routes {
		for _, m := range r.Actions {
			for _, name := range m.Names() {
				updated[name] = updated[name] || m.Verb == rollout.Update && kubeadm.RefusesCgroupV1(r.File)
			}
		}
	}
	return inventory.Where(nodes, func(m inventory.Node) bool {
		return updated[m.Name] && m.IsMember() && !kubeadm.RefusesCgroupV1(m.Cluster)
	})
}

func refuseCgroupV1(ctx context.Context, c *maintenance.Task) error {
	nodes := needingCgroupV2(c.Cluster.Clients.Nodes, RolloutsOf(c))
	filesystems := make([]string, len(nodes))
	errs := parallel.Each(nodes, func(i int, m inventory.Node) (err error) {
		filesystems[i], err = parallel.Within(ctx, observe.Timeout, func(ctx context.Context) (string, error) {
			return c.Cluster.Clients.SSH(m.Name).Run(ctx, "stat", "-f", "-c", "%T", "/sys/fs/cgroup")
		})
		return err
	})
	var old []string
	for i, m := range nodes {
		if errs[i] != nil {
			return failure.New(failure.Failed, "find out which version of cgroups %s uses: %w", m.Name, errs[i]).WithFix("See `kcl doctor`, then run the same command again.")
		}
		if strings.TrimSpace(filesystems[i]) != "cgroup2fs" {
			old = append(old, m.Name)
		}
	}
	if len(old) == 0 {
		return nil
	}
	return failure.New(failure.Refused, "the kubelet of Kubernetes %s would not start on cgroup v1, which is in use on %s; nothing was changed",
		maintenance.FinalFile(c).Version, strings.Join(old, ", ")).
		WithFix("First replace those nodes with `kcl upgrade --image NAME`, naming an image that uses cgroup v2. " +
			"To stay on cgroup v1, which Kubernetes has deprecated, set `kubelet: {failCgroupV1: false}` in the cluster file and run `kcl apply`.")
}

// tellDeprecatedAPIs asks every API server, since each counts only the requests that it has served.
func tellDeprecatedAPIs(ctx context.Context, c *maintenance.Task, target string) {
	nodes := inventory.Where(c.Cluster.Clients.ControlPlane(), inventory.Node.IsMember)
	found := make([][]kubeapi.DeprecatedAPI, len(nodes))
	errs := parallel.Each(nodes, func(i int, m inventory.Node) error {
		api, err := c.Cluster.Clients.Kubernetes.APIOf(m)
		if err == nil {
			found[i], err = parallel.Within(ctx, observe.Timeout, api.DeprecatedAPIs)
		}
		return err
	})
	for i, err := range errs {
		if err != nil {
			c.Plan.Warn(fmt.Sprintf("The API server on %s could not be asked which deprecated APIs are in use: %v.", nodes[i].Name, err))
		}
	}
	if slices.Contains(errs, nil) {
		summary, warnings := describeDeprecatedAPIs(slices.Concat(found...), target)
		c.Plan.AddFact("Deprecated APIs", summary)
		c.Plan.Warn(warnings...)
	}
}

// describeDeprecatedAPIs names each API once, and warns of those that the target no longer serves.
func describeDeprecatedAPIs(called []kubeapi.DeprecatedAPI, target string) (summary string, warnings []string) {
	removedIn := map[string]string{}
	for _, api := range called {
		removedIn[api.Name] = api.RemovedIn
	}
	if len(removedIn) == 0 {
		return "none was called since the API servers started", nil
	}
	var texts []string
	for _, name := range slices.Sorted(maps.Keys(removedIn)) {
		release := removedIn[name]
		if release == "" {
			texts = append(texts, name+" (no removal is planned)")
			continue
		}
		texts = append(texts, name+" (removed in "+release+")")
		if minor := releases.MinorOf(release); minor > 0 && minor <= releases.MinorOf(target) {
			warnings = append(warnings, fmt.Sprintf("A client still calls %s, which Kubernetes %s no longer serves. Update that client before you upgrade, or its calls will fail.", name, release))
		}
	}
	return strings.Join(texts, ", "), warnings
}

// bindKubeletClient adds the step that must come before any control-plane node gets a certificate from a newer kubeadm.
func bindKubeletClient(c *maintenance.Task) {
	if c.Preflight.File.Swarm() || c.API == nil || releases.MinorOf(c.Preflight.File.Version) <= releases.MinorOf(c.Saved.Spec.Version) {
		return
	}
	c.StageOn(&c.Steps, "kubelet-client", "The API server's access to kubelets", c.IsUsableControlPlane, func(on converge.Builder) {
		m := append(inventory.Where(on.Nodes, func(m inventory.Node) bool { return m.IsMember() && !c.IsDown(m) }), on.Nodes[0])[0]
		on.NodeStep(m, "kubelet-client", "The API server's access to kubelets", on.Clients.Kubernetes.KubeletClientBound(m))
	})
}
