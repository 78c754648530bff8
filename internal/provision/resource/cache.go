package resource

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/parallel"
)

// PollAge is how old a listing may be while a step waits for a change. Steps share
// the listing, so polling costs the same for any number of them.
const PollAge = 500 * time.Millisecond

// A long listing is expensive for the service, so it lasts twice as long as it took to read, up to pollAgePerItem for each item.
const pollAgePerItem = 2 * time.Millisecond

// Each change makes a listing last pollAgePerChange longer, up to busyPollAge. A run that is still sending many
// changes is far from done, and its polls would use up the service's rate limit.
const (
	pollAgePerChange = 80 * time.Millisecond
	busyPollAge      = 2 * time.Second
)

// Cache holds the project's resources of one kind. It lists them once and follows the changes that are made
// through it. It lists them again after any failed call, since that call may still have taken effect.
type Cache[T any] struct {
	Kind
	// List and Remove call the cloud and leave the cached listing as it is. Steps use the methods instead.
	List   func(context.Context) ([]T, error)
	Remove func(ctx context.Context, id string) error
	// Label reads an item's identity and its owner tag.
	Label func(T) Label
	// retag, if set, restores an item's owner tag.
	retag func(context.Context, T, Label) error
	// mustKeep, if set, reports whether someone has renamed or is using a duplicate that looks idle by its label.
	mustKeep func(context.Context, T) (bool, error)

	mu    parallel.SlowMutex
	items []T
	// labels holds each item's label, so that a thousand steps can each find their own item quickly.
	labels []Label
	read   time.Time
	// lasts is how long the listing should be kept for its length.
	lasts time.Duration
	// changes counts the changes that have been made through the cache since it was read.
	changes atomic.Int64
}

// Each calls visit for each item, and lists the items first if necessary. visit must not use the same cache.
func (c *Cache[T]) Each(ctx context.Context, visit func(T, Label)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.fill(ctx); err != nil {
		return err
	}
	for i, item := range c.items {
		visit(item, c.labels[i])
	}
	return nil
}

// fill lists the items if there is no listing. The caller holds mu.
func (c *Cache[T]) fill(ctx context.Context) error {
	if c.read.IsZero() {
		began := time.Now()
		items, err := c.List(ctx)
		if err != nil {
			return fmt.Errorf("list each %s: %w", c.Name, err)
		}
		c.items, c.labels, c.read = items, labelled(items, c.Label), time.Now()
		c.lasts = min(2*time.Since(began), time.Duration(len(items))*pollAgePerItem)
		c.changes.Store(0)
	}
	return nil
}

func (c *Cache[T]) relabel() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.labels = labelled(c.items, c.Label)
}

// Find returns the items that match. It filters locally, because services silently ignore filters that they do not know.
func (c *Cache[T]) Find(ctx context.Context, match func(T) bool) (found []T, err error) {
	err = c.Each(ctx, func(item T, _ Label) {
		if match(item) {
			found = append(found, item)
		}
	})
	return found, err
}

// Select returns the items whose labels match.
func (c *Cache[T]) Select(ctx context.Context, match Selector) (found []T, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.fill(ctx); err != nil {
		return nil, err
	}
	// Each would copy every item, which is slow when each of a thousand steps selects one.
	for i := range c.labels {
		if match(c.labels[i]) {
			found = append(found, c.items[i])
		}
	}
	return found, nil
}

// Labels returns the labels of the items that match.
func (c *Cache[T]) Labels(ctx context.Context, match Selector) ([]Label, error) {
	found, err := c.Select(ctx, match)
	return labelled(found, c.Label), err
}

// All returns every item.
func (c *Cache[T]) All(ctx context.Context) ([]T, error) {
	return c.Find(ctx, func(T) bool { return true })
}

// Any reports whether an item matches.
func (c *Cache[T]) Any(ctx context.Context, match func(T) bool) (bool, error) {
	found, err := c.Find(ctx, match)
	return len(found) > 0, err
}

// Owned returns one cluster's items.
func (c *Cache[T]) Owned(ctx context.Context, owner Owner) ([]T, error) {
	return c.Select(ctx, OwnedBy(owner))
}

// Refusal returns the service's error if this login may never list the kind.
// It ignores a transient error, which the next listing reports.
func (c *Cache[T]) Refusal(ctx context.Context) error {
	if _, err := c.All(ctx); IsWithheld(err) || cloud.Status(err) == http.StatusUnauthorized {
		return err
	}
	return nil
}

// Expire drops the listing if it is older than age. A long listing lasts longer, as does one during many changes, unless age is 0.
func (c *Cache[T]) Expire(age time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	busy := min(time.Duration(c.changes.Load())*pollAgePerChange, busyPollAge)
	if age == 0 || time.Since(c.read) >= max(age, busy, c.lasts) {
		c.read = time.Time{}
	}
}

// Record takes the result of a call that created or changed an item. Without an item, it drops the listing.
func (c *Cache[T]) Record(item *T, err error) error {
	if err != nil || item == nil {
		c.Expire(0)
		return cloud.Explain(err)
	}
	c.changes.Add(1)
	c.Replace(c.Label(*item).ID, *item)
	return nil
}

// Replace takes an item out of the listing, and adds the given ones. It makes no request.
func (c *Cache[T]) Replace(id string, with ...T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := len(c.labels) - 1; i >= 0; i-- {
		if c.labels[i].ID == id {
			c.items, c.labels = slices.Delete(c.items, i, i+1), slices.Delete(c.labels, i, i+1)
		}
	}
	c.items, c.labels = append(c.items, with...), append(c.labels, labelled(with, c.Label)...)
}

// RequestDelete asks for an item's deletion and leaves it in the listing. That suits Nova, which deletes in the background.
func (c *Cache[T]) RequestDelete(ctx context.Context, id string) error {
	if err := c.Remove(ctx, id); err != nil && cloud.Status(err) != http.StatusNotFound {
		return c.Record(nil, err)
	}
	c.changes.Add(1)
	return nil
}

// Discard asks for an item's deletion and drops the listing, for a step that then waits until the item is gone.
func (c *Cache[T]) Discard(ctx context.Context, id string) error {
	defer c.Expire(0)
	return c.RequestDelete(ctx, id)
}

// Delete deletes an item of a kind that is gone as soon as the service has replied.
func (c *Cache[T]) Delete(ctx context.Context, id string) error {
	err := c.RequestDelete(ctx, id)
	if err == nil {
		c.Replace(id)
	}
	return err
}

// Deleted returns a check that calls Delete until no item matches.
func (c *Cache[T]) Deleted(match Selector) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		left, err := c.Labels(ctx, match)
		if err != nil || len(left) == 0 {
			return engine.Done("deleted"), err
		}
		return engine.Change("delete "+c.Name+" "+left[0].Name, func(ctx context.Context) error { return c.Delete(ctx, left[0].ID) }), nil
	}
}

// SortByPreference puts first the duplicate that is most worth keeping.
func (c *Cache[T]) SortByPreference(items []T) {
	slices.SortFunc(items, func(a, b T) int { return keepOrder(c.Label(a), c.Label(b)) })
}

// EnsureOne converges on exactly one owned item in a role. An empty role matches
// any item, for the kinds of which a cluster has only one.
func (c *Cache[T]) EnsureOne(ctx context.Context, owner Owner, role string, create func(context.Context) (*T, error)) (T, engine.Verdict, error) {
	found, err := c.Select(ctx, func(l Label) bool { return (role == "" || l.Role == role) && l.Owner == owner })
	if err != nil {
		return *new(T), engine.Verdict{}, err
	}
	return c.EnsureOneOf(ctx, found, cmp.Or(role, "for "+owner.Name), create)
}

// EnsureOneOf converges on exactly one of the items that the caller has found.
func (c *Cache[T]) EnsureOneOf(ctx context.Context, found []T, name string, create func(context.Context) (*T, error)) (T, engine.Verdict, error) {
	switch len(found) {
	case 0:
		return *new(T), engine.Change("create "+c.Name+" "+name, func(ctx context.Context) error { return c.Record(create(ctx)) }), nil
	case 1:
		return found[0], engine.Done(c.Label(found[0]).ID), nil
	}
	return c.withoutDuplicates(ctx, found, name)
}

// withoutDuplicates picks one of several items that serve the same purpose, as a repeated request can leave them. It
// deletes another only if that one is provably unused. Any other stays until the cluster is deleted.
func (c *Cache[T]) withoutDuplicates(ctx context.Context, found []T, name string) (T, engine.Verdict, error) {
	var none T
	var needed, spare []T
	c.SortByPreference(found)
	for _, item := range found {
		l := c.Label(item)
		used := l.Tracked || l.InUse
		if !used && c.mustKeep != nil {
			var err error
			if used, err = c.mustKeep(ctx, item); err != nil {
				return none, engine.Verdict{}, err
			}
		}
		if used {
			needed = append(needed, item)
		} else {
			spare = append(spare, item)
		}
	}
	switch {
	case len(needed) > 1 && !c.Label(needed[0]).Tracked:
		return none, engine.Verdict{}, failure.New(failure.Failed, "both %s and %s could be the %s %s, and neither is an unused duplicate",
			c.Label(needed[0]).ID, c.Label(needed[1]).ID, c.Name, name).
			WithFix("Delete the one that the cluster does not use, or change its description. Then run the same command again.")
	case len(spare) == 0:
		return needed[0], engine.Done(c.Label(needed[0]).ID), nil
	}
	id := c.Label(spare[len(spare)-1]).ID
	return none, engine.Change("remove the duplicate "+c.Name+" "+id, func(ctx context.Context) error { return c.Delete(ctx, id) }), nil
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
