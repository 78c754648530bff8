package octavia

import (
	"cmp"
	"encoding/json"
	"regexp"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
	"example.com/kcl/internal/sandbox/compute"
)

// policy is an L7 policy, which sends the HTTP requests that match all its rules to a pool.
type policy struct {
	common
	policySettings
	redirection
}

type policySettings struct {
	labels
	Description string `json:"description"`
}

// redirection is what a policy cannot change in the sandbox.
type redirection struct {
	ListenerID string `json:"listener_id"`
	Action     string `json:"action"`
	PoolID     string `json:"redirect_pool_id"`
}

// rule is an L7 rule.
type rule struct {
	common
	ruleSettings
}

type ruleSettings struct {
	labels
	Type    string `json:"type"`
	Compare string `json:"compare_type"`
	Value   string `json:"value"`
	Invert  bool   `json:"invert"`
}

// policyService creates L7 policies and their rules.
type policyService struct{ state *state }

func (s *policyService) createPolicy(r *rest.Request, raw json.RawMessage) (row, error) {
	in := struct {
		owner
		policySettings
		redirection
	}{policySettings: policySettings{labels: newLabels()}}
	if err := decode(raw, &in, "listener_id", "action"); err != nil {
		return nil, err
	}
	if in.Action != "REDIRECT_TO_POOL" {
		return nil, rest.BadRequest("The sandbox knows only the action REDIRECT_TO_POOL.")
	}
	l, err := find[*listener](s.state, r.Caller, kindListener, in.ListenerID)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(in.check(), l.checkPool(s.state, &in.PoolID), s.state.config.Provider.refuseOnOVN(true, "L7 policies"), l.lb.checkMutable()); err != nil {
		return nil, err
	}
	p := &policy{common: l.lb.newPart(kindPolicy, nil), policySettings: in.policySettings, redirection: in.redirection}
	return p, s.state.add(p)
}

func (p *policy) update(_ *state, raw json.RawMessage) error {
	return patch(&p.policySettings, raw, (*policySettings).check)
}

func (p *policy) related(s *state) rest.Object {
	return rest.Object{"rules": references(s.rulesOf(p)...), "position": slices.Index(s.policiesOf(p.ListenerID), p) + 1}
}

func (s *policyService) createRule(r *rest.Request, raw json.RawMessage) (row, error) {
	in := struct {
		owner
		ruleSettings
	}{ruleSettings: ruleSettings{labels: newLabels()}}
	if err := decode(raw, &in, "type", "compare_type", "value"); err != nil {
		return nil, err
	}
	p, err := find[*policy](s.state, r.Caller, kindPolicy, r.PathValue("policy"))
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(in.checkMatch(), p.lb.checkMutable()); err != nil {
		return nil, err
	}
	made := &rule{common: p.lb.newPart(kindRule, nil), ruleSettings: in.ruleSettings}
	made.policy = p
	return made, s.state.add(made)
}

func (r *ruleSettings) checkMatch() error {
	if r.Type != "HOST_NAME" && r.Type != "PATH" {
		return rest.BadRequest("The sandbox knows only rules of the types HOST_NAME and PATH.")
	}
	if err := cmp.Or(r.check(), checkChoice("compare_type", r.Compare, "REGEX", "STARTS_WITH", "ENDS_WITH", "CONTAINS", "EQUAL_TO")); err != nil {
		return err
	}
	if _, err := regexp.Compile(r.pattern()); err != nil {
		return rest.BadRequest("Unable to parse regular expression: %v.", err)
	}
	return nil
}

// pattern returns the rule's comparison as a regular expression. The case of a host name does not matter.
func (r *ruleSettings) pattern() string {
	text := regexp.QuoteMeta(r.Value)
	pattern := map[string]string{"REGEX": r.Value, "STARTS_WITH": "^" + text, "ENDS_WITH": text + "$", "CONTAINS": text, "EQUAL_TO": "^" + text + "$"}[r.Compare]
	if r.Type == "HOST_NAME" {
		return "(?i)" + pattern
	}
	return pattern
}

func (r *rule) update(_ *state, raw json.RawMessage) error {
	return patch(&r.ruleSettings, raw, (*ruleSettings).checkMatch)
}

func (*rule) related(*state) rest.Object { return nil }

// policiesOf returns a listener's policies in the order in which they apply.
func (s *state) policiesOf(listenerID string) []*policy {
	return where(s, func(p *policy) bool { return p.ListenerID == listenerID })
}

func (s *state) rulesOf(p *policy) []*rule {
	return where(s, func(r *rule) bool { return r.policy == p })
}

// checkNoPolicyUses refuses to delete a pool that a policy sends requests to.
func (s *state) checkNoPolicyUses(poolID string) error {
	if users := where(s, func(p *policy) bool { return p.PoolID == poolID }); len(users) > 0 {
		return rest.Conflict("Pool %s is in use by L7 policy %s", poolID, users[0].ID)
	}
	return nil
}

// routesOf leaves out a policy that has no rule, as an amphora does.
func (s *state) routesOf(l *listener) (routes []compute.Route) {
	for _, p := range s.policiesOf(l.ID) {
		route := compute.Route{}
		for _, r := range s.rulesOf(p) {
			if inService(r) {
				route.Rules = append(route.Rules, compute.RouteRule{OfHost: r.Type == "HOST_NAME", Pattern: r.pattern(), Invert: r.Invert})
			}
		}
		if route.Members, _ = s.describePool(p.PoolID); inService(p) && len(route.Rules) > 0 {
			routes = append(routes, route)
		}
	}
	return routes
}
