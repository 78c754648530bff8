package repair

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/rollout"
)

// describe lists the remedies that the node may get, in their order.
func describe(n inventory.Node, fault rollout.NodeFault, networkIsIntact bool) plan.Change {
	var steps []string
	switch {
	case resource.IsOff(fault.ServerStatus):
		steps = append(steps, "start it")
	case fault.ServerStatus != "" && !networkIsIntact:
		steps = append(steps, "fix the network and wait")
	}
	if fault.ServerStatus != "" {
		steps = append(steps, "restart its services", "reboot it")
	}
	last, replaced := "replace it, with its disk", true
	if isOnlyControlPlane(n) {
		last, replaced = "stop, because it has the only copy of the data", false
	}
	return plan.Change{
		Sign: plan.Alters, Subject: n.Name, Text: fault.Reason + ": " + strings.Join(append(steps, last), "; if that fails, "),
		Destructive: replaced, Requested: replaced, LastResort: replaced,
	}
}

// attempt is one remedy, and how to wait for its effect.
type attempt struct {
	// remedy returns the check that treats a node which is down, or nil if it does not apply to that fault.
	remedy func(inventory.Node, rollout.NodeFault) engine.Check
	wait   time.Duration
	// awaitsUntreated also waits for the nodes that get no remedy, because a cause outside them has just been fixed.
	awaitsUntreated bool
	// mayFail is for a remedy that runs on the node itself, so that its failure is only a further sign that the node is broken.
	mayFail bool
	// isLast is for the remedy after which a node that stays down is replaced.
	isLast bool
}

// try adds a stage that applies a remedy to those of the nodes that are down by then, and waits for them to come back.
// A node that stays down is left to the next remedy.
func (r *repair) try(id, title string, nodes []inventory.Node, how attempt) {
	r.task.Steps.Stage(id, title, func(ctx context.Context) (*engine.Graph, error) {
		if err := r.diagnosis.refresh(ctx); err != nil {
			return nil, err
		}
		g := &engine.Graph{}
		var awaited []inventory.Node
		var treated, previous []*engine.Step
		for _, n := range inventory.Where(nodes, r.task.Health.IsDown) {
			fault := r.task.Health.Down[n.Name]
			check := how.remedy(n, fault)
			if check != nil || how.awaitsUntreated && fault.ServerStatus != "" {
				awaited = append(awaited, n)
			}
			if check == nil {
				continue
			}
			step := g.Add(engine.Step{ID: "remedy/" + n.Name, Title: title, Node: n.Name, Check: check, Fix: "See `kcl doctor`, then run the same command again."})
			if how.mayFail {
				step.Tolerate = func(err error) string { return "that did not work: " + err.Error() }
			}
			if treated = append(treated, step); n.ControlPlane {
				previous = []*engine.Step{step.After(previous...)}
			}
		}
		if len(awaited) > 0 {
			g.Add(engine.Step{ID: "wait", Title: "The nodes recover", Timeout: how.wait + engine.DefaultTimeout, Check: r.cameBack(awaited, how)}).After(treated...)
		}
		return g, nil
	})
}

// cameBack is done when the nodes are up, or the wait is over.
func (r *repair) cameBack(nodes []inventory.Node, how attempt) engine.Check {
	deadline := sync.OnceValue(func() time.Time { return time.Now().Add(how.wait) })
	return func(ctx context.Context) (engine.Verdict, error) {
		over := time.Now().After(deadline())
		found, err := r.diagnosis.examine(ctx)
		if err != nil {
			return engine.Verdict{}, err
		}
		down := inventory.Where(nodes, func(n inventory.Node) bool { return found.API == nil || found.Down[n.Name].Reason != "" })
		switch {
		case len(down) == 0:
			return engine.Done(inventory.Summarize(nodes) + " came back"), nil
		case over:
			for _, n := range down {
				r.rebootFailed[n.Name] = how.isLast && found.Down[n.Name].Reason != ""
			}
			return engine.Done(inventory.Summarize(down) + " stayed down"), nil
		}
		return engine.Wait("%s to come back (%s)", inventory.Summarize(down), cmp.Or(found.Down[down[0].Name].Reason, "no API answers")), nil
	}
}

func (r *repair) start(n inventory.Node, fault rollout.NodeFault) engine.Check {
	if !resource.IsOff(fault.ServerStatus) {
		return nil
	}
	return engine.Do("start its server", func(ctx context.Context) error {
		return r.task.Project.Compute.Start(ctx, n.Record().ServerID, fault.ServerStatus)
	})
}

// restartServices first restores the files that they read. A node on which that fails is left to the reboot.
func (r *repair) restartServices(n inventory.Node, fault rollout.NodeFault) engine.Check {
	if fault.Unreachable {
		return nil
	}
	clients := r.task.Cluster.Clients
	checks := []engine.Check{engine.Once(converge.FilesSynced(clients, n, nodeconfig.Files))}
	if pods := clients.Orchestrator.StaticPods(n); pods != nil {
		checks = append(checks, pods.ManifestsWritten())
	}
	checks = append(checks, engine.Do("restart its services", func(ctx context.Context) error {
		units := nodeconfig.Services(n)
		if client, err := clients.Etcd.Client(); n.RunsEtcd() && err == nil && client.Answers(ctx, n.EtcdMember()) {
			units = slices.DeleteFunc(units, func(unit string) bool { return unit == etcd.Unit })
		}
		return clients.SSH(n.Name).Units.Restart(ctx, units...)
	}))
	return engine.Sequence(checks...)
}

func (r *repair) reboot(n inventory.Node, fault rollout.NodeFault) engine.Check {
	switch {
	case fault.ServerStatus == "":
		return nil
	case strings.Contains(fault.ServerStatus, "REBOOT"):
		// Nova is rebooting it already, so there is nothing to do but wait.
		return engine.Nothing
	}
	reboot := engine.Do("reboot its server", func(ctx context.Context) error {
		return r.task.Project.Compute.Reboot(ctx, n.Record().ServerID, fault.Unreachable)
	})
	if !n.RunsEtcd() || fault.Unreachable {
		return reboot
	}
	return engine.Sequence(engine.Once(func(ctx context.Context) (engine.Verdict, error) { return r.etcdCanSpare(ctx, n) }), reboot)
}

// etcdCanSpare delays the reboot of a member that etcd needs for its quorum.
func (r *repair) etcdCanSpare(ctx context.Context, n inventory.Node) (engine.Verdict, error) {
	client, err := r.task.Cluster.Clients.Etcd.Client()
	if err != nil || !client.Answers(ctx, n.EtcdMember()) {
		return engine.Done(""), err
	}
	if _, err := client.ClusterID(ctx); err != nil {
		return engine.Done(""), nil //nolint:nilerr // There is no quorum to lose.
	}
	return client.CanStop(ctx, n.EtcdMember())
}
