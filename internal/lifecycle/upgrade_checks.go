package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/releases"
)

// checkKubernetesChange asks the running cluster what stands in the way of the operation's versions and kubelet settings.
// The nodes must have been examined.
func (c *change) checkKubernetesChange(ctx context.Context) error {
	if c.checked.file.Swarm() {
		return nil
	}
	if err := c.refuseCgroupV1(ctx); err != nil {
		return err
	}
	roster := c.store.Cluster().Nodes()
	if target := c.finalFile().Version; releases.MinorOf(target) > releases.MinorOf(roster.Software[roster.Published].Version) {
		c.tellDeprecatedAPIs(ctx, target)
	}
	return ctx.Err()
}

// needingCgroupV2 returns the nodes that the routes update, in place, from a kubelet that accepts cgroup v1 to one that does not.
func needingCgroupV2(nodes []machine, routes []*route) []machine {
	updated := map[string]bool{}
	for _, r := range routes {
		for _, m := range r.moves {
			for _, name := range m.names() {
				updated[name] = updated[name] || m.verb == updating && kubeadm.RefusesCgroupV1(r.file)
			}
		}
	}
	return only(nodes, func(m machine) bool { return updated[m.Name] && m.isIn() && !kubeadm.RefusesCgroupV1(m.file) })
}

func (c *change) refuseCgroupV1(ctx context.Context) error {
	nodes := needingCgroupV2(c.cluster.machines, c.routes())
	filesystems := make([]string, len(nodes))
	errs := askEach(nodes, func(i int, m machine) (err error) {
		filesystems[i], err = within(ctx, observeTimeout, func(ctx context.Context) (string, error) {
			return c.cluster.ssh[m.Name].Run(ctx, "stat", "-f", "-c", "%T", "/sys/fs/cgroup")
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
		c.finalFile().Version, strings.Join(old, ", ")).
		WithFix("First replace those nodes with `kcl upgrade --image NAME`, naming an image that uses cgroup v2. " +
			"To stay on cgroup v1, which Kubernetes has deprecated, set `kubelet: {failCgroupV1: false}` in the cluster file and run `kcl apply`.")
}

// tellDeprecatedAPIs asks every API server, since each counts only the requests that it has served.
func (c *change) tellDeprecatedAPIs(ctx context.Context, target string) {
	nodes := only(c.cluster.controlPlane(), machine.isIn)
	found := make([][]kubeapi.DeprecatedAPI, len(nodes))
	errs := askEach(nodes, func(i int, m machine) error {
		api, err := c.cluster.apiOf(m)()
		if err == nil {
			found[i], err = within(ctx, observeTimeout, api.DeprecatedAPIs)
		}
		return err
	})
	for i, err := range errs {
		if err != nil {
			c.warn(fmt.Sprintf("The API server on %s could not be asked which deprecated APIs are in use: %v.", nodes[i].Name, err))
		}
	}
	if slices.Contains(errs, nil) {
		summary, warnings := describeDeprecatedAPIs(slices.Concat(found...), target)
		c.fact("Deprecated APIs", summary)
		c.warn(warnings...)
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
func (c *change) bindKubeletClient() {
	if c.checked.file.Swarm() || c.api == nil || releases.MinorOf(c.checked.file.Version) <= releases.MinorOf(c.saved.Spec.Version) {
		return
	}
	c.stageOn(&c.sequence, "kubelet-client", "The API server's access to kubelets", c.fitControlPlane, func(on creation) {
		m := append(only(on.machines, func(m machine) bool { return m.isIn() && !c.ails(m) }), on.machines[0])[0]
		on.nodeStep(m, "kubelet-client", "The API server's access to kubelets", kube.KubeletClientBound(on.kubeMachine(m)))
	})
}
