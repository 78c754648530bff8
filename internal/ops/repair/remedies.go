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
	"example.com/kcl/internal/rollout"
)

// stageServices is the one remedy that runs on the node itself, so its failure is only a further sign that the node is broken.
const stageServices = "services"

// stageReboot starts the ID of the last remedy before a replacement.
const stageReboot = "reboot/"

// remedy returns the check that treats a node which is down, or nil if it is not the one for that cause.
type remedy func(m inventory.Node, a rollout.NodeFault) engine.Check

// try adds a stage that gives the remedy to those of the nodes that are down by then, and waits for them to come back.
// It also waits if a cause outside the nodes has just been fixed. A node that stays down is left to the next remedy.
func (r *repair) try(id, title string, nodes []inventory.Node, treat remedy, wait time.Duration, fixedOutside bool) {
	r.Steps.Stage(id, title, func(ctx context.Context) (*engine.Graph, error) {
		if err := r.lookAgain(ctx); err != nil {
			return nil, err
		}
		g := &engine.Graph{}
		var awaited []inventory.Node
		var treated, turn []*engine.Step
		for _, m := range inventory.Where(nodes, r.IsDown) {
			a := r.Down[m.Name]
			check := treat(m, a)
			if check != nil || fixedOutside && a.ServerStatus != "" {
				awaited = append(awaited, m)
			}
			if check == nil {
				continue
			}
			step := g.Add(engine.Step{ID: "remedy/" + m.Name, Title: title, Node: m.Name, Check: check, Fix: "See `kcl doctor`, then run the same command again."})
			if id == stageServices {
				step.Tolerate = func(err error) string { return "that did not work: " + err.Error() }
			}
			if treated = append(treated, step); m.ControlPlane {
				turn = []*engine.Step{step.After(turn...)}
			}
		}
		if len(awaited) > 0 {
			g.Add(engine.Step{ID: "wait", Title: "The nodes come back", Timeout: wait + engine.DefaultTimeout, Check: r.back(awaited, wait, strings.HasPrefix(id, stageReboot))}).After(treated...)
		}
		return g, nil
	})
}

// back is done when the nodes are up, or the wait is over.
func (r *repair) back(nodes []inventory.Node, wait time.Duration, rebooted bool) engine.Check {
	deadline := sync.OnceValue(func() time.Time { return time.Now().Add(wait) })
	return func(ctx context.Context) (engine.Verdict, error) {
		over := time.Now().After(deadline())
		found, err := r.checkup(ctx)
		if err != nil {
			return engine.Verdict{}, err
		}
		down := inventory.Where(nodes, func(m inventory.Node) bool { return found.API == nil || found.Down[m.Name].Reason != "" })
		switch {
		case len(down) == 0:
			return engine.Done(inventory.Summarize(nodes) + " came back"), nil
		case over:
			for _, m := range down {
				r.rebootFailed[m.Name] = rebooted && found.Down[m.Name].Reason != ""
			}
			return engine.Done(inventory.Summarize(down) + " stayed down"), nil
		}
		return engine.Wait("%s to come back (%s)", inventory.Summarize(down), cmp.Or(found.Down[down[0].Name].Reason, "no API answers")), nil
	}
}

func (r *repair) start(m inventory.Node, a rollout.NodeFault) engine.Check {
	if a.ServerStatus != "SHUTOFF" {
		return nil
	}
	return engine.Do("start its server", func(ctx context.Context) error { return r.Preflight.Site.Compute.Start(ctx, m.Record().ServerID) })
}

// restartServices first puts back the files that they read. A node on which that fails is left to the reboot.
func (r *repair) restartServices(m inventory.Node, a rollout.NodeFault) engine.Check {
	if a.Unreachable {
		return nil
	}
	nodes := r.Cluster.Clients
	checks := []engine.Check{engine.Once(converge.FilesSynced(nodes, m, nodeconfig.Files))}
	if files := nodes.Orchestrator.StaticPods(m); files != nil {
		checks = append(checks, files.ManifestsWritten())
	}
	checks = append(checks, engine.Do("restart its services", func(ctx context.Context) error {
		units := nodeconfig.Services(m)
		if client, err := nodes.Etcd.Client(); m.RunsEtcd() && err == nil && client.Answers(ctx, m.EtcdMember()) {
			units = slices.DeleteFunc(units, func(unit string) bool { return unit == etcd.Unit })
		}
		return nodes.SSH(m.Name).Units.Restart(ctx, units...)
	}))
	return engine.Sequence(checks...)
}

func (r *repair) reboot(m inventory.Node, a rollout.NodeFault) engine.Check {
	switch {
	case a.ServerStatus == "":
		return nil
	case strings.Contains(a.ServerStatus, "REBOOT"):
		// Nova is at it already, so there is only the wait.
		return engine.Nothing
	}
	reboot := engine.Do("reboot its server", func(ctx context.Context) error {
		return r.Preflight.Site.Compute.Reboot(ctx, m.Record().ServerID, a.Unreachable)
	})
	if !m.RunsEtcd() || a.Unreachable {
		return reboot
	}
	return engine.Sequence(engine.Once(func(ctx context.Context) (engine.Verdict, error) { return r.etcdCanSpare(ctx, m) }), reboot)
}

// etcdCanSpare holds back the reboot of a member that a quorum rests on.
func (r *repair) etcdCanSpare(ctx context.Context, m inventory.Node) (engine.Verdict, error) {
	client, err := r.Cluster.Clients.Etcd.Client()
	if err != nil || !client.Answers(ctx, m.EtcdMember()) {
		return engine.Done(""), err
	}
	if _, err := client.ClusterID(ctx); err != nil {
		return engine.Done(""), nil //nolint:nilerr // There is no quorum to lose.
	}
	return client.CanStop(ctx, m.EtcdMember())
}
