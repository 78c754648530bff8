package lifecycle

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/swarm"
	"example.com/kcl/internal/swarm/dockerd"
)

// kindRestart is the kind of the step that gives a node in service the files that restart something on it.
const kindRestart = "restart"

// pendingRestart is what sending a node its files would restart. It is found by comparing the files, so no key of the
// cluster file has to ask for a rolling restart.
type pendingRestart struct {
	// files are the paths that cause it.
	files []string
	// startup are the user's files that differ and that static pods read, and own are the user's other files that differ.
	own, startup []bootstrap.File
	// unfinished is set if an earlier run sent the node files, and did not see its services come back.
	unfinished bool
	// runtime is set if the container runtime may be among what restarts, and etcd if etcd may.
	runtime, etcd bool
}

// services lists the units without which the node is down, in the order in which they start.
func (m machine) services() []string {
	units := append([]string{netcfg.Unit}, m.orchestrator().services()...)
	if m.runsEtcd() {
		units = append([]string{etcd.Unit}, units...)
	}
	return units
}

// inService is true of a node that carries workloads in a finished cluster, and that no operation has drained.
func (m machine) inService() bool {
	return m.store.Cluster().Verified != "" && m.member.Stage == "" && !m.blank()
}

// restartsFor decides which of a node's stale files must wait for its turn. startup tells the files that its static pods read.
func (m machine) restartsFor(stale []bootstrap.File, startup func(path string) bool) (pending pendingRestart) {
	// These interrupt no workload: routes stay while flanneld restarts, and so do sessions while sshd does.
	harmless := []string{netcfg.Unit, m.os.SSHUnit, install.KeysOnlyUnit, "chrony.service", "chronyd.service", "systemd-timesyncd.service"}
	var userUnits []string
	for _, u := range m.userUnits() {
		if u.Rewritten {
			userUnits = append(userUnits, u.Name)
		}
	}
	for _, f := range stale {
		units := slices.DeleteFunc(strings.Fields(f.Restart), func(unit string) bool { return slices.Contains(harmless, unit) })
		if f.Origin != "" {
			// A change to any of the user's files restarts the units that the cluster file defines.
			units = append(units, userUnits...)
			if startup(f.Target()) {
				pending.startup = append(pending.startup, f)
			} else {
				pending.own = append(pending.own, f)
			}
		}
		if len(units) > 0 || startup(f.Target()) {
			pending.files = append(pending.files, f.Target())
		}
		for _, unit := range units {
			// A unit is restarted along with those that it requires.
			required := unit == install.PrepareUnit || unit == install.PackagesUnit || strings.HasPrefix(unit, "kcl-download@")
			pending.runtime = pending.runtime || required || unit == m.orchestrator().runtimeUnit()
			pending.etcd = pending.etcd || m.runsEtcd() && (unit == etcd.Unit || unit == install.Component{Name: "etcd"}.Unit())
		}
	}
	return pending
}

// pendingRestart asks the node.
func (f *fleet) pendingRestart(ctx context.Context, m machine) (pendingRestart, error) {
	wanted, err := m.bootstrap()
	if err != nil {
		return pendingRestart{}, err
	}
	stale, err := f.ssh[m.Name].Files.Stale(ctx, wanted)
	if err != nil {
		return pendingRestart{}, err
	}
	for _, withdrawn := range m.withdrawn() {
		// Taking a drop-in away restarts its unit too.
		if unit, dropIn := withdrawn.UnitName(); dropIn {
			if has, err := f.ssh[m.Name].Files.Has(ctx, withdrawn.Path); err != nil {
				return pendingRestart{}, err
			} else if has {
				stale = append(stale, withdrawn.Restarts(unit))
			}
		}
	}
	startup, unread := func(string) bool { return false }, []string{}
	if files := f.controlPlaneFiles(m); files != nil {
		// Someone may have edited one of these on the node.
		if unread, err = files.Changed(ctx); err != nil {
			return pendingRestart{}, err
		}
		startup = kubeadm.FindStartupFiles(m.file, m.Node).Has
	}
	pending := m.restartsFor(stale, startup)
	pending.files = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pending.files, unread))))
	pending.unfinished, err = f.ssh[m.Name].Files.Has(ctx, node.RestartMarker)
	return pending, err
}

// rollingRestart returns, for each machine, the step after which sending it its files restarts nothing that serves.
// The nodes in service take such files one at a time, the control plane first, and each is back before the next begins.
// ready holds the steps after which each machine can be asked, and after those that all of them wait for.
func (c creation) rollingRestart(ready []*engine.Step, after ...*engine.Step) []*engine.Step {
	done := slices.Clone(ready)
	var previous []*engine.Step
	for i, m := range c.machines {
		if !m.inService() {
			continue
		}
		server := m.host().ServerID
		// The nodes are asked side by side, so that those with nothing to restart cost no time in the chain.
		asked := engine.Output(c.nodeStep(m, "pending-restart", "What would restart", nil).After(ready[i]).After(after...),
			func(ctx context.Context) (pendingRestart, engine.Verdict, error) {
				// A server that has just been made again is no longer the one that was in service.
				if m.host().ServerID != server {
					return pendingRestart{}, engine.Done(""), nil
				}
				pending, err := c.pendingRestart(ctx, m)
				return pending, engine.Done(""), err
			})
		step := c.nodeStep(m, kindRestart, "Rolling restart", nil).After(previous...)
		pending := engine.Input(step, asked)
		setUp, timeout := c.preBootstrapChecks(m)
		check := sync.OnceValue(func() engine.Check { return c.restarted(m, pending(), setUp) })
		if step.Timeout = timeout; len(setUp) == 0 {
			step.Timeout = componentsTimeout
		}
		step.Check = func(ctx context.Context) (engine.Verdict, error) { return check()(ctx) }
		done[i], previous = step, []*engine.Step{step}
	}
	return done
}

// restarted sends one node its files, and is done when all that ran on it before runs again.
func (c creation) restarted(m machine, pending pendingRestart, setUp []engine.Check) engine.Check {
	if len(pending.files) == 0 && !pending.unfinished {
		return nothingToDo
	}
	ssh, files := c.ssh[m.Name], c.controlPlaneFiles(m)
	var before []string
	checks := []engine.Check{engine.Once(func(ctx context.Context) (_ engine.Verdict, err error) {
		before, err = ssh.Units.Up(ctx, append(m.services(), install.KeepalivedUnit)...)
		etcdRuns := slices.Contains(before, etcd.Unit)
		if pending.unfinished {
			// The earlier run may be why a service is down, so the next node waits for all of them.
			before = m.services()
		}
		if err == nil && pending.etcd && etcdRuns {
			return c.withMember(m, (*etcd.Client).CanStop)(ctx)
		}
		return engine.Done(""), err
	})}
	if files != nil {
		checks = append(checks, files.BackedUp())
	}
	send := func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := c.synced(m, m.bootstrap)(ctx)
		return verdict.Prepared(func(ctx context.Context) error { return ssh.Restart.Begin(ctx, pending.own, pending.startup) }), err
	}
	send = engine.Sequence(append([]engine.Check{engine.Once(send)}, setUp...)...)
	if pending.runtime && c.spec.Swarm() {
		send = c.restartingDocker(m, c.machines[0], send)
	}
	back := sync.OnceValue(func() engine.Check {
		var checks []engine.Check
		if len(before) > 0 {
			checks = append(checks, engine.Once(ssh.Units.StayUp(before...)))
		}
		// Static pods cannot come back while a service is down. The steps that follow start that service.
		if files != nil && !slices.ContainsFunc(m.services(), func(unit string) bool { return !slices.Contains(before, unit) }) {
			checks = append(checks, kube.ManifestsWritten(c.kubeMachine(m)), files.Loaded())
		}
		return engine.Sequence(append(checks, ssh.Restart.Ended())...)
	})
	return engine.Sequence(append(checks, engine.Once(send), func(ctx context.Context) (engine.Verdict, error) { return back()(ctx) })...)
}

// restartingDocker guards a check whose change restarts Docker on a node. A worker is watched through the manager.
func (f *fleet) restartingDocker(m, manager machine, check engine.Check) engine.Check {
	if m.ControlPlane {
		manager = m
	}
	restart := &swarm.Restart{Server: m.Server, Node: f.ssh[m.Name], Manager: f.ssh[manager.Name]}
	return restart.Around(check)
}

// tellRestarts names in the plan the nodes that new files will restart something on. In a plan with no other change, the steps say so themselves.
func (c *change) tellRestarts(ctx context.Context, drained []string) {
	all, err := machines(c.store)
	if err != nil || len(c.Plan.Changes) == 0 || c.api == nil {
		return
	}
	nodes := only(all, func(m machine) bool { return m.inService() && c.fit(m) && !slices.Contains(drained, m.Name) })
	found := make([]pendingRestart, len(nodes))
	// A node that cannot be asked now is asked again when its turn comes.
	askEach(nodes, func(i int, m machine) (err error) {
		found[i], err = c.cluster.pendingRestart(ctx, m)
		return err
	})
	for i, m := range nodes {
		if files := found[i].files; len(files) > 0 {
			text := "restart the services that read " + strings.Join(firstFew("", files), ", ") + ", one node at a time"
			c.tell(Change{Sign: Alters, Subject: m.Name, Text: text, Details: outageOf(m.member, c.store.Cluster().Nodes())})
		}
	}
}

// readerOf names the service of kcl's own that reads a file of the user's when it starts, or is empty.
func (m machine) readerOf(f bootstrap.File) string {
	names := func(settings spec.Settings) bool {
		text, _ := json.Marshal(settings) // They have been read from YAML.
		quoted, _ := json.Marshal(f.Path)
		return bytes.Contains(text, quoted)
	}
	unit, dropIn := f.UnitName()
	switch {
	case dropIn && slices.Contains(m.services(), unit) && !slices.ContainsFunc(m.Units, func(u spec.Unit) bool { return u.Name == unit }):
		return unit
	case m.file.Swarm() && f.Path == "/etc/docker/daemon.json":
		return dockerd.Unit
	case m.file.Swarm():
		return ""
	case names(m.file.Kubelet), kubeadm.IsKubeletArgsFile(f.Path) && kubeadm.KubeletTakesExtraArgs(m.file):
		return kubeadm.KubeletUnit
	// containerd reads the files under certs.d at each pull.
	case names(m.file.Containerd), bootstrap.Under(f.Path, "/etc/containerd") && !bootstrap.Under(f.Path, "/etc/containerd/certs.d"):
		return kubeadm.RuntimeUnit
	}
	return ""
}
