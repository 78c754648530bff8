package keystone

import (
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

// DefaultDomain is the name of the domain that holds every project.
const DefaultDomain = "Default"

const defaultDomainID = "default"

// The standard roles. Each implies those after it.
const (
	RoleAdmin   = "admin"
	RoleManager = "manager"
	RoleMember  = "member"
	RoleReader  = "reader"
)

type domain struct {
	ID   string `json:"id"`
	Name string `json:"name"`
}

type project struct {
	id, name string
	domain   *domain
}

type role struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	implies *role
}

// reference is how a request names a domain, project, role or user.
type reference struct {
	ID     string     `json:"id"`
	Name   string     `json:"name"`
	Domain *reference `json:"domain"`
}

// names reports whether the reference means the thing with this ID and name in this domain.
func (ref *reference) names(id, name string, in *domain) bool {
	switch {
	case ref == nil:
		return false
	case ref.ID != "":
		return ref.ID == id
	default:
		return strings.EqualFold(ref.Name, name) && (in == nil || ref.Domain.names(in.ID, in.Name, nil))
	}
}

// Account is a user that exists from the start.
type Account struct {
	Name, Password string
	// Domain is the name of the user's domain.
	Domain string
	// Role, if any, is held on Project, or on Domain when Project is empty.
	Role, Project string
}

// AddAccount adds a user, and its domain and project if they are new.
func (s *Service) AddAccount(account Account) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	u := &user{
		id: newID(), name: account.Name, password: account.Password, enabled: true,
		domain: s.directory.ensureDomain(account.Domain), roles: map[string][]*role{}, extra: rest.Object{},
	}
	target := u.domain.ID
	if account.Project != "" {
		target = s.directory.ensureProject(account.Project).id
	}
	if held, ok := s.state.findRole(reference{Name: account.Role}); ok {
		u.roles[target] = withImplied([]*role{held})
	}
	s.state.users.Add(u.id, u)
}

// Projects returns the name of each project by its ID.
func (s *Service) Projects() map[string]string {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	names := map[string]string{}
	for _, p := range s.state.projects.All() {
		names[p.id] = p.name
	}
	return names
}

// directoryService serves domains, projects and roles.
type directoryService struct{ state *state }

func (s *directoryService) ensureDomain(name string) *domain {
	d, ok := s.state.domains.First(func(d *domain) bool { return d.Name == name })
	if !ok {
		d = &domain{ID: newID(), Name: name}
		s.state.domains.Add(d.ID, d)
	}
	return d
}

func (s *directoryService) ensureProject(name string) *project {
	p, ok := s.state.projects.First(func(p *project) bool { return p.name == name })
	if !ok {
		p = &project{id: newID(), name: name, domain: s.ensureDomain(DefaultDomain)}
		s.state.projects.Add(p.id, p)
	}
	return p
}

func (s *directoryService) addStandardRoles() {
	var lower *role
	for _, name := range []string{RoleReader, RoleMember, RoleManager, RoleAdmin} {
		lower = &role{ID: newID(), Name: name, implies: lower}
		s.state.roles.Add(lower.ID, lower)
	}
}

func (s *state) findRole(ref reference) (*role, bool) {
	return s.roles.First(func(r *role) bool { return ref.names(r.ID, r.Name, nil) })
}

func withImplied(roles []*role) []*role {
	var all []*role
	for _, r := range roles {
		for ; r != nil && !slices.Contains(all, r); r = r.implies {
			all = append(all, r)
		}
	}
	return all
}

func (d *domain) view() rest.Object {
	return rest.Object{"id": d.ID, "name": d.Name, "description": "", "enabled": true}
}

func (p *project) view() rest.Object {
	return rest.Object{
		"id": p.id, "name": p.name, "domain_id": p.domain.ID, "parent_id": p.domain.ID,
		"description": "", "enabled": true, "is_domain": false,
	}
}

func (s *directoryService) listDomains(r *rest.Request, t *token) (rest.Reply, error) {
	if !t.managesAny() {
		return rest.Reply{}, denied("list_domains")
	}
	found := s.state.domains.Where(func(d *domain) bool { return t.manages(d.ID) && matches(r, "name", d.Name) })
	return list(r, "domains", found, (*domain).view)
}

func (s *directoryService) showDomain(r *rest.Request, t *token) (rest.Reply, error) {
	id := r.PathValue("id")
	if !t.manages(id) && (t.project == nil || t.project.domain.ID != id) {
		return rest.Reply{}, denied("get_domain")
	}
	d, ok := s.state.domains.Get(id)
	if !ok {
		return rest.Reply{}, rest.NotFound("Could not find domain: %s.", id)
	}
	return rest.OK(rest.Object{"domain": d.view()})
}

func (s *directoryService) showProject(r *rest.Request, t *token) (rest.Reply, error) {
	id := r.PathValue("id")
	if !t.caller().Owns(id) {
		return rest.Reply{}, denied("get_project")
	}
	p, ok := s.state.projects.Get(id)
	if !ok {
		return rest.Reply{}, rest.NotFound("Could not find project: %s.", id)
	}
	return rest.OK(rest.Object{"project": p.view()})
}

func (s *directoryService) listOwnProjects(r *rest.Request, t *token) (rest.Reply, error) {
	found := s.state.projects.Where(func(p *project) bool { return len(t.user.roles[p.id]) > 0 })
	return list(r, "projects", found, (*project).view)
}

func (s *directoryService) listRoles(r *rest.Request, t *token) (rest.Reply, error) {
	if !t.managesAny() {
		return rest.Reply{}, denied("list_roles")
	}
	found := s.state.roles.Where(func(candidate *role) bool { return matches(r, "name", candidate.Name) })
	return list(r, "roles", found, func(r *role) rest.Object { return rest.Object{"id": r.ID, "name": r.Name} })
}
