package api

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"strings"

	"go.yaml.in/yaml/v3"

	"example.com/kcl/internal/sandbox/api/keystone"
)

// The entries of the cloud's clouds.yaml.
const (
	// MemberCloud is a plain member of the project "demo".
	MemberCloud = "sandbox"
	// ColleagueCloud is a second plain member of the project "demo".
	ColleagueCloud = "sandbox-colleague"
	// OtherCloud is a plain member of the project "other".
	OtherCloud = "sandbox-other"
	// TrusteeCloud is a user with no role, who logs in without a scope.
	TrusteeCloud = "sandbox-trustee"
	// TrusteeAdminCloud is the manager of TrusteeDomain.
	TrusteeAdminCloud = "sandbox-trustee-admin"
	// AdminCloud is the cloud's administrator.
	AdminCloud = "sandbox-admin"
)

// TrusteeDomain is the name of the domain that is set aside for trustees.
const TrusteeDomain = "trustees"

const (
	adminProject = "admin"
	demoProject  = "demo"
)

// login is an entry of clouds.yaml and the account behind it.
type login struct {
	cloud   string
	account keystone.Account
}

func newLogins(members []string) []login {
	entry := func(cloud, user, domain, role, project string) login {
		return login{cloud, keystone.Account{Name: user, Password: rand.Text(), Domain: domain, Role: role, Project: project}}
	}
	logins := []login{
		entry(MemberCloud, "demo", keystone.DefaultDomain, keystone.RoleMember, demoProject),
		entry(ColleagueCloud, "colleague", keystone.DefaultDomain, keystone.RoleMember, demoProject),
		entry(OtherCloud, "other", keystone.DefaultDomain, keystone.RoleMember, "other"),
		entry(TrusteeCloud, "trustee", keystone.DefaultDomain, "", ""),
		entry(TrusteeAdminCloud, "trustee-admin", TrusteeDomain, keystone.RoleManager, ""),
		entry(AdminCloud, "admin", keystone.DefaultDomain, keystone.RoleAdmin, adminProject),
	}
	for _, name := range members {
		logins = append(logins, entry(MemberCloud+"-"+name, name, keystone.DefaultDomain, keystone.RoleMember, demoProject))
	}
	return logins
}

// AuthURL returns where clients log in to a cloud that is served at baseURL.
func AuthURL(baseURL string) string {
	identity := keystone.Endpoint()
	return strings.TrimSuffix(baseURL, "/") + identity.Root() + identity.Version
}

// CloudsYAML returns a clouds.yaml for the cloud as served at baseURL.
// Site defaults, unless nil, go under the "kcl" key of the members' entries.
func (c *Cloud) CloudsYAML(baseURL string, siteDefaults map[string]any) ([]byte, error) {
	if c.setupErr != nil {
		return nil, fmt.Errorf("cannot set the cloud up: %w", c.setupErr)
	}
	clouds := map[string]any{}
	for _, l := range c.logins {
		clouds[l.cloud] = c.entry(l, AuthURL(baseURL), siteDefaults)
	}
	var file bytes.Buffer
	encoder := yaml.NewEncoder(&file)
	encoder.SetIndent(2)
	if err := encoder.Encode(map[string]any{"clouds": clouds}); err != nil {
		return nil, fmt.Errorf("encode clouds.yaml: %w", err)
	}
	return file.Bytes(), nil
}

func (c *Cloud) entry(l login, authURL string, siteDefaults map[string]any) map[string]any {
	entry := map[string]any{"auth": l.auth(authURL), "interface": "public", "identity_api_version": 3}
	if c.options.TwoRegions {
		entry["regions"] = []string{Region, SecondRegion}
	} else {
		entry["region_name"] = Region
	}
	if c.ca != nil {
		entry["cacert"] = c.ca.file
	}
	if c.bastion != nil && l.account.Project == demoProject {
		siteDefaults = merged(c.bastion.siteDefaults(), siteDefaults)
	}
	if siteDefaults != nil && l.account.Role == keystone.RoleMember {
		entry["kcl"] = siteDefaults
	}
	return entry
}

// merged lays over on top of base, which it changes.
func merged(base, over map[string]any) map[string]any {
	for key, value := range over {
		below, wasMap := base[key].(map[string]any)
		if above, isMap := value.(map[string]any); wasMap && isMap {
			value = merged(below, above)
		}
		base[key] = value
	}
	return base
}

func (l login) auth(url string) map[string]string {
	a := l.account
	auth := map[string]string{"auth_url": url, "username": a.Name, "password": a.Password, "user_domain_name": a.Domain}
	switch {
	case a.Project != "":
		auth["project_name"], auth["project_domain_name"] = a.Project, keystone.DefaultDomain
	case a.Role != "":
		auth["domain_name"] = a.Domain
	}
	return auth
}
