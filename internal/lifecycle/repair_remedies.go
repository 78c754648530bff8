package lifecycle

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/kube"
)

// stageServices is the one remedy that runs on the node itself, so its failure is only a further sign that the node is broken.
const stageServices = "services"

// stageReboot starts the ID of the last remedy before a replacement.
const stageReboot = "reboot/"

// remedy returns the check that treats a node which is down, or nil if it is not the one for that cause.
type remedy func(m machine, a ailment) engine.Check

// try adds a stage that gives the remedy to those of the nodes that are down by then, and waits for them to come back.
// It also waits if a cause outside the nodes has just been fixed. A node that stays down is left to the next remedy.
func (r *repair) try(id, title string, nodes []machine, treat remedy, wait time.Duration, fixedOutside bool) {
	r.stage(id, title, func(ctx context.Context) (*engine.Graph, error) {
		if err := r.lookAgain(ctx); err != nil {
			return nil, err
		}
		g := &engine.Graph{}
		var awaited []machine
		var treated, turn []*engine.Step
		for _, m := range only(nodes, r.ails) {
			a := r.ailing[m.Name]
			check := treat(m, a)
			if check != nil || fixedOutside && a.server != "" {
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
func (r *repair) back(nodes []machine, wait time.Duration, rebooted bool) engine.Check {
	deadline := sync.OnceValue(func() time.Time { return time.Now().Add(wait) })
	return func(ctx context.Context) (engine.Verdict, error) {
		over := time.Now().After(deadline())
		found, err := r.checkup(ctx)
		if err != nil {
			return engine.Verdict{}, err
		}
		down := only(nodes, func(m machine) bool { return found.api == nil || found.ailing[m.Name].reason != "" })
		switch {
		case len(down) == 0:
			return engine.Done(listNodes(nodes) + " came back"), nil
		case over:
			for _, m := range down {
				r.rebootFailed[m.Name] = rebooted && found.ailing[m.Name].reason != ""
			}
			return engine.Done(listNodes(down) + " stayed down"), nil
		}
		return engine.Wait("%s to come back (%s)", listNodes(down), cmp.Or(found.ailing[down[0].Name].reason, "no API answers")), nil
	}
}

func (r *repair) start(m machine, a ailment) engine.Check {
	if a.server != "SHUTOFF" {
		return nil
	}
	return engine.Do("start its server", func(ctx context.Context) error { return r.checked.site.Compute.Start(ctx, m.host().ServerID) })
}

// restartServices first puts back the files that they read. A node on which that fails is left to the reboot.
func (r *repair) restartServices(m machine, a ailment) engine.Check {
	if a.unreachable {
		return nil
	}
	nodes := r.cluster.fleet
	checks := []engine.Check{engine.Once(nodes.synced(m, m.bootstrap))}
	if nodes.controlPlaneFiles(m) != nil {
		checks = append(checks, kube.ManifestsWritten(nodes.kubeMachine(m)))
	}
	checks = append(checks, engine.Do("restart its services", func(ctx context.Context) error {
		units := m.services()
		if client, err := nodes.etcd(); m.runsEtcd() && err == nil && client.Answers(ctx, m.etcdMember()) {
			units = slices.DeleteFunc(units, func(unit string) bool { return unit == etcd.Unit })
		}
		return nodes.ssh[m.Name].Units.Restart(ctx, units...)
	}))
	return engine.Sequence(checks...)
}

func (r *repair) reboot(m machine, a ailment) engine.Check {
	switch {
	case a.server == "":
		return nil
	case strings.Contains(a.server, "REBOOT"):
		// Nova is at it already, so there is only the wait.
		return nothingToDo
	}
	reboot := engine.Do("reboot its server", func(ctx context.Context) error {
		return r.checked.site.Compute.Reboot(ctx, m.host().ServerID, a.unreachable)
	})
	if !m.runsEtcd() || a.unreachable {
		return reboot
	}
	return engine.Sequence(engine.Once(func(ctx context.Context) (engine.Verdict, error) { return r.etcdCanSpare(ctx, m) }), reboot)
}

// etcdCanSpare holds back the reboot of a member that a quorum rests on.
func (r *repair) etcdCanSpare(ctx context.Context, m machine) (engine.Verdict, error) {
	client, err := r.cluster.etcd()
	if err != nil || !client.Answers(ctx, m.etcdMember()) {
		return engine.Done(""), err
	}
	if _, err := client.ClusterID(ctx); err != nil {
		return engine.Done(""), nil //nolint:nilerr // There is no quorum to lose.
	}
	return client.CanStop(ctx, m.etcdMember())
}
