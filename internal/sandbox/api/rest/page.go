package rest

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// Page is one page of a list.
type Page[T any] struct {
	Items []T
	// Next is the query of the following page. As on a real cloud, every full
	// page has one, even the last; otherwise it is nil.
	Next url.Values
}

// Paginate applies a query's limit and marker to items, with at most size on a page.
func Paginate[T any](query url.Values, size int, items []T, id func(T) string) (Page[T], error) {
	if text := query.Get("limit"); text != "" {
		limit, err := strconv.Atoi(text)
		if err != nil || limit < 0 {
			return Page[T]{}, BadRequest("Limit must be an integer 0 or greater and not '%s'", text)
		}
		if limit > 0 {
			size = min(size, limit)
		}
	}
	if marker := query.Get("marker"); marker != "" {
		at := slices.IndexFunc(items, func(item T) bool { return id(item) == marker })
		if at < 0 {
			return Page[T]{}, BadRequest("marker [%s] not found", marker)
		}
		items = items[at+1:]
	}
	if len(items) < size {
		return Page[T]{Items: items}, nil
	}
	next := url.Values{"limit": {strconv.Itoa(size)}, "marker": {id(items[size-1])}}
	for key, values := range query {
		if !next.Has(key) {
			next[key] = values
		}
	}
	return Page[T]{Items: items[:size], Next: next}, nil
}

// TagFilters returns the names of the query parameters that MatchTags reads.
func TagFilters() []string { return []string{"tags", "tags-any", "not-tags", "not-tags-any"} }

// MatchTags applies the four tag filters that Nova and Neutron share.
func MatchTags(query url.Values, tags []string) bool {
	for _, filter := range TagFilters() {
		if !query.Has(filter) {
			continue
		}
		wanted := strings.Split(strings.Join(query[filter], ","), ",")
		match := !slices.ContainsFunc(wanted, func(tag string) bool { return !slices.Contains(tags, tag) })
		if strings.HasSuffix(filter, "-any") {
			match = slices.ContainsFunc(wanted, func(tag string) bool { return slices.Contains(tags, tag) })
		}
		if match == strings.HasPrefix(filter, "not-") {
			return false
		}
	}
	return true
}
