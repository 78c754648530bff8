package keystone

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

type token struct {
	id              string
	methods         []string
	issued, expires time.Time
	user            *user
	// At most one of project and domain is set: the scope.
	project *project
	domain  *domain
	roles   []*role
	// At most one of trust and credential is set: what the token was delegated by.
	trust      *trust
	credential *credential
}

func (t *token) has(name string) bool {
	return slices.ContainsFunc(t.roles, func(r *role) bool { return r.Name == name })
}

// manages reports whether the token may look after the users of a domain.
func (t *token) manages(domainID string) bool {
	return t.has(RoleAdmin) || (t.domain != nil && t.domain.ID == domainID && t.has(RoleManager))
}

func (t *token) managesAny() bool {
	return t.has(RoleAdmin) || (t.domain != nil && t.has(RoleManager))
}

func (t *token) caller() rest.Caller {
	caller := rest.Caller{UserID: t.user.id, Admin: t.has(RoleAdmin)}
	if t.project != nil {
		caller.ProjectID = t.project.id
	}
	return caller
}

// expireBy keeps a token from outliving what it was made from.
func (t *token) expireBy(limit time.Time) {
	if !limit.IsZero() && limit.Before(t.expires) {
		t.expires = limit
	}
}

// Authenticate does for every service what Keystone's middleware does on a real cloud.
func (s *Service) Authenticate(r *http.Request, service rest.Endpoint) (rest.Caller, error) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	t, ok := s.state.validToken(r.Header.Get("X-Auth-Token"))
	if !ok || (t.credential != nil && !t.credential.allows(r, service)) {
		return rest.Caller{}, rest.Unauthorized()
	}
	if t.credential != nil && len(t.credential.rules) > 0 && slices.Contains(s.state.config.RefuseAccessRules, service.Type) {
		return rest.Caller{}, rest.Unauthorized()
	}
	if t.project == nil && service != Endpoint() {
		return rest.Caller{}, rest.Forbidden("This request needs a token that is scoped to a project.")
	}
	return t.caller(), nil
}

// Expire ends a token's life now.
func (s *Service) Expire(id string) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if t, ok := s.state.tokens.Get(id); ok {
		t.expireBy(time.Now())
	}
}

// validToken returns a token that has not expired and whose sources all still exist.
func (s *state) validToken(id string) (*token, bool) {
	t, ok := s.tokens.Get(id)
	if !ok || expired(t.expires) || !t.user.enabled {
		return nil, false
	}
	_, ok = s.users.Get(t.user.id)
	if ok && t.trust != nil {
		_, ok = s.trusts.Get(t.trust.id)
		ok = ok && t.trust.trustor.enabled && t.trust.trustee.enabled
	}
	if ok && t.credential != nil {
		_, ok = s.credentials.Get(t.credential.id)
	}
	return t, ok
}

// tokenService validates, describes and revokes tokens.
type tokenService struct{ state *state }

func (s *tokenService) subjectToken(r *rest.Request, t *token, action string) (*token, error) {
	subject, ok := s.state.validToken(r.Header.Get("X-Subject-Token"))
	if !ok {
		return nil, rest.NotFound("Failed to validate token")
	}
	if subject.user != t.user && !t.has(RoleAdmin) {
		return nil, denied(action)
	}
	return subject, nil
}

func (s *tokenService) validateToken(r *rest.Request, t *token) (rest.Reply, error) {
	subject, err := s.subjectToken(r, t, "validate_token")
	if err != nil {
		return rest.Reply{}, err
	}
	r.ReplyHeader.Set("X-Subject-Token", subject.id)
	return rest.OK(s.tokenView(r, subject))
}

func (s *tokenService) revokeToken(r *rest.Request, t *token) (rest.Reply, error) {
	subject, err := s.subjectToken(r, t, "revoke_token")
	if err != nil {
		return rest.Reply{}, err
	}
	s.state.tokens.Delete(subject.id)
	return rest.NoContent()
}

func (s *tokenService) tokenView(r *rest.Request, t *token) rest.Object {
	view := rest.Object{
		"methods":    t.methods,
		"issued_at":  t.issued.UTC().Format(timeLayout),
		"expires_at": t.expires.UTC().Format(timeLayout),
		"user":       rest.Object{"id": t.user.id, "name": t.user.name, "domain": t.user.domain, "password_expires_at": nil},
	}
	if t.project != nil {
		view["project"] = rest.Object{"id": t.project.id, "name": t.project.name, "domain": t.project.domain}
		view["is_domain"] = false
	}
	if t.domain != nil {
		view["domain"] = t.domain
	}
	if t.project != nil || t.domain != nil {
		view["roles"] = t.roles
		view["catalog"] = s.catalog(r, t)
	}
	if t.trust != nil {
		view["OS-TRUST:trust"] = rest.Object{
			"id": t.trust.id, "impersonation": t.trust.impersonation,
			"trustor_user": rest.Object{"id": t.trust.trustor.id},
			"trustee_user": rest.Object{"id": t.trust.trustee.id},
		}
	}
	if c := t.credential; c != nil {
		view["application_credential"] = c.withRules(rest.Object{"id": c.id, "name": c.name, "restricted": !c.unrestricted})
	}
	return rest.Object{"token": view}
}

func (s *tokenService) catalog(r *rest.Request, t *token) []rest.Object {
	all := []rest.Endpoint{Endpoint()}
	for _, e := range s.state.config.Catalog {
		// Keystone leaves out an endpoint whose address needs a project that the token lacks.
		if root, perProject := strings.CutSuffix(e.Version, "$(project_id)s"); !perProject {
			all = append(all, e)
		} else if t.project != nil {
			e.Version = root + t.project.id
			all = append(all, e)
		}
	}
	return rest.Map(all, func(e rest.Endpoint) rest.Object {
		var endpoints []rest.Object
		for _, region := range s.state.config.Regions {
			if e == Endpoint() {
				region.Prefix = "" // Every region lists the one Keystone.
			}
			for _, audience := range []string{"public", "internal", "admin"} {
				endpoints = append(endpoints, rest.Object{
					"id": e.Name + "-" + region.Name + "-" + audience, "interface": audience,
					"url": r.Origin() + region.Prefix + e.Root() + e.Version, "region": region.Name, "region_id": region.Name,
				})
			}
		}
		return rest.Object{"id": e.Name, "type": cmp.Or(e.ListedAs, e.Type), "name": e.Name, "endpoints": endpoints}
	})
}
