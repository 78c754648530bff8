package resource

import (
	"context"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/attributestags"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
)

// OwnerTagsRestored returns a check that puts the owner tag back on each tracked resource that has lost it.
func (inv *Inventory) OwnerTagsRestored() engine.Check {
	var checks []engine.Check
	for _, c := range slices.Backward(inv.registry) {
		checks = append(checks, c.tagsRestored(inv.Extensions))
	}
	return engine.Sequence(checks...)
}

// tagsRestored makes no request unless the latest listing, which other steps have read, shows a lost owner tag.
func (c *Cache[T]) tagsRestored(extensions *Cache[string]) engine.Check {
	tagIsLost := func(l Label) bool { return l.tagLost }
	return func(ctx context.Context) (engine.Verdict, error) {
		c.mu.Lock()
		anyLost := slices.ContainsFunc(c.labels, tagIsLost)
		c.mu.Unlock()
		if !anyLost || c.retag == nil {
			return engine.Done(""), nil
		}
		if c.Service == Neutron {
			if aliases, err := extensions.All(ctx); err != nil || !slices.Contains(aliases, ExtensionTags) {
				return engine.Done(""), err
			}
		}
		lost, err := c.Select(ctx, tagIsLost)
		if err != nil || len(lost) == 0 {
			return engine.Done(""), err
		}
		l := c.Label(lost[0])
		return engine.Change(fmt.Sprintf("restore the owner tag of %s %s (%s)", c.Name, l.Name, l.ID), func(ctx context.Context) error {
			return c.Record(nil, c.retag(ctx, lost[0], l))
		}), nil
	}
}

// retagInNeutron adds a Neutron tag, and so leaves an edited description as it is.
func retagInNeutron[T any](s *cloud.Session, collection string) func(context.Context, T, Label) error {
	return func(ctx context.Context, _ T, l Label) error {
		return attributestags.Add(ctx, s.Network, collection, l.ID, l.Owner.neutronTag("")).Err
	}
}
