package maintenance

import (
	"context"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/state"
)

// UpdateNodes adds the stages that drain nodes, give them other binaries and settings in place, and return them to service.
func (s *Steps) UpdateNodes(action rollout.Action) {
	software, names := action.Members[0].Software, action.Names()
	s.On(action.StageID("drain"), "Drain "+action.String(), s.task.Health.IsUsable, func(b converge.Builder) {
		var fetched []*engine.Step
		for _, n := range b.Clients.Named(names) {
			fetched = append(fetched, PrefetchStep(b, n, b.Spec.WithSoftware(s.task.Store.Cluster().Nodes().Software[software])))
		}
		marked := MarkNodes(b, action, "being updated", func(m *state.Member) { m.Stage, m.Software = state.Updating, software })
		marked.After(invalidateVerification(b).After(s.task.Drain(b, ForUpdate, names, fetched...)...))
	})
	s.On(action.StageID("renew"), "New binaries for "+action.String(), s.task.Health.ControlPlaneAnd(names...), func(b converge.Builder) {
		for _, n := range b.Clients.Named(names) {
			updateNode(b, n)
		}
	})
	s.ReturnToService(action, orchestrator.Orchestrator.AgentRestarted, func(m *state.Member) { m.Stage = "" })
}

// ReturnToService adds the stages that make nodes match the state, wait for the check first and for the nodes to be Ready,
// and uncordon them. Then done edits each node's entry in the inventory.
func (s *Steps) ReturnToService(action rollout.Action, first func(orchestrator.Orchestrator, inventory.Node) engine.Check, done func(*state.Member)) {
	keep := s.task.Health.ControlPlaneAnd(action.Names()...)
	if id, title := action.StageID("start"), "Start "+action.String(); action.ControlPlane() {
		// The other control-plane nodes are left out, so that none of them restarts while this one is out of service.
		s.On(id, title, func(n inventory.Node) bool { return n.Name == action.Members[0].Name }, converge.Builder.AddHosts)
	} else {
		s.Converge(id, title, keep)
	}
	s.On(action.StageID("return"), "Return "+action.String(), keep, func(b converge.Builder) {
		marked := MarkNodes(b, action, "in service", done)
		for _, n := range b.Clients.Named(action.Names()) {
			ready := b.NodeStep(n, kube.KindReady, "Node Ready", engine.Sequence(first(b.Clients.Orchestrator, n), readySinceRestart(b, n)))
			if n.ControlPlane {
				ready.Timeout = converge.ComponentsTimeout
			}
			marked.After(UncordonStep(b, n).After(ready))
		}
	})
}

// readySinceRestart checks that a node is Ready, and that this report is from its current boot and its current binaries.
func readySinceRestart(b converge.Builder, n inventory.Node) engine.Check {
	return b.Clients.WithAdmin(b.Nodes[0], func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
		boot, err := b.Clients.SSH(n.Name).BootID(ctx)
		if err != nil {
			return engine.Verdict{}, err
		}
		all, err := api.Nodes(ctx)
		status := all[n.Server]
		switch _, version := n.Cluster.Release(); {
		case err != nil:
			return engine.Verdict{}, err
		case status.BootID != "" && status.BootID != boot:
			return engine.Wait("the node to report since its boot"), nil
		case !status.Ready:
			return engine.Wait("the node to be Ready: %s", status.Reason), nil
		case !nodeconfig.HasPinnedAgent(n) && !IsRelease(status.Version, version):
			return engine.Wait("the node to report version %s, not %s", version, status.Version), nil
		}
		return engine.Done(status.Version), nil
	})
}

// IsRelease reports whether a binary's reported version is that release, with or without a packager's suffix.
func IsRelease(reported, version string) bool {
	suffix, starts := strings.CutPrefix(strings.TrimPrefix(reported, "v"), version)
	return starts && strings.IndexAny(suffix, "0123456789") != 0
}

// updateNode updates everything on a node but its kubelet, which must not get ahead of the control plane.
func updateNode(b converge.Builder, n inventory.Node) {
	pods := b.Clients.Orchestrator.StaticPods(n)
	last := b.Sync(n, "files", "Files", func(n inventory.Node) (bootstrap.Config, error) {
		config, err := nodeconfig.Files(n)
		return config.Except(install.Component{Name: "kubelet"}.EnvPath()), err
	})
	if pods != nil {
		last.Check = engine.Sequence(pods.BackedUp(), last.Check)
	}
	last = b.Downloads(n).After(last)
	if n.RunsEtcd() {
		last = b.Etcd().Runs(n).After(last)
	}
	running := b.Clients.SSH(n.Name).Units.Running(nodeconfig.RuntimeOf(n).Unit)
	last = b.NodeStep(n, kindRenew, "New settings", engine.Sequence(engine.Once(obsoleteFilesRemoved(b, n)), engine.Once(running), b.Clients.Orchestrator.BinariesUpdated(n))).After(last)
	last.Timeout = converge.DownloadTimeout
	if pods != nil {
		last = b.NodeStep(n, kindAPIServerBack, "The API server is available again", pods.LoadedByAPIServer()).After(last)
		last.Timeout = converge.ComponentsTimeout
		b.NodeStep(n, kindComponents, "The control plane is available again", pods.Loaded()).After(last).Timeout = converge.ComponentsTimeout
	}
}

// obsoleteFilesRemoved deletes the files of settings that are no longer in the cluster file.
func obsoleteFilesRemoved(b converge.Builder, n inventory.Node) engine.Check {
	host, ssh := nodeconfig.HostSetup(n), b.Clients.SSH(n.Name)
	var checks []engine.Check
	for _, f := range host.ObsoleteFiles() {
		checks = append(checks, converge.FileAbsent(ssh, f.Path, "remove "+f.Path, func(ctx context.Context) error {
			// A unit that the OS lacks needs no restart.
			restart := node.Quote("systemctl", "try-restart", "--no-block", f.Restart) + " || true"
			script := strings.Join([]string{node.Quote("rm", "--", f.Path), node.Quote(host.CloudTrust().Update...), restart}, "\n")
			return ssh.Units.Run(ctx, "kcl-withdraw.service", "sh", "-ec", script)
		}))
	}
	return engine.Sequence(checks...)
}

// invalidateVerification makes the network test run again, although the cluster has the same servers.
func invalidateVerification(b converge.Builder) *engine.Step {
	return b.Graph.Add(engine.Step{ID: "proof", Title: "Verify again afterwards", Check: EditState(b.Store, "record that the cluster must be verified again",
		func(record state.Cluster) bool { return record.VerifiedServers != "" }, func(record *state.Cluster) { record.VerifiedServers = "" })})
}

// PublishSettings adds the stage that writes the orchestrator's cluster-wide settings, and records which software they are for.
func (s *Steps) PublishSettings(software string) {
	s.On("publish", "Cluster-wide settings", s.task.Health.IsUsableControlPlane, func(b converge.Builder) {
		written := PublishStep(b, "See `kubectl -n kube-system get pods`, then run the same command again.")
		b.Graph.Add(InventoryStep(b.Store, "the cluster has its new settings", func(r *state.Inventory) { r.Published = software })).After(written, invalidateVerification(b))
	})
}

// PublishStep adds the step that writes the cluster-wide settings, with the advice for its failure.
func PublishStep(b converge.Builder, fix string) *engine.Step {
	step := b.NodeStep(b.Nodes[0], "publish", "Cluster-wide settings", b.Clients.Orchestrator.SettingsPublished())
	step.Timeout, step.Fix = converge.DownloadTimeout, fix
	return step
}
