package converge

import (
	"context"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
)

// KindRestart is the kind of the step that gives a node in service the files that restart something on it.
const KindRestart = "restart"

// FindPendingRestart asks the node.
func FindPendingRestart(ctx context.Context, f *connect.Clients, m inventory.Node) (nodeconfig.PendingRestart, error) {
	wanted, err := keygen.Render(f.Store, m, nodeconfig.Files)
	if err != nil {
		return nodeconfig.PendingRestart{}, err
	}
	stale, err := f.SSH(m.Name).Files.Stale(ctx, wanted)
	if err != nil {
		return nodeconfig.PendingRestart{}, err
	}
	for _, withdrawn := range nodeconfig.WithdrawnFiles(m) {
		// Taking a drop-in away restarts its unit too.
		if unit, dropIn := withdrawn.UnitName(); dropIn {
			if has, err := f.SSH(m.Name).Files.Has(ctx, withdrawn.Path); err != nil {
				return nodeconfig.PendingRestart{}, err
			} else if has {
				stale = append(stale, withdrawn.Restarts(unit))
			}
		}
	}
	startup, unread := func(string) bool { return false }, []string{}
	if files := f.Orchestrator.StaticPods(m); files != nil {
		// Someone may have edited one of these on the node.
		if unread, err = files.Changed(ctx); err != nil {
			return nodeconfig.PendingRestart{}, err
		}
		startup = kubeadm.FindStartupFiles(m.Cluster, m.Node).Has
	}
	pending := nodeconfig.RestartsFor(m, stale, startup)
	pending.Files = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pending.Files, unread))))
	pending.Unfinished, err = f.SSH(m.Name).Files.Has(ctx, node.RestartMarker)
	return pending, err
}

// RollingRestart returns, for each machine, the step after which sending it its files restarts nothing that serves.
// The nodes in service take such files one at a time, the control plane first, and each is back before the next begins.
// ready holds the steps after which each machine can be asked, and after those that all of them wait for.
func RollingRestart(c Builder, ready []*engine.Step, after ...*engine.Step) []*engine.Step {
	done := slices.Clone(ready)
	var previous []*engine.Step
	for i, m := range c.Nodes {
		if !m.InService() {
			continue
		}
		server := m.Record().ServerID
		// The nodes are asked side by side, so that those with nothing to restart cost no time in the chain.
		asked := engine.Output(c.NodeStep(m, "pending-restart", "What would restart", nil).After(ready[i]).After(after...),
			func(ctx context.Context) (nodeconfig.PendingRestart, engine.Verdict, error) {
				// A server that has just been made again is no longer the one that was in service.
				if m.Record().ServerID != server {
					return nodeconfig.PendingRestart{}, engine.Done(""), nil
				}
				pending, err := FindPendingRestart(ctx, c.Clients, m)
				return pending, engine.Done(""), err
			})
		step := c.NodeStep(m, KindRestart, "Rolling restart", nil).After(previous...)
		pending := engine.Input(step, asked)
		setUp, timeout := PreBootstrapChecks(c, m)
		check := sync.OnceValue(func() engine.Check { return restartedNode(c, m, pending(), setUp) })
		if step.Timeout = timeout; len(setUp) == 0 {
			step.Timeout = ComponentsTimeout
		}
		step.Check = func(ctx context.Context) (engine.Verdict, error) { return check()(ctx) }
		done[i], previous = step, []*engine.Step{step}
	}
	return done
}

// restartedNode sends one node its files, and is done when all that ran on it before runs again.
func restartedNode(c Builder, m inventory.Node, pending nodeconfig.PendingRestart, setUp []engine.Check) engine.Check {
	if len(pending.Files) == 0 && !pending.Unfinished {
		return engine.Nothing
	}
	ssh, files := c.Clients.SSH(m.Name), c.Clients.Orchestrator.StaticPods(m)
	var before []string
	checks := []engine.Check{engine.Once(func(ctx context.Context) (_ engine.Verdict, err error) {
		before, err = ssh.Units.Up(ctx, append(nodeconfig.Services(m), install.KeepalivedUnit)...)
		etcdRuns := slices.Contains(before, etcd.Unit)
		if pending.Unfinished {
			// The earlier run may be why a service is down, so the next node waits for all of them.
			before = nodeconfig.Services(m)
		}
		if err == nil && pending.Etcd && etcdRuns {
			return c.Clients.Etcd.CheckMember(m, (*etcd.Client).CanStop)(ctx)
		}
		return engine.Done(""), err
	})}
	if files != nil {
		checks = append(checks, files.BackedUp())
	}
	send := func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := FilesSynced(c.Clients, m, nodeconfig.Files)(ctx)
		return verdict.Prepared(func(ctx context.Context) error { return ssh.Restart.Begin(ctx, pending.Own, pending.Startup) }), err
	}
	send = engine.Sequence(append([]engine.Check{engine.Once(send)}, setUp...)...)
	if pending.Runtime {
		send = c.Clients.Orchestrator.RestartingRuntime(m, c.Nodes[0], send)
	}
	back := sync.OnceValue(func() engine.Check {
		var checks []engine.Check
		if len(before) > 0 {
			checks = append(checks, engine.Once(ssh.Units.StayUp(before...)))
		}
		// Static pods cannot come back while a service is down. The steps that follow start that service.
		if files != nil && !slices.ContainsFunc(nodeconfig.Services(m), func(unit string) bool { return !slices.Contains(before, unit) }) {
			checks = append(checks, files.ManifestsWritten(), files.Loaded())
		}
		return engine.Sequence(append(checks, ssh.Restart.Ended())...)
	})
	return engine.Sequence(append(checks, engine.Once(send), func(ctx context.Context) (engine.Verdict, error) { return back()(ctx) })...)
}

// ComponentsTimeout allows for the kubelet's back-off between a few failed starts.
const ComponentsTimeout = 4 * time.Minute
