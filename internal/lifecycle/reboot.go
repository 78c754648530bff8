package lifecycle

import (
	"context"
	"errors"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/state"
)

const opReboot = "reboot"

// Reboot plans a rolling reboot of the nodes that target names, or of all. If an earlier one
// has not got through them, it goes on with the rest.
func Reboot(ctx context.Context, env Env, target Target, pace Pace) (*Operation, error) {
	return beginChange(ctx, env, opReboot, target, func(c *change) error {
		c.pace = pace
		due, err := c.dueForReboot(target.Nodes)
		if err != nil {
			return err
		}
		if _, err := c.logInAndExamine(ctx); err != nil {
			return err
		}
		for name, a := range c.ailing {
			// One that is on its way down or up will be back.
			if c.store.Cluster().Nodes().Find(name).BootID != "" {
				a.avoided = false
				c.ailing[name] = a
			}
		}
		if err := c.refuseAiling(); err != nil {
			return err
		}
		batches := &route{wishes: wishes{batch: pace.MaxUnavailable}, roster: c.store.Cluster().Nodes().Clone()}
		var members []state.Member
		for _, m := range due {
			members = append(members, m.member)
			c.tell(Change{Sign: Alters, Subject: m.Name, Text: "drain, then reboot"})
		}
		if err := c.previewDrains(ctx, namesOf(due), len(c.cluster.machines) == 1); err != nil {
			return err
		}
		batches.inBatches(updating, members)
		for _, m := range batches.moves {
			c.reboot(m)
		}
		return c.store.UpdateRoster(func(r *state.Roster) {
			for _, m := range due {
				r.Find(m.Name).RebootDue = true
			}
		})
	})
}

// dueForReboot lists first any node that an earlier run has left out of service.
func (c *change) dueForReboot(names []string) ([]machine, error) {
	if err := refuseUnfinished(c.store.Cluster()); err != nil {
		return nil, err
	}
	chosen := c.cluster.machines
	if len(names) > 0 {
		var short []string
		for _, name := range names {
			m, err := findMachine(c.cluster.machines, name)
			if err != nil {
				return nil, err
			}
			short = append(short, m.Name)
		}
		chosen = c.cluster.among(short)
	}
	if left := only(chosen, func(m machine) bool { return m.member.RebootDue }); len(left) > 0 && len(left) < len(chosen) {
		c.warn("An earlier reboot did not come to its end. This goes on with the nodes that it had not passed.")
		chosen = left
	}
	begun := func(m machine) bool { return m.member.BootID != "" }
	return slices.Concat(only(c.cluster.machines, begun), only(chosen, func(m machine) bool { return !begun(m) })), nil
}

func (c *change) reboot(m move) {
	c.stageOn(&c.sequence, m.id("reboot"), "Reboot "+m.String(), c.fit, func(on creation) {
		drained := c.vacate(on, m.names(), false)
		for _, node := range on.among(m.names()) {
			on.nodeStep(node, "reboot", "Reboot", on.rebooted(node)).After(drained...).Timeout = node.bootTimeout()
		}
	})
	c.restart(&c.sequence, m, func(creation, machine) engine.Check { return nothingToDo },
		func(member *state.Member) { member.RebootDue, member.BootID = false, "" })
}

// rebooted notes the boot that is to end before it ends it, so that no node reboots twice.
func (c creation) rebooted(m machine) engine.Check {
	ssh, asked := c.ssh[m.Name], false
	return func(ctx context.Context) (engine.Verdict, error) {
		old := c.store.Cluster().Nodes().Find(m.Name).BootID
		switch boot, err := ssh.BootID(ctx); {
		case old != "" && (failure.Is(err, failure.Transient) || errors.As(err, new(*node.ExitError))), asked && boot == old:
			return engine.Wait("the node to come back"), nil
		case err != nil:
			return engine.Verdict{}, err
		case old == "":
			return engine.Change("note its present boot", func(context.Context) error {
				return c.store.UpdateRoster(func(r *state.Roster) { r.Find(m.Name).BootID = boot })
			}), nil
		case boot == old:
			return engine.Change("reboot", func(ctx context.Context) error {
				err := ssh.Reboot(ctx)
				asked = err == nil
				return err
			}), nil
		}
		return engine.Done(""), nil
	}
}
