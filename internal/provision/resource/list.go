package resource

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/pagination"
	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Concurrently makes the calls in parallel, and returns the first error.
func Concurrently(ctx context.Context, calls ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, call := range calls {
		group.Go(failure.Guarded(func() error { return call(ctx) }))
	}
	return group.Wait()
}

// Into adapts a call that has a result for Concurrently.
func Into[T any](target *T, read func(context.Context) (T, error)) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		*target, err = read(ctx)
		return err
	}
}

// ListInto adapts ListAll for Concurrently.
func ListInto[T any](target *[]T, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) func(context.Context) error {
	return Into(target, func(ctx context.Context) ([]T, error) { return ListAll(ctx, pager, extract) })
}

// ListAll reads every page of a list.
func ListAll[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	return readAllPages(func() (all []T, err error) {
		err = pager.EachPage(cloud.ForPages(ctx), func(_ context.Context, page pagination.Page) (bool, error) {
			items, err := extract(page)
			all = append(all, items...)
			return true, err
		})
		return all, err
	})
}

// readAllPages starts again if the last item of a page, which is the paging marker, is deleted before the next page is read.
func readAllPages[T any](readPages func() ([]T, error)) ([]T, error) {
	const tries = 5
	for try := 1; ; try++ {
		all, err := readPages()
		err = cloud.Explain(err)
		switch status := cloud.Status(err); {
		case len(all) == 0 || status != http.StatusNotFound && status != http.StatusBadRequest:
			return all, err
		case try == tries:
			// The status must not reach callers, to whom 404 means that there is no such list.
			return nil, failure.New(failure.Transient, "the list keeps changing while it is read: %s", err.Error())
		}
	}
}

// ListUnpaged reads a list that has no pages, which gophercloud's EachPage cannot walk.
func ListUnpaged[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	page, err := pager.AllPages(ctx)
	if err != nil {
		return nil, cloud.Explain(err)
	}
	return extract(page)
}

// IsWithheld reports whether an error means that the cloud will never offer the call to this login.
func IsWithheld(err error) bool {
	return slices.Contains([]int{http.StatusForbidden, http.StatusNotFound, http.StatusNotImplemented}, cloud.Status(err))
}

// FindNamed returns the one item that has this ID or, failing that, this name.
func FindNamed[T any](kind, wanted string, items []T, named func(T) state.Named) (item T, err error) {
	var names, ids []string
	for _, candidate := range items {
		n := named(candidate)
		if n.ID == wanted {
			return candidate, nil
		}
		if names = append(names, n.Name); n.Name == wanted {
			item, ids = candidate, append(ids, n.ID)
		}
	}
	switch {
	case len(items) == 0:
		return item, failure.Refuse("Ask the cloud's operator.", "the cloud offers this project no %s at all", kind)
	case len(ids) == 0:
		return item, failure.Refuse(spec.Suggest(wanted, names), "the cloud has no %s %q", kind, wanted)
	case len(ids) > 1:
		return item, failure.Refuse("Use one of these IDs: "+strings.Join(ids, ", ")+".", "more than one %s is named %q", kind, wanted)
	}
	return item, nil
}

// TrueFirst compares two booleans for sorting.
func TrueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
