package provision

import (
	"context"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2/pagination"
	"golang.org/x/sync/errgroup"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
)

// together makes the calls side by side, and returns the first error.
func together(ctx context.Context, calls ...func(context.Context) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, call := range calls {
		group.Go(failure.Guarded(func() error { return call(ctx) }))
	}
	return group.Wait()
}

// into makes a call for together of one that has a result.
func into[T any](target *T, read func(context.Context) (T, error)) func(context.Context) error {
	return func(ctx context.Context) (err error) {
		*target, err = read(ctx)
		return err
	}
}

func listInto[T any](target *[]T, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) func(context.Context) error {
	return into(target, func(ctx context.Context) ([]T, error) { return listAll(ctx, pager, extract) })
}

func listAll[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	return unbroken(func() (all []T, err error) {
		err = pager.EachPage(ctx, func(_ context.Context, page pagination.Page) (bool, error) {
			items, err := extract(page)
			all = append(all, items...)
			return true, err
		})
		return all, err
	})
}

// unbroken starts again if the item that marks a page's end is deleted before the next page is read.
func unbroken[T any](readPages func() ([]T, error)) ([]T, error) {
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

// listWhole is for a list that has no pages, which gophercloud cannot walk.
func listWhole[T any](ctx context.Context, pager pagination.Pager, extract func(pagination.Page) ([]T, error)) ([]T, error) {
	page, err := pager.AllPages(ctx)
	if err != nil {
		return nil, cloud.Explain(err)
	}
	return extract(page)
}

// withheld reports whether the cloud has no such call for this login, and never will.
func withheld(err error) bool {
	return slices.Contains([]int{http.StatusForbidden, http.StatusNotFound, http.StatusNotImplemented}, cloud.Status(err))
}
