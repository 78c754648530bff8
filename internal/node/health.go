package node

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
)

// Active is the read-only Running: it fails for the first of the units that is
// not up, with its journal and that of the services that it requires.
func (c *Client) Active(ctx context.Context, names ...string) error {
	units, err := c.units(ctx, names...)
	if err != nil {
		return err
	}
	for _, u := range units {
		if u.up() {
			continue
		}
		required := slices.DeleteFunc(strings.Fields(u["Requires"]), func(name string) bool { return !strings.HasSuffix(name, ".service") })
		return failure.New(failure.Failed, "on %s, %s is not running (%s)", c.Name, u.name(), u["ActiveState"]).
			WithEvidence(c.LastLines(ctx, append(required, u.name())...)).
			WithFix("See `kcl logs %s -u %s` and fix the cause. `kcl repair` then starts the unit again, or `kcl create` if that has not finished.", c.Name, u.name())
	}
	return nil
}

// LastLines returns the end of the units' journal, or why it cannot be read.
func (c *Client) LastLines(ctx context.Context, units ...string) (lines []string) {
	err := c.Journal(ctx, Query{Units: units, Lines: evidenceLines}, func(e Entry) error {
		lines = append(lines, e.Source+": "+e.Message)
		return nil
	})
	if err != nil {
		lines = append(lines, "no journal: "+err.Error())
	}
	return lines
}
