package maintenance

import (
	"context"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// UpdateNodes gives drained nodes other programs and settings, in place.
func UpdateNodes(c *Task, s *engine.Chain, m rollout.Action) {
	software := m.Members[0].Software
	c.StageOn(s, m.StageID("drain"), "Drain "+m.String(), c.IsUsable, func(on converge.Builder) {
		var fetched []*engine.Step
		for _, node := range on.Clients.Named(m.Names()) {
			fetched = append(fetched, FetchAhead(on, node, on.Spec.WithSoftware(c.Store.Cluster().Nodes().Software[software])))
		}
		begun := c.EditInventory(on.Graph, "roster", m.String()+" is being updated", func(r *state.Roster) {
			for _, name := range m.Names() {
				member := r.Find(name)
				member.Stage, member.Software = state.Updating, software
			}
		})
		begun.After(outdateProof(on).After(DrainNodes(c, on, m.Names(), false, fetched...)...))
	})
	c.StageOn(s, m.StageID("renew"), "New programs for "+m.String(), c.ControlPlaneAnd(m.Names()), func(on converge.Builder) {
		for _, node := range on.Clients.Named(m.Names()) {
			updateNode(on, node)
		}
	})
	ReturnToService(c, s, m, func(on converge.Builder, node inventory.Node) engine.Check {
		return on.Clients.Orchestrator.AgentRestarted(node)
	},
		func(member *state.Member) { member.Stage = "" })
}

// ReturnToService brings nodes in step with the state and back into service, and then notes that.
func ReturnToService(c *Task, s *engine.Chain, m rollout.Action, first func(converge.Builder, inventory.Node) engine.Check, done func(*state.Member)) {
	c.StageOn(s, m.StageID("start"), "Start "+m.String(), c.ControlPlaneAnd(m.Names()), func(on converge.Builder) { on.AddAll() })
	c.StageOn(s, m.StageID("return"), "Return "+m.String(), c.ControlPlaneAnd(m.Names()), func(on converge.Builder) {
		back := c.EditInventory(on.Graph, "roster", m.String()+" is in service", func(r *state.Roster) {
			for _, name := range m.Names() {
				done(r.Find(name))
			}
		})
		for _, node := range on.Clients.Named(m.Names()) {
			ready := on.NodeStep(node, "ready", "Node Ready", engine.Sequence(first(on, node), reportsAnew(on, node)))
			back.After(UncordonStep(on, node).After(ready))
		}
	})
}

// reportsAnew checks that a node is Ready by a report of its present programs, in its present boot.
func reportsAnew(c converge.Builder, m inventory.Node) engine.Check {
	return c.Clients.WithAdmin(c.Nodes[0], func(ctx context.Context, api orchestrator.Admin) (engine.Verdict, error) {
		boot, err := c.Clients.SSH(m.Name).BootID(ctx)
		if err != nil {
			return engine.Verdict{}, err
		}
		nodes, err := api.NodeStates(ctx)
		node := nodes[m.Server]
		switch _, version := m.Cluster.Release(); {
		case err != nil:
			return engine.Verdict{}, err
		case node.BootID != "" && node.BootID != boot:
			return engine.Wait("the node to report since its boot"), nil
		case !node.Ready:
			return engine.Wait("the node to be Ready: %s", node.Reason), nil
		case !nodeconfig.HasPinnedAgent(m) && !IsRelease(node.Version, version):
			return engine.Wait("the node to report version %s, not %s", version, node.Version), nil
		}
		return engine.Done(node.Version), nil
	})
}

// IsRelease allows for a packager's suffix.
func IsRelease(reported, version string) bool {
	suffix, starts := strings.CutPrefix(strings.TrimPrefix(reported, "v"), version)
	return starts && strings.IndexAny(suffix, "0123456789") != 0
}

// FetchAhead downloads a node's new programs while it still serves, so that a release that
// cannot be had stops nothing. Through another proxy, or with another CA for the mirror, it could not be had yet.
func FetchAhead(c converge.Builder, m inventory.Node, wanted *spec.Cluster) *engine.Step {
	have, ssh := map[string]install.Component{}, c.Clients.SSH(m.Name)
	for _, component := range nodeconfig.Components(m) {
		have[component.Name] = component
	}
	sameWay := m.Cluster.Mirrors.CA == wanted.Mirrors.CA && spec.Digest(m.Cluster.Proxy) == spec.Digest(wanted.Proxy)
	checks := []engine.Check{engine.Nothing}
	m.Cluster = wanted
	for _, component := range nodeconfig.Components(m) {
		if old := have[component.Name]; !sameWay || old.URL == component.URL && old.SHA256 == component.SHA256 {
			continue
		}
		files, command := component.Prefetch(m.Distro)
		checks = append(checks, ssh.Once("ahead-"+component.Name, spec.Digest(component), "fetch "+component.Name+" "+component.Version, func(ctx context.Context) error {
			if err := ssh.Files.Put(ctx, files...); err != nil {
				return err
			}
			return ssh.Units.Run(ctx, "kcl-fetch-"+component.Name+".service", command...)
		}))
	}
	step := c.NodeStep(m, "fetch", "Fetch the new programs", engine.Sequence(checks...))
	step.Timeout = converge.DownloadTimeout
	return step
}

// updateNode gives a node everything new but its kubelet, which must not get ahead of the control plane.
func updateNode(c converge.Builder, m inventory.Node) {
	last := c.Sync(m, "files", "Files", func(m inventory.Node) (bootstrap.Config, error) {
		config, err := nodeconfig.Files(m)
		return config.Except(install.Component{Name: "kubelet"}.EnvPath()), err
	})
	if files := c.Clients.Orchestrator.StaticPods(m); files != nil {
		last.Check = engine.Sequence(files.BackedUp(), last.Check)
	}
	last = converge.DownloadsStep(c, m).After(last)
	if m.RunsEtcd() {
		last = converge.EtcdRuns(c, m).After(last)
	}
	running := c.Clients.SSH(m.Name).Units.Running(nodeconfig.RuntimeOf(m).Unit())
	last = c.NodeStep(m, kindRenew, "New settings", engine.Sequence(engine.Once(leftoversRemoved(c, m)), engine.Once(running), c.Clients.Orchestrator.BinariesUpdated(m))).After(last)
	last.Timeout = converge.DownloadTimeout
	if files := c.Clients.Orchestrator.StaticPods(m); files != nil {
		last = c.NodeStep(m, kindAPIServerBack, "The API server is back", files.LoadedByAPIServer()).After(last)
		last.Timeout = converge.ComponentsTimeout
		c.NodeStep(m, kindComponents, "The control plane is back", files.Loaded()).After(last).Timeout = converge.ComponentsTimeout
	}
}

// leftoversRemoved takes off a node what a setting that has left the file had put there.
func leftoversRemoved(c converge.Builder, m inventory.Node) engine.Check {
	host, ssh := nodeconfig.HostSetup(m), c.Clients.SSH(m.Name)
	var checks []engine.Check
	for _, f := range host.ObsoleteFiles() {
		checks = append(checks, func(ctx context.Context) (engine.Verdict, error) {
			if has, err := ssh.Files.Has(ctx, f.Path); err != nil || !has {
				return engine.Done(""), err
			}
			return engine.Change("remove "+f.Path, func(ctx context.Context) error {
				// A unit that the system lacks needs no restart.
				restart := node.Quote("systemctl", "try-restart", "--no-block", f.Restart) + " || true"
				script := strings.Join([]string{node.Quote("rm", "--", f.Path), node.Quote(host.CloudTrust().Update...), restart}, "\n")
				return ssh.Units.Run(ctx, "kcl-withdraw.service", "sh", "-ec", script)
			}), nil
		})
	}
	return engine.Sequence(append(checks, engine.Nothing)...)
}

// outdateProof has the cluster verified again, though its servers are the same.
func outdateProof(c converge.Builder) *engine.Step {
	return c.Graph.Add(engine.Step{ID: "proof", Title: "Verify again afterwards", Check: func(context.Context) (engine.Verdict, error) {
		if c.Store.Cluster().Verified == "" {
			return engine.Done(""), nil
		}
		return engine.Change("note that the cluster must be verified again", func(context.Context) error {
			return c.Store.Update(func(c *state.Cluster) { c.Verified = "" })
		}), nil
	}})
}

// PublishSettings writes the engine's cluster-wide settings.
func PublishSettings(c *Task, s *engine.Chain, software string) {
	c.StageOn(s, "publish", "Cluster-wide settings", c.IsUsableControlPlane, func(on converge.Builder) {
		written := on.NodeStep(on.Nodes[0], "publish", "Cluster-wide settings", on.Clients.Orchestrator.SettingsPublished())
		written.Timeout, written.Fix = converge.DownloadTimeout, "See `kubectl -n kube-system get pods`, then run the same command again."
		c.EditInventory(on.Graph, "roster", "the cluster has its new settings", func(r *state.Roster) { r.Published = software }).After(written, outdateProof(on))
	})
}
