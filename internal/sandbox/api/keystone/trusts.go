package keystone

import (
	"maps"
	"slices"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

type trust struct {
	id               string
	trustor, trustee *user
	projectID        string
	roles            []*role
	impersonation    bool
	expires          time.Time
	remainingUses    *int
	// extra holds the attributes that Keystone stores without knowing them.
	extra rest.Object
}

type trustInput struct {
	TrustorID     string      `json:"trustor_user_id"`
	TrusteeID     string      `json:"trustee_user_id"`
	ProjectID     string      `json:"project_id"`
	Roles         []reference `json:"roles"`
	Impersonation *bool       `json:"impersonation"`
	ExpiresAt     string      `json:"expires_at"`
	RemainingUses *int        `json:"remaining_uses"`
}

func (tr *trust) usable() bool {
	return !expired(tr.expires) && (tr.remainingUses == nil || *tr.remainingUses > 0)
}

// summary is a trust as a list shows it: without its roles.
func (tr *trust) summary() rest.Object {
	view := rest.Object{
		"id": tr.id, "trustor_user_id": tr.trustor.id, "trustee_user_id": tr.trustee.id,
		"project_id": rest.Nullable(tr.projectID), "impersonation": tr.impersonation,
		"expires_at": formatExpiry(tr.expires, timeLayout), "deleted_at": nil,
		"remaining_uses": tr.remainingUses, "redelegated_trust_id": nil, "redelegation_count": 0,
	}
	maps.Copy(view, tr.extra)
	return view
}

func (tr *trust) view() rest.Object {
	view := tr.summary()
	view["roles"] = tr.roles
	return rest.Object{"trust": view}
}

// undelegated keeps tokens that come from a trust or an application credential away from trusts.
func undelegated(h handler) handler {
	return func(r *rest.Request, t *token) (rest.Reply, error) {
		switch {
		case t.credential != nil:
			return rest.Reply{}, rest.Forbidden("Delegated tokens cannot manage trusts.")
		case t.trust != nil:
			return rest.Reply{}, deniedWithoutReason()
		}
		return h(r, t)
	}
}

// trustService serves trusts.
type trustService struct{ state *state }

func (s *trustService) createTrust(r *rest.Request, t *token) (rest.Reply, error) {
	var in trustInput
	extra, err := decodeWithExtras(r, "trust", &in,
		"id", "trustor_user_id", "trustee_user_id", "project_id", "roles", "impersonation", "expires_at", "remaining_uses")
	if err != nil {
		return rest.Reply{}, err
	}
	tr, err := s.newTrust(t.user, in)
	if err != nil {
		return rest.Reply{}, err
	}
	if _, twin := s.state.trusts.First(tr.duplicates); twin {
		return rest.Reply{}, rest.Conflict("Conflict occurred attempting to store trust - Duplicate entry.")
	}
	tr.extra = extra
	s.state.trusts.Add(tr.id, tr)
	if err := s.checkReply(tr); err != nil {
		return rest.Reply{}, err
	}
	return rest.Created(tr.view())
}

func (s *trustService) checkReply(shown ...*trust) error {
	for _, tr := range shown {
		for name := range tr.extra {
			if s.state.config.StrictTrusts {
				return rest.BadRequest("Additional properties are not allowed ('%s' was unexpected)", name)
			}
		}
	}
	return nil
}

// duplicates mirrors the database's unique key, which a missing expiry never violates.
func (tr *trust) duplicates(other *trust) bool {
	return !tr.expires.IsZero() && tr.expires.Equal(other.expires) && tr.projectID == other.projectID &&
		tr.trustor == other.trustor && tr.trustee == other.trustee && tr.impersonation == other.impersonation
}

func (s *trustService) newTrust(trustor *user, in trustInput) (*trust, error) {
	switch {
	case in.TrustorID == "" || in.TrusteeID == "" || in.Impersonation == nil:
		return nil, rest.BadRequest("'trustor_user_id', 'trustee_user_id' and 'impersonation' are required properties")
	case in.RemainingUses != nil && *in.RemainingUses < 1:
		return nil, rest.BadRequest("remaining_uses must be a positive integer or null.")
	case in.TrustorID != trustor.id:
		return nil, denied("create_trust")
	case in.ProjectID != "" && len(in.Roles) == 0:
		return nil, rest.Forbidden("At least one role should be specified.")
	}
	trustee, ok := s.state.users.Get(in.TrusteeID)
	if !ok {
		return nil, rest.NotFound("Could not find user: %s.", in.TrusteeID)
	}
	roles, err := s.trustedRoles(in.Roles, trustor.roles[in.ProjectID])
	if err != nil {
		return nil, err
	}
	expires, err := parseExpiry(in.ExpiresAt)
	if err != nil {
		return nil, err
	}
	return &trust{
		id: newID(), trustor: trustor, trustee: trustee, projectID: in.ProjectID, roles: roles,
		impersonation: *in.Impersonation, expires: expires, remainingUses: in.RemainingUses,
	}, nil
}

func (s *trustService) trustedRoles(wanted []reference, held []*role) ([]*role, error) {
	roles := []*role{}
	for _, ref := range wanted {
		found, ok := s.state.findRole(ref)
		switch {
		case !ok && ref.ID == "":
			return nil, rest.NotFound("Role %s is not defined", ref.Name)
		case !ok:
			return nil, rest.NotFound("Could not find role: %s.", ref.ID)
		case !slices.Contains(held, found):
			return nil, rest.NotFound("Could not find role: %s.", found.ID)
		}
		roles = append(roles, found)
	}
	return roles, nil
}

func (s *trustService) listTrusts(r *rest.Request, t *token) (rest.Reply, error) {
	query := r.URL.Query()
	if query.Get("trustor_user_id") != t.user.id && query.Get("trustee_user_id") != t.user.id && !t.has(RoleAdmin) {
		return rest.Reply{}, denied("list_trusts")
	}
	found := s.state.trusts.Where(func(tr *trust) bool {
		return matches(r, "trustor_user_id", tr.trustor.id) && matches(r, "trustee_user_id", tr.trustee.id)
	})
	if err := s.checkReply(found...); err != nil {
		return rest.Reply{}, err
	}
	return list(r, "trusts", found, (*trust).summary)
}

func (s *trustService) showTrust(r *rest.Request, t *token) (rest.Reply, error) {
	tr, ok := s.state.trusts.Get(r.PathValue("id"))
	if !ok || !tr.usable() {
		return rest.Reply{}, trustNotFound(r)
	}
	if t.user != tr.trustor && t.user != tr.trustee && !t.has(RoleAdmin) {
		return rest.Reply{}, denied("get_trust")
	}
	if err := s.checkReply(tr); err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(tr.view())
}

func (s *trustService) deleteTrust(r *rest.Request, t *token) (rest.Reply, error) {
	tr, ok := s.state.trusts.Get(r.PathValue("id"))
	if !ok {
		return rest.Reply{}, trustNotFound(r)
	}
	if t.user != tr.trustor && !t.has(RoleAdmin) {
		return rest.Reply{}, denied("delete_trust")
	}
	s.state.trusts.Delete(tr.id)
	return rest.NoContent()
}

func trustNotFound(r *rest.Request) error {
	return rest.NotFound("Could not find trust: %s.", r.PathValue("id"))
}
