package glance

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

// defaultPage is the size of a page when no limit is asked for.
const defaultPage = 25

func (s *Service) listImages(r *rest.Request) (rest.Reply, error) {
	query, size := r.URL.Query(), s.config.PageSize
	if !query.Has("limit") {
		size = min(size, defaultPage)
	}
	found := s.images.Where(func(i *record) bool { return i.isListed(r.Caller, query) && i.matches(query) })
	slices.Reverse(found) // The newest comes first.
	page, err := rest.Paginate(query, size, found, func(i *record) string { return i.ID })
	if err != nil {
		return rest.Reply{}, err
	}
	body := rest.Object{"images": rest.Map(page.Items, (*record).view), "first": "/v2/images", "schema": "/v2/schemas/images"}
	if page.Next != nil {
		body["next"] = "/v2/images?" + page.Next.Encode()
	}
	return rest.OK(body)
}

// isListed leaves out hidden images and others' community images, unless they are asked for.
func (i *record) isListed(caller rest.Caller, query url.Values) bool {
	if !strings.EqualFold(cmp.Or(query.Get("os_hidden"), "false"), fmt.Sprint(i.hidden)) {
		return false
	}
	if i.visibility == "community" {
		return i.owner == caller.ProjectID || query.Has("visibility")
	}
	return i.visibility == "public" || caller.Owns(i.owner)
}

// matches takes every parameter that it does not know for the name of a property, as Glance does.
func (i *record) matches(query url.Values) bool {
	view := i.view()
	for key := range query {
		wanted := query.Get(key)
		if slices.Contains([]string{"limit", "marker", "sort", "sort_key", "sort_dir", "member_status", "tag"}, key) ||
			(key == "visibility" && wanted == "all") {
			continue
		}
		choices := []string{wanted}
		if list, ok := strings.CutPrefix(wanted, "in:"); ok {
			choices = strings.Split(list, ",")
		}
		value, ok := view[key]
		if !ok || !slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, fmt.Sprint(value)) }) {
			return false
		}
	}
	return !slices.ContainsFunc(query["tag"], func(tag string) bool { return !slices.Contains(i.tags, tag) })
}
