package neutron

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

func (c *collection[T]) list(r *rest.Request, pageSize int) (rest.Reply, error) {
	query := r.URL.Query()
	views, err := c.matching(r.Caller, query)
	if err != nil {
		return rest.Reply{}, err
	}
	// Neutron orders by ID, so a list does not tell which row came first.
	slices.SortFunc(views, func(a, b rest.Object) int { return cmp.Compare(idOf(a), idOf(b)) })
	backwards := strings.EqualFold(query.Get("page_reverse"), "true")
	if backwards {
		slices.Reverse(views)
	}
	page, err := rest.Paginate(query, pageSize, views, idOf)
	if err != nil {
		return rest.Reply{}, err
	}
	if backwards {
		slices.Reverse(page.Items)
	}
	body := rest.Object{c.plural(): page.Items}
	if len(page.Items) > 0 && (page.Next != nil || query.Has("marker")) {
		body[c.plural()+"_links"] = pageLinks(r, page.Items, page.Next != nil || backwards)
	}
	if fields := query["fields"]; len(fields) > 0 {
		for _, view := range page.Items {
			maps.DeleteFunc(view, func(key string, _ any) bool { return !slices.Contains(fields, key) })
		}
	}
	return rest.OK(body)
}

func idOf(view rest.Object) string { return fmt.Sprint(view["id"]) }

func pageLinks(r *rest.Request, items []rest.Object, more bool) []rest.Object {
	var links []rest.Object
	query := r.URL.Query()
	if more {
		query.Del("page_reverse")
		query.Set("marker", idOf(items[len(items)-1]))
		links = append(links, rest.Link("next", r.WithQuery(query)))
	}
	query.Set("page_reverse", "True")
	query.Set("marker", idOf(items[0]))
	return append(links, rest.Link("previous", r.WithQuery(query)))
}

// matching returns the rows that the caller sees and the query asks for, as JSON objects.
func (c *collection[T]) matching(caller rest.Caller, query url.Values) ([]rest.Object, error) {
	filters, err := c.attributeFilters(query)
	if err != nil {
		return nil, err
	}
	views := []rest.Object{}
	for _, row := range c.All() {
		if !c.visible(caller, row) || !rest.MatchTags(query, row.attributes().Tags) {
			continue
		}
		if view := c.view(row); matches(filters, view) {
			views = append(views, view)
		}
	}
	return views, nil
}

// attributeFilters returns the parameters that name an attribute of T, and refuses unknown ones.
func (c *collection[T]) attributeFilters(query url.Values) (url.Values, error) {
	known := c.attributesOf(reflect.New(reflect.TypeFor[T]().Elem()).Interface())
	controls := append(rest.TagFilters(), "limit", "marker", "page_reverse", "fields", "sort_key", "sort_dir")
	filters := url.Values{}
	for key, values := range query {
		if slices.Contains(controls, key) {
			continue
		}
		if _, ok := known[key]; !ok {
			return nil, rest.BadRequest("['%s'] is invalid attribute for filtering", key)
		}
		filters[key] = values
	}
	return filters, nil
}

func matches(filters url.Values, view rest.Object) bool {
	for key, choices := range filters {
		// Each choice for a nested attribute, as in fixed_ips=subnet_id=ID, narrows; plain choices widen.
		holds := func(choice string) bool { return valueMatches(view[key], choice) }
		if key == "fixed_ips" && slices.ContainsFunc(choices, func(choice string) bool { return !holds(choice) }) {
			return false
		}
		if !slices.ContainsFunc(choices, holds) {
			return false
		}
	}
	return true
}

// valueMatches compares whole strings and ignores case, as the database does.
func valueMatches(value any, wanted string) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, func(item any) bool { return valueMatches(item, wanted) })
	case rest.Object:
		key, inner, _ := strings.Cut(wanted, "=")
		return valueMatches(value[key], inner)
	case nil:
		return false
	}
	return strings.EqualFold(fmt.Sprint(value), wanted)
}
