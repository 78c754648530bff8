package lifecycle

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/state"
)

// Replace plans a new node for each that target names, and the removal of those.
func Replace(ctx context.Context, env Env, target Target, pace Pace) (*Operation, error) {
	return beginChange(ctx, env, "replace", target, func(c *change) error {
		c.pace = pace
		picked, err := c.pick(target.Nodes)
		if err != nil {
			return err
		}
		c.requests = func(_ move, member state.Member) bool { return slices.Contains(picked, member.Name) }
		if _, err := c.logInAndExamine(ctx); err != nil {
			return err
		}
		return c.reconcile(ctx, picked...)
	})
}

// pick finds nodes by either of their names. It passes over one that has been removed, so that a command can be run again.
func (c *change) pick(names []string) (picked []string, err error) {
	for _, name := range names {
		if short := strings.TrimPrefix(name, c.Plan.Cluster+"-"); c.store.Cluster().Nodes().Had(short) {
			c.warn(short + " has been removed already.")
			continue
		}
		m, err := findMachine(c.cluster.machines, name)
		if err != nil {
			return nil, err
		}
		if !slices.Contains(picked, m.Name) {
			picked = append(picked, m.Name)
		}
	}
	return picked, nil
}
