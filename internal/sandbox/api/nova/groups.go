package nova

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

// The policies of a server group.
const (
	affinity         = "affinity"
	antiAffinity     = "anti-affinity"
	softAffinity     = "soft-affinity"
	softAntiAffinity = "soft-anti-affinity"
)

type group struct {
	id, name, policy  string
	projectID, userID string
	// maxPerHost is 0 unless a rule has set it.
	maxPerHost int
}

func (s *state) membersOf(g *group) []*server {
	return s.servers.Where(func(srv *server) bool { return srv.group == g })
}

func (s *state) groupsOf(projectID string) []*group {
	return s.groups.Where(func(g *group) bool { return g.projectID == projectID })
}

// groupService serves server groups.
type groupService struct {
	state  *state
	quotas *quotaService
}

func (s *groupService) findGroup(caller rest.Caller, id string) (*group, error) {
	g, ok := s.state.groups.Get(id)
	if !ok || !caller.Owns(g.projectID) {
		return nil, rest.NotFound("Instance group %s could not be found.", id)
	}
	return g, nil
}

func (s *groupService) groupView(r *rest.Request, g *group) rest.Object {
	view := rest.Object{"id": g.id, "name": g.name, "members": rest.Map(s.state.membersOf(g), func(srv *server) string { return srv.id })}
	if atLeast(r, 13) {
		view["project_id"], view["user_id"] = g.projectID, g.userID
	}
	if !atLeast(r, 64) {
		view["policies"], view["metadata"] = []string{g.policy}, rest.Object{}
		return view
	}
	rules := rest.Object{}
	if g.maxPerHost > 0 {
		rules["max_server_per_host"] = g.maxPerHost
	}
	view["policy"], view["rules"] = g.policy, rules
	return view
}

func (s *groupService) createGroup(r *rest.Request) (rest.Reply, error) {
	g, err := decodeGroup(r)
	if err != nil {
		return rest.Reply{}, err
	}
	if s.quotas.groupAllowance(g.projectID).lacks(1) {
		return rest.Reply{}, rest.Forbidden("Quota exceeded, too many server groups.")
	}
	s.state.groups.Add(g.id, g)
	return rest.OK(rest.Object{"server_group": s.groupView(r, g)})
}

func decodeGroup(r *rest.Request) (*group, error) {
	var in struct {
		Name     string                 `json:"name"`
		Policies []string               `json:"policies"`
		Policy   string                 `json:"policy"`
		Rules    map[string]json.Number `json:"rules"`
	}
	field, required, optional := "0", []string{"name", "policies"}, []string(nil)
	if atLeast(r, 64) {
		field, required, optional = "policy", []string{"name", "policy"}, []string{"rules"}
	}
	if err := cmp.Or(checkObject(r, "server_group", required, optional), r.Decode("server_group", &in)); err != nil {
		return nil, err
	}
	if err := checkName(in.Name); err != nil {
		return nil, err
	}
	policy := cmp.Or(in.Policy, strings.Join(in.Policies, ", "))
	known := []string{antiAffinity, affinity}
	if atLeast(r, 15) {
		known = append(known, softAntiAffinity, softAffinity)
	}
	if !slices.Contains(known, policy) {
		return nil, invalidField(field, policy, fmt.Sprintf("is not one of ['%s']", strings.Join(known, "', '")))
	}
	g := &group{id: uuid.NewString(), name: in.Name, policy: policy, projectID: r.Caller.ProjectID, userID: r.Caller.UserID}
	return g, g.setRules(in.Rules)
}

func (g *group) setRules(rules map[string]json.Number) error {
	for name, value := range rules {
		count, err := strconv.Atoi(value.String())
		switch {
		case name != "max_server_per_host":
			return invalidField("rules", name, "was unexpected")
		case err != nil || count < 1:
			return invalidField(name, value.String(), "is not a positive integer")
		case g.policy != antiAffinity:
			return rest.BadRequest("Only anti-affinity policy supports rules.")
		}
		g.maxPerHost = count
	}
	return nil
}

// listGroups cuts the list at the page size, with no link to the rest. It knows an offset, but no marker.
func (s *groupService) listGroups(r *rest.Request) (rest.Reply, error) {
	limit, limitErr := countParameter(r, "limit")
	offset, offsetErr := countParameter(r, "offset")
	if err := cmp.Or(limitErr, offsetErr); err != nil {
		return rest.Reply{}, err
	}
	for key := range r.URL.Query() {
		if atLeast(r, 75) && !slices.Contains([]string{"limit", "offset", "all_projects"}, key) {
			return rest.Reply{}, rest.BadRequest("Invalid input for query parameters: Additional properties are not allowed ('%s' was unexpected)", key)
		}
	}
	found := s.state.groupsOf(r.Caller.ProjectID)
	if r.Caller.Admin && r.URL.Query().Has("all_projects") {
		found = s.state.groups.All()
	}
	found = found[min(offset, len(found)):]
	found = found[:min(len(found), s.state.config.PageSize, cmp.Or(limit, s.state.config.PageSize))]
	return rest.OK(rest.Object{"server_groups": rest.Map(found, func(g *group) rest.Object { return s.groupView(r, g) })})
}

func countParameter(r *rest.Request, name string) (int, error) {
	text := cmp.Or(r.URL.Query().Get(name), "0")
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 {
		return 0, rest.BadRequest("Invalid input for query parameters %s. Value: %s. '%[2]s' does not match '^[0-9]*$'", name, text)
	}
	return count, nil
}

func (s *groupService) showGroup(r *rest.Request) (rest.Reply, error) {
	g, err := s.findGroup(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(rest.Object{"server_group": s.groupView(r, g)})
}

// deleteGroup leaves the members running.
func (s *groupService) deleteGroup(r *rest.Request) (rest.Reply, error) {
	g, err := s.findGroup(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	for _, srv := range s.state.membersOf(g) {
		srv.group = nil
	}
	s.state.groups.Delete(g.id)
	return rest.NoContent()
}

// hintedGroup returns the group that a new server is to join, or nil. Nova has two names for the hints.
func (s *groupService) hintedGroup(r *rest.Request) (*group, error) {
	type hints struct {
		Group string `json:"group"`
	}
	var body struct {
		Short hints `json:"os:scheduler_hints"`
		Long  hints `json:"OS-SCH-HNT:scheduler_hints"`
	}
	if err := json.Unmarshal(r.Payload, &body); err != nil {
		return nil, rest.BadRequest("Invalid input for field/attribute os:scheduler_hints: %v", err)
	}
	id := cmp.Or(body.Short.Group, body.Long.Group)
	if id == "" {
		return nil, nil
	}
	if uuid.Validate(id) != nil {
		return nil, invalidField("group", id, "is not a 'uuid'")
	}
	g, err := s.findGroup(r.Caller, id)
	if err != nil {
		return nil, rest.BadRequest("%s", err)
	}
	if (allowance{limit: s.quotas.memberLimit(), used: len(s.state.membersOf(g))}).lacks(1) {
		return nil, rest.Forbidden("Quota exceeded, too many servers in group")
	}
	return g, nil
}
