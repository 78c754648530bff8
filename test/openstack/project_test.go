//go:build linux && openstack

package openstack

import (
	"crypto/rand"
	"net/http"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
)

// Each project's accounts. These are also their entries in its clouds.yaml.
const (
	// member and colleague are plain members of the project.
	member    = "member"
	colleague = "colleague"
	// other is a plain member of another project.
	other = "other"
	// trustee has no role, and logs in without a scope.
	trustee = "trustee"
	// trusteeAdmin may make users in the project's trusteeDomain.
	trusteeAdmin = "trustee-admin"
	// admin is the cloud's administrator, whom all projects share.
	admin = "admin"
)

// project is a fresh project with users of its own. Nothing removes it: the cloud ends with the suite.
type project struct {
	id     string
	region region
	// domain holds the project and its users, and trusteeDomain those that kcl makes. Both are IDs.
	domain, trusteeDomain string
	accounts              map[string]gophercloud.AuthOptions
	// operator is admin on default pages, where one page holds all.
	operator *login
}

func newProject(t testing.TB, in region) *project {
	t.Helper()
	p := &project{region: in, accounts: map[string]gophercloud.AuthOptions{admin: {
		Username: "admin", Password: "admin", DomainID: "default",
		Scope: &gophercloud.AuthScope{ProjectName: "admin", DomainID: "default"},
	}}}
	p.operator = logIn(t, p.accounts[admin], defaultPages())
	keystone, name := p.operator.identity, strings.ToLower(rand.Text()[:8])
	p.domain = keystone.create(t, "domains", "domain", object{"name": name})
	p.trusteeDomain = keystone.create(t, "domains", "domain", object{"name": name + "-trustees"})
	p.id = keystone.create(t, "projects", "project", object{"name": "demo", "domain_id": p.domain})
	elsewhere := keystone.create(t, "projects", "project", object{"name": "other", "domain_id": p.domain})

	p.addUser(t, member, "member", gophercloud.AuthScope{ProjectID: p.id})
	p.addUser(t, colleague, "member", gophercloud.AuthScope{ProjectID: p.id})
	p.addUser(t, other, "member", gophercloud.AuthScope{ProjectID: elsewhere})
	p.addUser(t, trustee, "", gophercloud.AuthScope{})
	// This release has no domain manager.
	p.addUser(t, trusteeAdmin, "admin", gophercloud.AuthScope{DomainID: p.trusteeDomain})

	// Neutron makes a project's default security group when a member first looks.
	p.as(t, member).network.call(t, http.MethodGet, "security-groups", nil, nil)
	return p
}

// as logs an account in, in the project's region.
func (p *project) as(t testing.TB, account string) *login {
	t.Helper()
	return logIn(t, p.accounts[account], p.region)
}

func (p *project) addUser(t testing.TB, name, role string, scope gophercloud.AuthScope) {
	t.Helper()
	password := rand.Text()
	id := p.operator.identity.create(t, "users", "user", object{"name": name, "password": password, "domain_id": p.domain})
	p.accounts[name] = gophercloud.AuthOptions{UserID: id, Password: password, Scope: &scope}
	if role != "" {
		p.grant(t, name, role)
	}
}

// grant gives an account a role in its scope. Octavia serves only those who have load-balancer_member.
func (p *project) grant(t testing.TB, account, role string) {
	t.Helper()
	keystone, user := p.operator.identity, p.accounts[account]
	target := "projects/" + user.Scope.ProjectID
	if user.Scope.DomainID != "" {
		target = "domains/" + user.Scope.DomainID
	}
	roles := get[[]struct{ ID string }](t, keystone, "roles?name="+role, "roles")
	keystone.call(t, http.MethodPut, target+"/users/"+user.UserID+"/roles/"+roles[0].ID, nil, nil)
}

// addAppCredential adds an account that is the member's application credential.
func (p *project) addAppCredential(t *testing.T, account string, unrestricted bool) {
	t.Helper()
	secret := rand.Text()
	id := p.as(t, member).identity.create(t, "users/"+p.accounts[member].UserID+"/application_credentials",
		"application_credential", object{"name": account, "secret": secret, "unrestricted": unrestricted})
	p.accounts[account] = gophercloud.AuthOptions{ApplicationCredentialID: id, ApplicationCredentialSecret: secret}
}
