package maintenance

import (
	"context"
	"fmt"
	"slices"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/observe"
)

// Examine finds the nodes that are down, and leaves them out of the stages. With mends,
// only those that take no command are left out, since the rest may be what is to be put right.
func (c *Task) Examine(ctx context.Context, mends bool) (*observe.NodeHealth, error) {
	found, err := observe.Nodes(ctx, c.Preflight.Site, c.Cluster.Clients)
	if err != nil {
		return nil, err
	}
	c.Triage(found, mends)
	return found, nil
}

// LogInAndExamine begins an operation that leaves the file as it is.
func (c *Task) LogInAndExamine(ctx context.Context) (*observe.NodeHealth, error) {
	if err := c.login(ctx); err != nil {
		return nil, err
	}
	return c.Examine(ctx, false)
}

func (c *Task) Triage(found *observe.NodeHealth, mends bool) {
	c.Down, c.API = found.Down, found.API
	sound := slices.ContainsFunc(found.ControlPlane(), func(m inventory.Node) bool { return m.IsMember() && c.Down[m.Name].Reason == "" })
	for _, m := range found.Nodes {
		if a, ails := c.Down[m.Name]; ails {
			a.Skipped = a.Unreachable || !mends && m.Member.Stage == "" && m.Member.BootID == "" && (sound || !m.ControlPlane)
			c.Down[m.Name] = a
		}
	}
}

func (c *Task) IsDown(m inventory.Node) bool { return c.Down[m.Name].Reason != "" }

// RefuseIfAnyDown is for an operation that takes healthy nodes out of service.
func (c *Task) RefuseIfAnyDown() error {
	for _, m := range c.Cluster.Clients.Nodes {
		if a := c.Down[m.Name]; a.Skipped && m.IsMember() {
			return a.Refusal(m.Name)
		}
	}
	return nil
}

func WarnOfAvoided(c *Task, going map[string]bool) {
	for _, m := range c.Cluster.Clients.Nodes {
		if a := c.Down[m.Name]; a.Skipped && !going[m.Name] {
			c.Plan.Warn(fmt.Sprintf("%s is left as it is, as %s. `kcl repair` fixes or replaces it.", m.Name, a.Reason))
			c.Plan.Down = append(c.Plan.Down, m.Name)
		}
	}
}
