package nova

import (
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

func (s *serverService) listServers(view func(*rest.Request, *server) rest.Object) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		wanted, err := serverFilter(r)
		if err != nil {
			return rest.Reply{}, err
		}
		found := s.state.servers.Where(func(srv *server) bool {
			s.observe(srv)
			return srv.state != stateSoftDeleted && wanted(srv)
		})
		slices.Reverse(found) // Newest first.
		return pageOf(r, s.state.config.PageSize, "servers", found,
			func(srv *server) string { return srv.id },
			func(srv *server) rest.Object { return view(r, srv) })
	}
}

// serverFilter honours few parameters. Like Nova, it drops the others without a word.
func serverFilter(r *rest.Request) (func(*server) bool, error) {
	if err := checkParameters(r); err != nil {
		return nil, err
	}
	query := r.URL.Query()
	name, err := regexp.Compile("(?i)" + query.Get("name"))
	if err != nil {
		return nil, rest.BadRequest("Invalid input for query parameters name. Value: %s. It is not a 'regex'", query.Get("name"))
	}
	everyProject := query.Has("all_tenants") && !slices.Contains([]string{"0", "false"}, strings.ToLower(query.Get("all_tenants")))
	if everyProject && !r.Caller.Admin {
		return nil, rest.Forbidden("Policy doesn't allow os_compute_api:servers:index:get_all_tenants to be performed.")
	}
	matches := func(key, value string) bool { return !query.Has(key) || strings.EqualFold(query.Get(key), value) }
	return func(srv *server) bool {
		return (everyProject || srv.projectID == r.Caller.ProjectID) && name.MatchString(srv.name) &&
			matches("status", srv.status()) && matches("image", srv.image.ID) && matches("flavor", srv.flavor.id) &&
			(!atLeast(r, 83) || matches("availability_zone", srv.zone)) &&
			(!atLeast(r, 26) || rest.MatchTags(query, srv.tags))
	}, nil
}

func checkParameters(r *rest.Request) error {
	if !atLeast(r, 75) {
		return nil
	}
	known := append(rest.TagFilters(),
		"limit", "marker", "sort_key", "sort_dir", "name", "status", "image", "flavor", "all_tenants", "metadata",
		"tenant_id", "project_id", "user_id", "host", "ip", "ip6", "uuid", "deleted", "locked", "description",
		"availability_zone", "key_name", "reservation_id", "changes-since", "changes-before")
	for key := range r.URL.Query() {
		if !slices.Contains(known, key) {
			return rest.BadRequest("'%s' does not match any of the regexes: '^_'", key)
		}
	}
	return nil
}
