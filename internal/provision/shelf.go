package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
)

// pollAge is how old a listing may be while a step waits on it. Steps share a
// listing, so polling costs the same for any number of them.
const pollAge = 500 * time.Millisecond

// pollAgePerItem spares a service from making a long list all the time.
const pollAgePerItem = 2 * time.Millisecond

// label is what a shelf needs to know about an item.
type label struct {
	id, name string
	// role is the name that kcl gave the item. Unless the item is tracked, that is taken to be its present name.
	role    string
	node    string
	owner   Owner
	created time.Time
	// inUse items are kept in preference to their duplicates.
	inUse bool
	// tracked items are known by their IDs, and tagLost is set if one of those no longer has the right owner tag.
	tracked, tagLost bool
}

// shelf is the project's resources of one kind. It lists them once, follows
// the changes made through it, and looks again after any call that failed,
// since that call may have taken effect all the same.
type shelf[T any] struct {
	kind   string
	list   func(context.Context) ([]T, error)
	label  func(T) label
	remove func(ctx context.Context, id string) error
	// claimed, if set, reports whether a duplicate must be kept although its label shows no use.
	claimed func(context.Context, T) (bool, error)

	mu    sync.Mutex
	items []T
	// labels has each item's, so that a thousand steps can each look for their own.
	labels []label
	read   time.Time
}

// fill lists the items, unless that has been done. The caller holds mu.
func (s *shelf[T]) fill(ctx context.Context) error {
	if !s.read.IsZero() {
		return nil
	}
	items, err := s.list(ctx)
	if err != nil {
		return fmt.Errorf("list each %s: %w", s.kind, err)
	}
	s.items, s.labels, s.read = items, labelled(items, s.label), time.Now()
	return nil
}

func (s *shelf[T]) relabel() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.labels = labelled(s.items, s.label)
}

// lastShowed looks at the latest listing, however old it is, and makes no request.
func (s *shelf[T]) lastShowed(pick picker) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.labels, pick)
}

// find returns the items that match. The filter runs here, because services
// silently ignore filters that they do not know.
func (s *shelf[T]) find(ctx context.Context, match func(T) bool) ([]T, error) {
	return s.where(ctx, func(i int) bool { return match(s.items[i]) })
}

// picker chooses items by their labels.
type picker func(label) bool

func withID(id string) picker { return func(l label) bool { return l.id == id } }

func ofNode(owner Owner, node string) picker {
	return func(l label) bool { return l.node == node && l.owner == owner }
}

func inRole(owner Owner, role string) picker {
	return func(l label) bool { return l.role == role && l.owner == owner }
}

func (s *shelf[T]) picked(ctx context.Context, pick picker) ([]T, error) {
	return s.where(ctx, func(i int) bool { return pick(s.labels[i]) })
}

func (s *shelf[T]) where(ctx context.Context, match func(int) bool) (found []T, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.fill(ctx); err != nil {
		return nil, err
	}
	for i := range s.items {
		if match(i) {
			found = append(found, s.items[i])
		}
	}
	return found, nil
}

func (s *shelf[T]) all(ctx context.Context) ([]T, error) {
	return s.find(ctx, func(T) bool { return true })
}

// refusal returns the service's answer if it will never show this login the shelf.
// Passing trouble is left for the next question to report.
func (s *shelf[T]) refusal(ctx context.Context) error {
	if _, err := s.all(ctx); withheld(err) || cloud.Status(err) == http.StatusUnauthorized {
		return err
	}
	return nil
}

func (s *shelf[T]) owned(ctx context.Context, owner Owner) ([]T, error) {
	return s.picked(ctx, func(l label) bool { return l.owner == owner })
}

// expire drops the listing if it is older than age. Unless that is 0, a long one lasts longer.
func (s *shelf[T]) expire(age time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if age == 0 || time.Since(s.read) >= max(age, time.Duration(len(s.items))*pollAgePerItem) {
		s.read = time.Time{}
	}
}

// record takes the outcome of a call that made or changed an item.
func (s *shelf[T]) record(item *T, err error) error {
	if err != nil || item == nil {
		s.expire(0)
		return cloud.Explain(err)
	}
	s.replace(s.label(*item).id, *item)
	return nil
}

func (s *shelf[T]) replace(id string, with ...T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := len(s.labels) - 1; i >= 0; i-- {
		if s.labels[i].id == id {
			s.items, s.labels = slices.Delete(s.items, i, i+1), slices.Delete(s.labels, i, i+1)
		}
	}
	for _, item := range with {
		s.items, s.labels = append(s.items, item), append(s.labels, s.label(item))
	}
}

// request asks for an item's removal, and leaves it on the shelf. That suits
// Nova, which deletes in the background.
func (s *shelf[T]) request(ctx context.Context, id string) error {
	if err := s.remove(ctx, id); err != nil && cloud.Status(err) != http.StatusNotFound {
		return s.record(nil, err)
	}
	return nil
}

// discard is request for a step that then waits for the item to go.
func (s *shelf[T]) discard(ctx context.Context, id string) error {
	defer s.expire(0)
	return s.request(ctx, id)
}

func (s *shelf[T]) delete(ctx context.Context, id string) error {
	err := s.request(ctx, id)
	if err == nil {
		s.replace(id)
	}
	return err
}

// one converges on exactly one owned item in that role. An empty role matches
// any, for the kinds that a cluster has only one of.
func (s *shelf[T]) one(ctx context.Context, owner Owner, role string, create func(context.Context) (*T, error)) (T, engine.Verdict, error) {
	found, err := s.picked(ctx, func(l label) bool { return (role == "" || l.role == role) && l.owner == owner })
	if err != nil {
		return *new(T), engine.Verdict{}, err
	}
	return s.only(ctx, found, cmp.Or(role, "for "+owner.Name), create)
}

// only converges on exactly one of the items that were found.
func (s *shelf[T]) only(ctx context.Context, found []T, name string, create func(context.Context) (*T, error)) (T, engine.Verdict, error) {
	var none T
	switch {
	case len(found) == 0:
		return none, engine.Change("create "+s.kind+" "+name, func(ctx context.Context) error {
			return s.record(create(ctx))
		}), nil
	case len(found) == 1:
		return found[0], engine.Done(s.label(found[0]).id), nil
	}
	return s.withoutDuplicates(ctx, found, name)
}

// keepOrder puts first what is known by its ID, then what is in use, and then what is older.
func keepOrder(a, b label) int {
	switch {
	case a.tracked && !b.tracked:
		return -1
	case b.tracked && !a.tracked:
		return 1
	case a.inUse == b.inUse:
		return cmp.Or(a.created.Compare(b.created), cmp.Compare(a.id, b.id))
	case a.inUse:
		return -1
	}
	return 1
}

// marked lists what is on the shelf that some cluster owns.
func (s *shelf[T]) marked(ctx context.Context) (found []markedResource, err error) {
	items, err := s.picked(ctx, func(l label) bool { return l.owner.ID != "" })
	slices.SortFunc(items, func(a, b T) int { return keepOrder(s.label(a), s.label(b)) })
	for _, item := range items {
		l := s.label(item)
		found = append(found, markedResource{Resource: Resource{Kind: s.kind, ID: l.id, Name: l.name, role: l.role, node: l.node}, owner: l.owner})
	}
	return found, err
}
