package keystone

import (
	"maps"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

type user struct {
	id, name, password string
	enabled            bool
	domain             *domain
	// roles holds, by project or domain ID, the roles given and those they imply.
	roles map[string][]*role
	// extra holds the attributes that Keystone stores without knowing them.
	extra rest.Object
}

type userInput struct {
	Name     *string `json:"name"`
	Password *string `json:"password"`
	Enabled  *bool   `json:"enabled"`
	DomainID string  `json:"domain_id"`
}

func (u *user) view() rest.Object {
	view := rest.Object{
		"id": u.id, "name": u.name, "domain_id": u.domain.ID, "enabled": u.enabled,
		"password_expires_at": nil, "options": rest.Object{},
	}
	maps.Copy(view, u.extra)
	return view
}

// decodeWithExtras reads the body's member into known, and returns its attributes other than those named.
func decodeWithExtras(r *rest.Request, member string, known any, names ...string) (rest.Object, error) {
	var extra rest.Object
	if err := r.Decode(member, known); err != nil {
		return nil, err
	}
	if err := r.Decode(member, &extra); err != nil {
		return nil, err
	}
	for _, name := range names {
		delete(extra, name)
	}
	return extra, nil
}

func decodeUser(r *rest.Request) (userInput, rest.Object, error) {
	var in userInput
	extra, err := decodeWithExtras(r, "user", &in, "id", "name", "password", "enabled", "domain_id")
	return in, extra, err
}

// userService serves users.
type userService struct{ state *state }

func (s *userService) createUser(r *rest.Request, t *token) (rest.Reply, error) {
	in, extra, err := decodeUser(r)
	if err != nil {
		return rest.Reply{}, err
	}
	if in.DomainID == "" {
		in.DomainID = defaultDomainID
		if t.domain != nil {
			in.DomainID = t.domain.ID
		}
	}
	if !t.manages(in.DomainID) {
		return rest.Reply{}, denied("create_user")
	}
	home, ok := s.state.domains.Get(in.DomainID)
	if !ok {
		return rest.Reply{}, rest.NotFound("Could not find domain: %s.", in.DomainID)
	}
	if in.Name == nil {
		return rest.Reply{}, rest.BadRequest("'name' is a required property")
	}
	u := &user{id: newID(), domain: home, enabled: true, extra: rest.Object{}}
	if err := s.changeUser(u, in, extra); err != nil {
		return rest.Reply{}, err
	}
	s.state.users.Add(u.id, u)
	return rest.Created(rest.Object{"user": u.view()})
}

func (s *userService) changeUser(u *user, in userInput, extra rest.Object) error {
	if in.Name != nil {
		if err := s.checkUserName(u, *in.Name); err != nil {
			return err
		}
		u.name = *in.Name
	}
	if in.Password != nil {
		u.password = *in.Password
		s.state.tokens.DeleteWhere(func(t *token) bool { return t.user == u })
	}
	if in.Enabled != nil {
		u.enabled = *in.Enabled
	}
	maps.Copy(u.extra, extra)
	return nil
}

func (s *userService) checkUserName(u *user, name string) error {
	if strings.TrimSpace(name) == "" || len(name) > 255 {
		return rest.BadRequest("Invalid input for field 'name': it must have 1 to 255 characters.")
	}
	if _, taken := s.state.users.First(func(other *user) bool {
		return other != u && other.domain == u.domain && strings.EqualFold(other.name, name)
	}); taken {
		return rest.Conflict("Conflict occurred attempting to store user - Duplicate entry found with name %s at domain ID %s.",
			name, u.domain.ID)
	}
	return nil
}

func (s *userService) listUsers(r *rest.Request, t *token) (rest.Reply, error) {
	if !t.managesAny() {
		return rest.Reply{}, denied("list_users")
	}
	found := s.state.users.Where(func(u *user) bool {
		return t.manages(u.domain.ID) && matches(r, "name", u.name) && matches(r, "domain_id", u.domain.ID)
	})
	return list(r, "users", found, (*user).view)
}

// managedUser returns the user in the path, if the token may do the action to it.
func (s *userService) managedUser(r *rest.Request, t *token, action string) (*user, error) {
	u, ok := s.state.users.Get(r.PathValue("id"))
	switch {
	case !ok && t.managesAny():
		return nil, rest.NotFound("Could not find user: %s.", r.PathValue("id"))
	case !ok || !t.manages(u.domain.ID):
		return nil, denied(action)
	}
	return u, nil
}

func (s *userService) showUser(r *rest.Request, t *token) (rest.Reply, error) {
	if r.PathValue("id") == t.user.id {
		return rest.OK(rest.Object{"user": t.user.view()})
	}
	u, err := s.managedUser(r, t, "get_user")
	if err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(rest.Object{"user": u.view()})
}

func (s *userService) updateUser(r *rest.Request, t *token) (rest.Reply, error) {
	u, err := s.managedUser(r, t, "update_user")
	if err != nil {
		return rest.Reply{}, err
	}
	in, extra, err := decodeUser(r)
	if err != nil {
		return rest.Reply{}, err
	}
	if err := s.changeUser(u, in, extra); err != nil {
		return rest.Reply{}, err
	}
	return rest.OK(rest.Object{"user": u.view()})
}

func (s *userService) deleteUser(r *rest.Request, t *token) (rest.Reply, error) {
	u, err := s.managedUser(r, t, "delete_user")
	if err != nil {
		return rest.Reply{}, err
	}
	s.state.users.Delete(u.id)
	s.state.trusts.DeleteWhere(func(tr *trust) bool { return tr.trustor == u || tr.trustee == u })
	s.state.credentials.DeleteWhere(func(c *credential) bool { return c.user == u })
	return rest.NoContent()
}
