package octavia

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

func (c collection) list(r *rest.Request) (rest.Reply, error) {
	query := r.URL.Query()
	inScope, err := c.scope(r)
	if err != nil {
		return rest.Reply{}, err
	}
	filters, err := c.filters(query)
	if err != nil {
		return rest.Reply{}, err
	}
	marker := query.Get("marker")
	if at, ok := c.state.rows.Get(marker); marker != "" && (!ok || at.base().kind != c.kind) {
		return rest.Reply{}, rest.BadRequest("Supplied pagination marker '%s' is not valid.", marker)
	}
	// The marker keeps its place even if it does not match.
	found := c.state.rows.Where(func(candidate row) bool {
		b := candidate.base()
		return b.ID == marker ||
			(b.kind == c.kind && inScope(b) && rest.MatchTags(query, candidate.labelled().Tags) && c.matches(candidate, filters))
	})
	page, err := rest.Paginate(query, c.state.config.PageSize, found, func(item row) string { return item.base().ID })
	if err != nil {
		return rest.Reply{}, err
	}
	links := []rest.Object{}
	if page.Next != nil {
		// This repeats a fault of Octavia: its link forgets the filters, so later pages hold everything.
		links = append(links, rest.Link("next", r.WithQuery(url.Values{"limit": page.Next["limit"], "marker": page.Next["marker"]})))
	}
	return rest.OK(rest.Object{c.kind.plural(): rest.Map(page.Items, c.views.view), c.kind.plural() + "_links": links})
}

// scope says which rows a list draws on. An admin's spans all projects, unless it names one.
func (c collection) scope(r *rest.Request) (func(*common) bool, error) {
	if c.kind == kindMember {
		p, err := find[*pool](c.state, r.Caller, kindPool, r.PathValue("pool"))
		return func(b *common) bool { return b.pool == p }, err
	}
	if c.kind == kindRule {
		p, err := find[*policy](c.state, r.Caller, kindPolicy, r.PathValue("policy"))
		return func(b *common) bool { return b.policy == p }, err
	}
	if !r.Caller.Owns(cmp.Or(r.URL.Query().Get("project_id"), r.Caller.ProjectID)) {
		return nil, forbidden()
	}
	return func(b *common) bool { return r.Caller.Owns(b.ProjectID) }, nil
}

// filters returns the wanted values by attribute.
func (c collection) filters(query url.Values) (map[string]string, error) {
	known := attributes(c.blank)
	if c.kind == kindListener || c.kind == kindPool {
		known["loadbalancer_id"] = nil
	}
	others := append(rest.TagFilters(), "limit", "marker", "sort", "sort_key", "sort_dir", "fields")
	filters := map[string]string{}
	for key := range query {
		if slices.Contains(others, key) {
			continue
		}
		attribute := strings.NewReplacer("load_balancer_id", "loadbalancer_id", "tenant_id", "project_id").Replace(key)
		if _, ok := known[attribute]; !ok {
			return nil, rest.BadRequest("One or more arguments are either duplicate or invalid")
		}
		filters[attribute] = query.Get(key)
	}
	return filters, nil
}

func (c collection) matches(candidate row, filters map[string]string) bool {
	view := c.views.view(candidate)
	view["loadbalancer_id"] = candidate.base().lb.ID
	for attribute, wanted := range filters {
		if !strings.EqualFold(wanted, fmt.Sprint(view[attribute])) {
			return false
		}
	}
	return true
}
