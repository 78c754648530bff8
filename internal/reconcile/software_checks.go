package reconcile

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/observe"
	"example.com/kcl/internal/parallel"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// CheckKubernetesChange asks the running cluster what stands in the way of the operation's versions and kubelet settings.
// The nodes must have been examined.
func (r Reconciler) CheckKubernetesChange(ctx context.Context) error {
	t, final := r.Task, r.files()[len(r.LaterFiles)]
	if t.Cluster.Clients.Kubernetes == nil {
		return nil
	}
	if err := refuseCgroupV1(ctx, t.Cluster.Clients, r.Rollouts(), final.Version); err != nil {
		return err
	}
	nodeList := t.Store.Cluster().Nodes()
	if releases.MinorOf(final.Version) > releases.MinorOf(nodeList.Software[nodeList.Published].Version) {
		reportDeprecatedAPIs(ctx, t.Cluster.Clients, t.Plan, final.Version)
	}
	return ctx.Err()
}

// needingCgroupV2 returns the nodes that the rollouts update, in place, from a kubelet that accepts cgroup v1 to one that does not.
func needingCgroupV2(nodes []inventory.Node, rollouts []*rollout.Plan) []inventory.Node {
	updated := map[string]bool{}
	for _, p := range rollouts {
		for _, action := range p.Actions {
			for _, name := range action.Names() {
				updated[name] = updated[name] || action.Verb == rollout.Update && kubeadm.RefusesCgroupV1(p.File)
			}
		}
	}
	return inventory.Where(nodes, func(n inventory.Node) bool {
		return updated[n.Name] && n.IsMember() && !kubeadm.RefusesCgroupV1(n.Cluster)
	})
}

func refuseCgroupV1(ctx context.Context, clients *connect.Clients, rollouts []*rollout.Plan, version string) error {
	nodes := needingCgroupV2(clients.Nodes, rollouts)
	filesystems, errs := parallel.Map(nodes, func(n inventory.Node) (string, error) {
		return parallel.Within(ctx, observe.Timeout, func(ctx context.Context) (string, error) {
			return clients.SSH(n.Name).Run(ctx, "stat", "-f", "-c", "%T", "/sys/fs/cgroup")
		})
	})
	var old []string
	for i, n := range nodes {
		if errs[i] != nil {
			return failure.New(failure.Failed, "find out which version of cgroups %s uses: %w", n.Name, errs[i]).WithFix("See `kcl doctor`, then run the same command again.")
		}
		if strings.TrimSpace(filesystems[i]) != "cgroup2fs" {
			old = append(old, n.Name)
		}
	}
	if len(old) == 0 {
		return nil
	}
	return failure.New(failure.Refused, "the kubelet of Kubernetes %s would not start on cgroup v1, which is in use on %s; nothing was changed", version, strings.Join(old, ", ")).
		WithFix("First replace those nodes with `kcl upgrade --image NAME`, naming an image that uses cgroup v2. " +
			"To stay on cgroup v1, which Kubernetes has deprecated, set `kubelet: {failCgroupV1: false}` in the cluster file and run `kcl apply`.")
}

// reportDeprecatedAPIs asks every API server, since each counts only the requests that it has served.
func reportDeprecatedAPIs(ctx context.Context, clients *connect.Clients, p *plan.Plan, target string) {
	nodes := inventory.Where(clients.ControlPlane(), inventory.Node.IsMember)
	found, errs := parallel.Map(nodes, func(n inventory.Node) ([]kubeapi.DeprecatedAPI, error) {
		api, err := clients.Kubernetes.Machine(n).API()
		if err != nil {
			return nil, err
		}
		return parallel.Within(ctx, observe.Timeout, api.DeprecatedAPIs)
	})
	for i, err := range errs {
		if err != nil {
			p.Warn(fmt.Sprintf("The API server on %s could not be queried for the deprecated APIs in use: %v.", nodes[i].Name, err))
		}
	}
	if slices.Contains(errs, nil) {
		summary, warnings := describeDeprecatedAPIs(slices.Concat(found...), target)
		p.AddFact("Deprecated APIs", summary)
		p.Warn(warnings...)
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
func bindKubeletClient(t *maintenance.Task) {
	if t.Cluster.Clients.Kubernetes == nil || t.Health.API == nil || releases.MinorOf(t.Preflight.File.Version) <= releases.MinorOf(t.Saved.Spec.Version) {
		return
	}
	t.Steps.On("kubelet-client", "The API server's access to kubelets", t.Health.IsUsableControlPlane, func(b converge.Builder) {
		n := append(inventory.Where(b.Nodes, t.Health.IsHealthyMember), b.Nodes[0])[0]
		b.NodeStep(n, "kubelet-client", "The API server's access to kubelets", kube.KubeletClientBound(b.Clients.Kubernetes.Machine(n)))
	})
}

// checkSoftware keeps the file's new versions and node settings out of the state until a node of each role has fetched
// and accepted them. A mistyped version or setting then fails before any drain, and leaves nothing to undo.
func (r Reconciler) checkSoftware() error {
	t, wanted := r.Task, r.Task.Store.Cluster()
	t.Steps.Phase = "check"
	// A node keeps only its last download, so the version that it needs first is checked last.
	for _, file := range slices.Backward(r.LaterFiles) {
		checkOnNodes(t, "check/"+file.Version, "Kubernetes "+file.Version, file.Cluster)
	}
	if spec.Digest(wanted.Spec.Software()) == spec.Digest(t.Saved.Spec.Software()) {
		return nil
	}
	checkOnNodes(t, "check", "The new versions and settings", wanted.Spec)
	bindKubeletClient(t)
	t.Steps.Step("save", "Save the new versions and settings", engine.Do("save the new versions and settings", func(context.Context) error {
		return useSoftwareOf(t.Store, wanted)
	}))
	return useSoftwareOf(t.Store, t.Saved)
}

// checkOnNodes adds the stage in which one node of each role, and of each pool with settings of its own, fetches and checks what a file asks for.
func checkOnNodes(t *maintenance.Task, id, title string, wanted *spec.Cluster) {
	t.Steps.On(id, title, t.Health.IsUsable, func(b converge.Builder) {
		checked, withSettings := map[string]bool{}, wanted.SettingsByPool()
		// A node that is down must not block the settings that would fix it.
		for _, n := range inventory.Where(b.Nodes, t.Health.IsHealthyMember) {
			kind := ""
			if _, has := withSettings[n.Pool]; has || n.ControlPlane {
				kind = n.Pool
			}
			if checked[kind] {
				continue
			}
			checked[kind] = true
			fetched := maintenance.PrefetchStep(b, n, wanted)
			accepted := b.NodeStep(n, "settings", "Check the new settings", b.Clients.Orchestrator.SettingsAccepted(n, wanted)).After(fetched)
			accepted.Timeout = converge.DownloadTimeout
			withFix(fetched, "Check that this release exists, and that the nodes can download it. The new versions were not saved, and no node was drained.")
			withFix(accepted, "Fix that setting in the cluster file, and apply it again. The new settings were not saved, and no node was drained.")
		}
	})
}

func useSoftwareOf(store *state.Store, other state.Cluster) error {
	return store.Update(func(record *state.Cluster) {
		record.Spec, record.Defaults = record.Spec.WithSoftwareOf(other.Spec), other.Defaults
	})
}

// withFix gives a step's failed changes this advice, in place of that of the unit that failed.
func withFix(step *engine.Step, fix string) {
	check := step.Check
	step.Fix, step.Check = fix, func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := check(ctx)
		return verdict.WithFix(fix), err
	}
}
