package keystone

import (
	"cmp"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

// credential is an application credential.
type credential struct {
	id, name, description, secret string
	user                          *user
	project                       *project
	roles                         []*role
	rules                         []accessRule
	unrestricted                  bool
	expires                       time.Time
}

type credentialInput struct {
	Name         string       `json:"name"`
	Description  string       `json:"description"`
	Secret       string       `json:"secret"`
	ExpiresAt    string       `json:"expires_at"`
	Unrestricted bool         `json:"unrestricted"`
	Roles        []reference  `json:"roles"`
	AccessRules  []accessRule `json:"access_rules"`
}

func (c *credential) view() rest.Object {
	return c.withRules(rest.Object{
		"id": c.id, "name": c.name, "description": rest.Nullable(c.description),
		"user_id": c.user.id, "project_id": c.project.id, "roles": c.roles, "unrestricted": c.unrestricted,
		// Here alone, Keystone leaves out the zone.
		"expires_at": formatExpiry(c.expires, strings.TrimSuffix(timeLayout, "Z")),
	})
}

func (c *credential) withRules(view rest.Object) rest.Object {
	if len(c.rules) > 0 {
		view["access_rules"] = c.rules
	}
	return view
}

func mayReadCredentials(r *rest.Request, t *token, action string) error {
	if t.trust != nil {
		return deniedWithoutReason()
	}
	if r.PathValue("user") != t.user.id && !t.has(RoleAdmin) {
		return denied(action)
	}
	return nil
}

func mayChangeCredentials(r *rest.Request, t *token, action string) error {
	if t.credential != nil && !t.credential.unrestricted {
		return rest.Forbidden("Using method 'application_credential' is not allowed for managing additional application credentials.")
	}
	return mayReadCredentials(r, t, action)
}

// credentialService serves application credentials.
type credentialService struct{ state *state }

func (s *credentialService) createCredential(r *rest.Request, t *token) (rest.Reply, error) {
	if err := mayChangeCredentials(r, t, "create_application_credential"); err != nil {
		return rest.Reply{}, err
	}
	if r.PathValue("user") != t.user.id {
		return rest.Reply{}, rest.Forbidden("Cannot create an application credential for another user.")
	}
	var in credentialInput
	if err := r.Decode("application_credential", &in); err != nil {
		return rest.Reply{}, err
	}
	c, err := s.newCredential(t, in)
	if err != nil {
		return rest.Reply{}, err
	}
	if _, taken := s.state.credentials.First(func(other *credential) bool {
		return other.user == c.user && strings.EqualFold(other.name, c.name)
	}); taken {
		return rest.Reply{}, rest.Conflict(
			"Conflict occurred attempting to store application_credential - Duplicate entry found with name %s.", c.name)
	}
	s.state.credentials.Add(c.id, c)
	view := c.view()
	view["secret"] = c.secret // Shown this once.
	return rest.Created(rest.Object{"application_credential": view})
}

func (s *credentialService) newCredential(t *token, in credentialInput) (*credential, error) {
	if in.Name == "" || len(in.Name) > 255 {
		return nil, rest.BadRequest("Invalid input for field 'name': it must have 1 to 255 characters.")
	}
	if t.project == nil {
		return nil, rest.BadRequest("An application credential needs a token that is scoped to a project.")
	}
	roles, err := s.credentialRoles(in.Roles, t.roles)
	if err != nil {
		return nil, err
	}
	expires, err := parseExpiry(in.ExpiresAt)
	if err != nil {
		return nil, err
	}
	for i := range in.AccessRules {
		if err := in.AccessRules[i].prepare(); err != nil {
			return nil, err
		}
	}
	return &credential{
		id: newID(), name: in.Name, description: in.Description, secret: cmp.Or(in.Secret, rand.Text()),
		user: t.user, project: t.project, roles: roles, rules: in.AccessRules,
		unrestricted: in.Unrestricted, expires: expires,
	}, nil
}

func (s *credentialService) credentialRoles(wanted []reference, held []*role) ([]*role, error) {
	if len(wanted) == 0 {
		return held, nil
	}
	var roles []*role
	for _, ref := range wanted {
		found, ok := s.state.findRole(ref)
		if !ok {
			return nil, rest.NotFound("Could not find role: %s.", cmp.Or(ref.ID, ref.Name))
		}
		if !slices.Contains(held, found) {
			return nil, rest.BadRequest("Invalid application credential: Cannot create an application credential with unassigned role")
		}
		roles = append(roles, found)
	}
	return roles, nil
}

func (s *credentialService) listCredentials(r *rest.Request, t *token) (rest.Reply, error) {
	if err := mayReadCredentials(r, t, "list_application_credentials"); err != nil {
		return rest.Reply{}, err
	}
	found := s.state.credentials.Where(func(c *credential) bool {
		return c.user.id == r.PathValue("user") && matches(r, "name", c.name)
	})
	return list(r, "application_credentials", found, (*credential).view)
}

func (s *credentialService) showCredential(r *rest.Request, t *token) (rest.Reply, error) {
	if err := mayReadCredentials(r, t, "get_application_credential"); err != nil {
		return rest.Reply{}, err
	}
	c, err := s.credentialInPath(r)
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(rest.Object{"application_credential": c.view()})
}

func (s *credentialService) deleteCredential(r *rest.Request, t *token) (rest.Reply, error) {
	if err := mayChangeCredentials(r, t, "delete_application_credential"); err != nil {
		return rest.Reply{}, err
	}
	c, err := s.credentialInPath(r)
	if err != nil {
		return rest.Reply{}, err
	}
	s.state.credentials.Delete(c.id)
	return rest.NoContent()
}

func (s *credentialService) credentialInPath(r *rest.Request) (*credential, error) {
	c, ok := s.state.credentials.Get(r.PathValue("id"))
	if !ok || c.user.id != r.PathValue("user") {
		return nil, credentialNotFound(r.PathValue("id"))
	}
	return c, nil
}

func credentialNotFound(id string) error {
	return rest.NotFound("Could not find Application Credential: %s.", id)
}
