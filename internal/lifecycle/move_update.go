package lifecycle

import (
	"context"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// update gives drained nodes other programs and settings, in place.
func (c *change) update(s *sequence, m move) {
	software := m.members[0].Software
	c.stageOn(s, m.id("drain"), "Drain "+m.String(), c.fit, func(on creation) {
		var fetched []*engine.Step
		for _, node := range on.among(m.names()) {
			fetched = append(fetched, on.fetchAhead(node, on.spec.WithSoftware(c.store.Cluster().Nodes().Software[software])))
		}
		begun := c.note(on.graph, "roster", m.String()+" is being updated", func(r *state.Roster) {
			for _, name := range m.names() {
				member := r.Find(name)
				member.Stage, member.Software = state.Updating, software
			}
		})
		begun.After(on.outdateProof().After(c.vacate(on, m.names(), false, fetched...)...))
	})
	c.stageOn(s, m.id("renew"), "New programs for "+m.String(), c.with(m.names()), func(on creation) {
		for _, node := range on.among(m.names()) {
			on.renew(node)
		}
	})
	c.restart(s, m, func(on creation, node machine) engine.Check { return on.orchestrator().reloaded(on.fleet, node) },
		func(member *state.Member) { member.Stage = "" })
}

// restart brings nodes in step with the state and back into service, and then notes that.
func (c *change) restart(s *sequence, m move, first func(creation, machine) engine.Check, done func(*state.Member)) {
	c.stageOn(s, m.id("start"), "Start "+m.String(), c.with(m.names()), func(on creation) { on.whole() })
	c.stageOn(s, m.id("return"), "Return "+m.String(), c.with(m.names()), func(on creation) {
		back := c.note(on.graph, "roster", m.String()+" is in service", func(r *state.Roster) {
			for _, name := range m.names() {
				done(r.Find(name))
			}
		})
		for _, node := range on.among(m.names()) {
			ready := on.nodeStep(node, "ready", "Node Ready", engine.Sequence(first(on, node), on.reportsAnew(node)))
			back.After(on.uncordon(node).After(ready))
		}
	})
}

// reportsAnew checks that a node is Ready by a report of its present programs, in its present boot.
func (c creation) reportsAnew(m machine) engine.Check {
	return c.withAdmin(c.machines[0], func(ctx context.Context, api admin) (engine.Verdict, error) {
		boot, err := c.ssh[m.Name].BootID(ctx)
		if err != nil {
			return engine.Verdict{}, err
		}
		nodes, err := api.nodes(ctx)
		node := nodes[m.Server]
		switch _, version := m.file.Release(); {
		case err != nil:
			return engine.Verdict{}, err
		case node.bootID != "" && node.bootID != boot:
			return engine.Wait("the node to report since its boot"), nil
		case !node.ready:
			return engine.Wait("the node to be Ready: %s", node.reason), nil
		case !m.pinned() && !isRelease(node.version, version):
			return engine.Wait("the node to report version %s, not %s", version, node.version), nil
		}
		return engine.Done(node.version), nil
	})
}

// isRelease allows for a packager's suffix.
func isRelease(reported, version string) bool {
	suffix, starts := strings.CutPrefix(strings.TrimPrefix(reported, "v"), version)
	return starts && strings.IndexAny(suffix, "0123456789") != 0
}

// pinned is true of a node whose agent is a file of the user's choice, which may call itself anything.
func (m machine) pinned() bool {
	return m.file.Components.Kubelet.URL != "" || m.file.Swarm() && m.file.Components.Docker.URL != ""
}

// fetchAhead downloads a node's new programs while it still serves, so that a release that
// cannot be had stops nothing. Through another proxy, or with another CA for the mirror, it could not be had yet.
func (c creation) fetchAhead(m machine, wanted *spec.Cluster) *engine.Step {
	have, ssh := map[string]install.Component{}, c.ssh[m.Name]
	for _, component := range m.components() {
		have[component.Name] = component
	}
	sameWay := m.file.Mirrors.CA == wanted.Mirrors.CA && spec.Digest(m.file.Proxy) == spec.Digest(wanted.Proxy)
	checks := []engine.Check{nothingToDo}
	m.file = wanted
	for _, component := range m.components() {
		if old := have[component.Name]; !sameWay || old.URL == component.URL && old.SHA256 == component.SHA256 {
			continue
		}
		files, command := component.Prefetch(m.os)
		checks = append(checks, ssh.Once("ahead-"+component.Name, spec.Digest(component), "fetch "+component.Name+" "+component.Version, func(ctx context.Context) error {
			if err := ssh.Files.Put(ctx, files...); err != nil {
				return err
			}
			return ssh.Units.Run(ctx, "kcl-fetch-"+component.Name+".service", command...)
		}))
	}
	step := c.nodeStep(m, "fetch", "Fetch the new programs", engine.Sequence(checks...))
	step.Timeout = downloadTimeout
	return step
}

// renew gives a node everything new but its kubelet, which must not get ahead of the control plane.
func (c creation) renew(m machine) {
	last := c.sync(m, "files", "Files", func() (bootstrap.Config, error) {
		config, err := m.bootstrap()
		return config.Except(install.Component{Name: "kubelet"}.EnvPath()), err
	})
	if files := c.controlPlaneFiles(m); files != nil {
		last.Check = engine.Sequence(files.BackedUp(), last.Check)
	}
	last = c.downloads(m).After(last)
	if m.runsEtcd() {
		last = c.etcdRuns(m).After(last)
	}
	running := c.ssh[m.Name].Units.Running(m.orchestrator().runtimeUnit())
	last = c.nodeStep(m, kindRenew, "New settings", engine.Sequence(engine.Once(c.rid(m)), engine.Once(running), c.orchestrator().renewed(c.fleet, m))).After(last)
	last.Timeout = downloadTimeout
	if files := c.controlPlaneFiles(m); files != nil {
		last = c.nodeStep(m, kindAPIServerBack, "The API server is back", files.LoadedByAPIServer()).After(last)
		last.Timeout = componentsTimeout
		c.nodeStep(m, kindComponents, "The control plane is back", files.Loaded()).After(last).Timeout = componentsTimeout
	}
}

// rid takes off a node what a setting that has left the file had put there.
func (c creation) rid(m machine) engine.Check {
	host, ssh := m.system(), c.ssh[m.Name]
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
	return engine.Sequence(append(checks, nothingToDo)...)
}

// outdateProof has the cluster verified again, though its servers are the same.
func (c creation) outdateProof() *engine.Step {
	return c.graph.Add(engine.Step{ID: "proof", Title: "Verify again afterwards", Check: func(context.Context) (engine.Verdict, error) {
		if c.store.Cluster().Verified == proofOutdated {
			return engine.Done(""), nil
		}
		return engine.Change("note that the cluster must be verified again", func(context.Context) error {
			return c.store.Update(func(c *state.Cluster) { c.Verified = proofOutdated })
		}), nil
	}})
}

// publish writes the engine's cluster-wide settings.
func (c *change) publish(s *sequence, software string) {
	c.stageOn(s, "publish", "Cluster-wide settings", c.fitControlPlane, func(on creation) {
		written := on.nodeStep(on.machines[0], "publish", "Cluster-wide settings", on.orchestrator().published(on.fleet))
		written.Timeout, written.Fix = downloadTimeout, "See `kubectl -n kube-system get pods`, then run the same command again."
		c.note(on.graph, "roster", "the cluster has its new settings", func(r *state.Roster) { r.Published = software }).After(written, on.outdateProof())
	})
}
