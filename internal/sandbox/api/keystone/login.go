package keystone

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"net/http"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

type identityInput struct {
	Methods  []string `json:"methods"`
	Password struct {
		User struct {
			reference
			Password string `json:"password"`
		} `json:"user"`
	} `json:"password"`
	Token      reference `json:"token"`
	Credential struct {
		reference
		Secret string     `json:"secret"`
		User   *reference `json:"user"`
	} `json:"application_credential"`
}

// loginService authenticates users and issues their tokens.
type loginService struct {
	state  *state
	tokens *tokenService
}

func (s *loginService) login(r *rest.Request) (rest.Reply, error) {
	var in struct {
		Identity identityInput   `json:"identity"`
		Scope    json.RawMessage `json:"scope"`
	}
	if err := r.Decode("auth", &in); err != nil {
		return rest.Reply{}, err
	}
	now := time.Now()
	t := &token{id: rand.Text(), methods: in.Identity.Methods, issued: now, expires: now.Add(s.state.config.TokenLifetime)}
	if err := s.identify(t, in.Identity); err != nil {
		return rest.Reply{}, err
	}
	if !t.user.enabled {
		return rest.Reply{}, rest.Unauthorized()
	}
	if err := s.scope(t, in.Scope); err != nil {
		return rest.Reply{}, err
	}
	s.state.tokens.DeleteWhere(func(old *token) bool { return expired(old.expires) })
	s.state.tokens.Add(t.id, t)
	r.ReplyHeader.Set("X-Subject-Token", t.id)
	return rest.Created(s.tokens.tokenView(r, t))
}

func (s *loginService) identify(t *token, in identityInput) error {
	if len(in.Methods) == 0 {
		return rest.BadRequest("Invalid input for field identity: 'methods' is a required property")
	}
	if len(in.Methods) == 1 {
		switch in.Methods[0] {
		case "password":
			return s.byPassword(t, in)
		case "token":
			return s.byToken(t, in)
		case "application_credential":
			return s.byCredential(t, in)
		}
	}
	return rest.Errorf(http.StatusUnauthorized, "Attempted to authenticate with an unsupported method.")
}

func (s *loginService) byPassword(t *token, in identityInput) error {
	given := in.Password.User
	if given.ID == "" && given.Domain == nil {
		return rest.BadRequest("Expecting to find domain in user.")
	}
	u, ok := s.state.users.First(func(u *user) bool { return given.names(u.id, u.name, u.domain) })
	if !ok || !sameSecret(u.password, given.Password) {
		return rest.Unauthorized()
	}
	t.user = u
	return nil
}

func (s *loginService) byToken(t *token, in identityInput) error {
	parent, ok := s.state.validToken(in.Token.ID)
	if !ok {
		return rest.NotFound("Failed to validate token")
	}
	if parent.trust != nil || parent.credential != nil {
		return rest.Forbidden("Using a delegated token to create another token is not allowed.")
	}
	t.user = parent.user
	if parent.methods[0] == "token" {
		t.methods = parent.methods
	} else {
		t.methods = append(t.methods, parent.methods...)
	}
	t.expireBy(parent.expires)
	return nil
}

func (s *loginService) byCredential(t *token, in identityInput) error {
	given := in.Credential
	c, ok := s.state.credentials.First(func(c *credential) bool {
		return given.names(c.id, c.name, nil) && (given.ID != "" || given.User.names(c.user.id, c.user.name, c.user.domain))
	})
	if !ok && given.ID != "" {
		return credentialNotFound(given.ID)
	}
	if !ok || !sameSecret(c.secret, given.Secret) || expired(c.expires) {
		return rest.Unauthorized()
	}
	t.user, t.credential, t.project, t.roles = c.user, c, c.project, withImplied(c.roles)
	t.expireBy(c.expires)
	return nil
}

func sameSecret(want, got string) bool {
	return want != "" && subtle.ConstantTimeCompare([]byte(want), []byte(got)) == 1
}

func (s *loginService) scope(t *token, raw json.RawMessage) error {
	if raw == nil || string(raw) == `"unscoped"` {
		return nil
	}
	var scopes map[string]*reference
	if err := json.Unmarshal(raw, &scopes); err != nil {
		return rest.BadRequest("Invalid input for field scope: %v", err)
	}
	switch {
	case len(scopes) == 0:
		return nil
	case t.credential != nil:
		return rest.Errorf(http.StatusUnauthorized, "Application credentials cannot request a scope.")
	case len(scopes) > 1:
		return rest.BadRequest("Expecting to find one of project, OS-TRUST:trust, domain or system in scope.")
	case scopes["OS-TRUST:trust"] != nil:
		return s.scopeToTrust(t, scopes["OS-TRUST:trust"].ID)
	}
	if ref := scopes["project"]; ref != nil {
		if ref.ID == "" && ref.Domain == nil {
			return rest.BadRequest("Expecting to find domain in project.")
		}
		if p, ok := s.state.projects.First(func(p *project) bool { return ref.names(p.id, p.name, p.domain) }); ok {
			t.project, t.roles = p, t.user.roles[p.id]
		}
	}
	if d, ok := s.state.domains.First(func(d *domain) bool { return scopes["domain"].names(d.ID, d.Name, nil) }); ok {
		t.domain, t.roles = d, t.user.roles[d.ID]
	}
	if len(t.roles) == 0 {
		return rest.Unauthorized()
	}
	return nil
}

func (s *loginService) scopeToTrust(t *token, id string) error {
	tr, ok := s.state.trusts.Get(id)
	if !ok || !tr.usable() {
		return rest.Unauthorized()
	}
	if tr.trustee != t.user || !tr.trustor.enabled {
		return deniedWithoutReason()
	}
	if tr.remainingUses != nil {
		*tr.remainingUses--
	}
	if tr.impersonation {
		t.user = tr.trustor
	}
	t.project, _ = s.state.projects.Get(tr.projectID)
	t.trust, t.roles = tr, withImplied(tr.roles)
	t.expireBy(tr.expires)
	return nil
}
