// Package keystone emulates the identity API: logins, users, trusts and application credentials.
package keystone

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"example.com/kcl/internal/sandbox/api/rest"
)

// timeLayout is how Keystone writes a time, which is always in UTC.
const timeLayout = "2006-01-02T15:04:05.000000Z"

// Config describes the cloud that Keystone stands in front of.
type Config struct {
	Regions []Region
	// Catalog lists the other services, which each region has its own of.
	Catalog       []rest.Endpoint
	TokenLifetime time.Duration
	// RefuseAccessRules lists the types of the services that refuse every token with access rules.
	RefuseAccessRules []string
	// StrictTrusts validates each reply that shows a trust, as Keystone 27.0.0 and 28.0.0 do.
	StrictTrusts bool
}

// Region is a region's name, and the path prefix of its services.
type Region struct{ Name, Prefix string }

// Service is Keystone.
type Service struct {
	http.Handler
	state *state

	directory   *directoryService
	users       *userService
	trusts      *trustService
	credentials *credentialService
	tokens      *tokenService
	logins      *loginService
}

// state is what the resource services share. The mutex guards the tables and their rows.
type state struct {
	config Config

	mu          sync.Mutex
	domains     rest.Table[*domain]
	projects    rest.Table[*project]
	roles       rest.Table[*role]
	users       rest.Table[*user]
	trusts      rest.Table[*trust]
	credentials rest.Table[*credential]
	tokens      rest.Table[*token]
}

// Endpoint says where Keystone is found.
func Endpoint() rest.Endpoint {
	return rest.Endpoint{Type: "identity", Name: "keystone", Version: "/v3"}
}

// New returns a Keystone that holds the default domain and the standard roles.
func New(config Config) *Service {
	s := &Service{state: &state{config: config}}
	s.directory = &directoryService{state: s.state}
	s.users = &userService{state: s.state}
	s.trusts = &trustService{state: s.state}
	s.credentials = &credentialService{state: s.state}
	s.tokens = &tokenService{state: s.state}
	s.logins = &loginService{state: s.state, tokens: s.tokens}
	s.state.domains.Add(defaultDomainID, &domain{ID: defaultDomainID, Name: DefaultDomain})
	s.directory.addStandardRoles()
	s.Handler = s.routes()
	return s
}

func (s *Service) routes() http.Handler {
	rt := rest.NewRouter(rest.Service{Endpoint: Endpoint(), Auth: s, Lock: &s.state.mu, ErrorBody: rest.KeystoneErrorBody})
	rt.HandleOpen("GET /", listVersions)
	rt.HandleOpen("GET /v3", showVersion)
	rt.HandleOpen("POST /v3/auth/tokens", s.logins.login)
	for pattern, h := range map[string]handler{
		"GET /v3/auth/tokens":    s.tokens.validateToken,
		"DELETE /v3/auth/tokens": s.tokens.revokeToken,
		"GET /v3/auth/projects":  s.directory.listOwnProjects,
		"GET /v3/projects/{id}":  s.directory.showProject,
		"GET /v3/roles":          s.directory.listRoles,
		"GET /v3/domains":        s.directory.listDomains,
		"GET /v3/domains/{id}":   s.directory.showDomain,

		"POST /v3/users":        s.users.createUser,
		"GET /v3/users":         s.users.listUsers,
		"GET /v3/users/{id}":    s.users.showUser,
		"PATCH /v3/users/{id}":  s.users.updateUser,
		"DELETE /v3/users/{id}": s.users.deleteUser,

		"POST /v3/OS-TRUST/trusts":        undelegated(s.trusts.createTrust),
		"GET /v3/OS-TRUST/trusts":         undelegated(s.trusts.listTrusts),
		"GET /v3/OS-TRUST/trusts/{id}":    undelegated(s.trusts.showTrust),
		"DELETE /v3/OS-TRUST/trusts/{id}": undelegated(s.trusts.deleteTrust),

		"POST /v3/users/{user}/application_credentials":        s.credentials.createCredential,
		"GET /v3/users/{user}/application_credentials":         s.credentials.listCredentials,
		"GET /v3/users/{user}/application_credentials/{id}":    s.credentials.showCredential,
		"DELETE /v3/users/{user}/application_credentials/{id}": s.credentials.deleteCredential,
	} {
		rt.Handle(pattern, s.withToken(h))
	}
	return rt
}

// handler gets the whole token, as Keystone's policy asks more of it than rest.Caller holds.
type handler func(*rest.Request, *token) (rest.Reply, error)

func (s *Service) withToken(h handler) rest.Handler {
	return func(r *rest.Request) (rest.Reply, error) {
		t, ok := s.state.validToken(r.Header.Get("X-Auth-Token"))
		if !ok {
			return rest.Reply{}, rest.Unauthorized()
		}
		return h(r, t)
	}
}

// Resources lists users, trusts and application credentials, with project IDs.
func (s *Service) Resources() []rest.Resource {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	var all []rest.Resource
	for _, u := range s.state.users.All() {
		all = append(all, rest.Resource{Kind: "user", ID: u.id, Name: u.name})
	}
	for _, t := range s.state.trusts.All() {
		all = append(all, rest.Resource{Kind: "trust", ID: t.id, Project: t.projectID})
	}
	for _, c := range s.state.credentials.All() {
		all = append(all, rest.Resource{Kind: "application_credential", ID: c.id, Name: c.name, Project: c.project.id})
	}
	return all
}

func version(r *rest.Request) rest.Object {
	return rest.Object{
		"id":     "v3.14",
		"status": "stable",
		"links":  []rest.Object{rest.Link("self", baseURL(r)+"/")},
	}
}

func listVersions(r *rest.Request) (rest.Reply, error) {
	body := rest.Object{"versions": rest.Object{"values": []rest.Object{version(r)}}}
	return rest.Reply{Status: http.StatusMultipleChoices, Body: body}, nil
}

func showVersion(r *rest.Request) (rest.Reply, error) {
	return rest.OK(rest.Object{"version": version(r)})
}

func baseURL(r *rest.Request) string { return r.Origin() + Endpoint().Root() + Endpoint().Version }

// list answers with all items at once: Keystone does not page.
func list[T any](r *rest.Request, name string, items []T, view func(T) rest.Object) (rest.Reply, error) {
	links := rest.Object{"self": r.Origin() + r.URL.RequestURI(), "next": nil, "previous": nil}
	return rest.OK(rest.Object{name: rest.Map(items, view), "links": links})
}

// matches applies one list filter, ignoring case as the database does.
func matches(r *rest.Request, filter, value string) bool {
	wanted := r.URL.Query().Get(filter)
	return wanted == "" || strings.EqualFold(wanted, value)
}

func denied(action string) error {
	return rest.Forbidden("You are not authorized to perform the requested action: identity:%s.", action)
}

func deniedWithoutReason() error {
	return rest.Forbidden("You are not authorized to perform the requested action.")
}

func newID() string { return strings.ReplaceAll(uuid.NewString(), "-", "") }

// parseExpiry reads an optional time in the future, with or without a zone.
func parseExpiry(text string) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		at, err = time.Parse(time.RFC3339, text+"Z")
	}
	if err != nil {
		return time.Time{}, rest.BadRequest("Timestamp not in expected format.")
	}
	if expired(at) {
		return time.Time{}, rest.BadRequest("The 'expires_at' must not be before now.")
	}
	return at.UTC(), nil
}

func expired(at time.Time) bool { return !at.IsZero() && !time.Now().Before(at) }

func formatExpiry(at time.Time, layout string) any {
	if at.IsZero() {
		return nil
	}
	return at.UTC().Format(layout)
}
