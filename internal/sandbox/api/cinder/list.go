package cinder

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

func (s *volumeService) listVolumes(show func(*rest.Request, *volume) rest.Object) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		wanted, err := volumeFilter(r)
		if err != nil {
			return rest.Reply{}, err
		}
		query := r.URL.Query()
		marker := query.Get("marker")
		if _, err := s.state.find(r.Caller, marker); marker != "" && err != nil {
			return rest.Reply{}, err
		}
		// The marker keeps its place even if it has ceased to match.
		found := s.state.volumes.Where(func(v *volume) bool { return v.id == marker || wanted(v) })
		slices.Reverse(found) // Newest first.
		page, err := rest.Paginate(query, s.state.config.PageSize, found, func(v *volume) string { return v.id })
		if err != nil {
			return rest.Reply{}, err
		}
		body := rest.Object{"volumes": rest.Map(page.Items, func(v *volume) rest.Object { return show(r, v) })}
		if page.Next != nil {
			body["volumes_links"] = []rest.Object{rest.Link("next", r.WithQuery(page.Next))}
		}
		return rest.OK(body)
	}
}

func volumeFilter(r *rest.Request) (func(*volume) bool, error) {
	if err := checkFilters(r); err != nil {
		return nil, err
	}
	query := r.URL.Query()
	metadata, err := parseMetadata(query.Get("metadata"))
	if err != nil {
		return nil, err
	}
	allTenants, _ := strconv.ParseBool(query.Get("all_tenants")) // Absent is false.
	matches := func(key, value string) bool { return !query.Has(key) || strings.EqualFold(query.Get(key), value) }
	return func(v *volume) bool {
		for key, value := range metadata {
			if held, ok := v.metadata[key]; !ok || held != value {
				return false
			}
		}
		return (v.projectID == r.Caller.ProjectID || (allTenants && r.Caller.Admin)) &&
			matches("name", orEmpty(v.name)) && matches("status", string(v.status)) &&
			matches("availability_zone", v.zone) && matches("bootable", strconv.FormatBool(v.bootable())) &&
			(!atLeast(r, 34) || strings.Contains(strings.ToLower(orEmpty(v.name)), strings.ToLower(query.Get("name~"))))
	}, nil
}

// checkFilters refuses unknown filters from 3.31 on. Before that, Cinder drops them without a word.
func checkFilters(r *rest.Request) error {
	known := []string{
		"limit", "marker", "sort", "sort_key", "sort_dir", "all_tenants",
		"name", "status", "metadata", "bootable", "availability_zone",
	}
	for key := range r.URL.Query() {
		if atLeast(r, 31) && !slices.Contains(known, key) && (key != "name~" || !atLeast(r, 34)) {
			return rest.BadRequest("Invalid filters %s are found in query options.", key)
		}
	}
	return nil
}

// parseMetadata reads a Python dictionary of strings, in either kind of quotes.
func parseMetadata(text string) (map[string]string, error) {
	if text == "" {
		return nil, nil
	}
	asJSON := regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'`).ReplaceAllStringFunc(text, func(literal string) string {
		if literal[0] == '"' {
			return literal
		}
		return strconv.Quote(literal[1 : len(literal)-1])
	})
	var metadata map[string]string
	if err := json.Unmarshal([]byte(asJSON), &metadata); err != nil {
		return nil, rest.BadRequest("Invalid input received: the metadata filter %s is not a dictionary.", text)
	}
	return metadata, nil
}
