package converge

import (
	"context"
	"slices"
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

const (
	// KindRestart is the kind of the step that sends a node in service the files that restart something on it.
	KindRestart = "restart"
	// ComponentsTimeout allows for the kubelet's back-off between a few failed starts.
	ComponentsTimeout = 4 * time.Minute
)

// FindPendingRestart asks a node what would restart if it got its files now.
func FindPendingRestart(ctx context.Context, clients *connect.Clients, n inventory.Node) (pending nodeconfig.PendingRestart, err error) {
	ssh := clients.SSH(n.Name)
	wanted, err := keygen.Render(clients.Store, n, nodeconfig.Files)
	if err != nil {
		return pending, err
	}
	stale, err := ssh.Files.Stale(ctx, wanted)
	if err != nil {
		return pending, err
	}
	for _, withdrawn := range nodeconfig.WithdrawnFiles(n) {
		// Removing a drop-in restarts its unit too.
		if unit, dropIn := withdrawn.UnitName(); dropIn {
			if has, err := ssh.Files.Has(ctx, withdrawn.Path); err != nil {
				return pending, err
			} else if has {
				stale = append(stale, withdrawn.Restarts(unit))
			}
		}
	}
	startup, unread := func(string) bool { return false }, []string{}
	if files := clients.Orchestrator.StaticPods(n); files != nil {
		// Someone may have edited one of these on the node.
		if unread, err = files.Changed(ctx); err != nil {
			return pending, err
		}
		startup = kubeadm.FindStartupFiles(n.Cluster, n.Node).Has
	}
	pending = nodeconfig.RestartsFor(n, stale, startup)
	pending.Files = slices.Compact(slices.Sorted(slices.Values(slices.Concat(pending.Files, unread))))
	pending.Unfinished, err = ssh.Files.Has(ctx, node.RestartMarker)
	return pending, err
}

// RollingRestart returns, for each node, the step after which sending it its files restarts nothing that serves.
// The nodes in service take such files one at a time, the control plane first, and each is back before the next begins.
// ready holds the step after which each node can be asked. All nodes also wait for the steps in after.
func (h Hosts) RollingRestart(ready []*engine.Step, after ...*engine.Step) []*engine.Step {
	done := slices.Clone(ready)
	var previous []*engine.Step
	for i, n := range h.Nodes {
		if !n.InService() {
			continue
		}
		server := n.Record().ServerID
		// The nodes are asked in parallel, so that those with nothing to restart cost no time in the chain.
		asked := engine.Output(h.NodeStep(n, "pending-restart", "Services that would restart", nil).After(ready[i]).After(after...),
			func(ctx context.Context) (nodeconfig.PendingRestart, engine.Verdict, error) {
				// A server that has just been recreated is no longer the one that was in service.
				if n.Record().ServerID != server {
					return nodeconfig.PendingRestart{}, engine.Done(""), nil
				}
				pending, err := FindPendingRestart(ctx, h.Clients, n)
				return pending, engine.Done(""), err
			})
		step := h.NodeStep(n, KindRestart, "Rolling restart", nil).After(previous...)
		pending := engine.Input(step, asked)
		setUp, timeout := UserSetup(h.Clients, n)
		step.Check = engine.Lazy(func() engine.Check { return nodeRestarted(h.Clients, n, pending(), setUp) })
		if step.Timeout = timeout; len(setUp) == 0 {
			step.Timeout = ComponentsTimeout
		}
		done[i], previous = step, []*engine.Step{step}
	}
	return done
}

// nodeRestarted sends one node its files, and is done when all that ran on it before runs again.
func nodeRestarted(clients *connect.Clients, n inventory.Node, pending nodeconfig.PendingRestart, setUp []engine.Check) engine.Check {
	if len(pending.Files) == 0 && !pending.Unfinished {
		return engine.Nothing
	}
	ssh, files := clients.SSH(n.Name), clients.Orchestrator.StaticPods(n)
	var before []string
	checks := []engine.Check{engine.Once(func(ctx context.Context) (_ engine.Verdict, err error) {
		before, err = ssh.Units.Up(ctx, append(nodeconfig.Services(n), install.KeepalivedUnit)...)
		etcdRuns := slices.Contains(before, etcd.Unit)
		if pending.Unfinished {
			// The earlier run may be why a service is down, so the next node waits for all of them.
			before = nodeconfig.Services(n)
		}
		if err == nil && pending.Etcd && etcdRuns {
			return clients.Etcd.CheckMember(n, (*etcd.Client).CanStop)(ctx)
		}
		return engine.Done(""), err
	})}
	if files != nil {
		checks = append(checks, files.BackedUp())
	}
	send := func(ctx context.Context) (engine.Verdict, error) {
		verdict, err := FilesSynced(clients, n, nodeconfig.Files)(ctx)
		return verdict.Prepared(func(ctx context.Context) error { return ssh.Restart.Begin(ctx, pending.Own, pending.Startup) }), err
	}
	send = engine.Sequence(append([]engine.Check{engine.Once(send)}, setUp...)...)
	if pending.Runtime {
		send = clients.Orchestrator.RestartingRuntime(n, clients.Nodes[0], send)
	}
	back := engine.Lazy(func() engine.Check {
		var checks []engine.Check
		if len(before) > 0 {
			checks = append(checks, engine.Once(ssh.Units.StayUp(before...)))
		}
		// Static pods cannot come back while a service is down. The steps that follow start that service.
		if files != nil && !slices.ContainsFunc(nodeconfig.Services(n), func(unit string) bool { return !slices.Contains(before, unit) }) {
			checks = append(checks, files.ManifestsWritten(), files.KubeletConfigured(), files.Loaded())
		}
		return engine.Sequence(append(checks, ssh.Restart.Ended())...)
	})
	return engine.Sequence(append(checks, engine.Once(send), back)...)
}
