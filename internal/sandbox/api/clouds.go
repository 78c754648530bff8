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

const adminProject = "admin"

// login is an entry of clouds.yaml and the account behind it.
type login struct {
	cloud   string
	account keystone.Account
}

func newLogins() []login {
	entry := func(cloud, user, domain, role, project string) login {
		return login{cloud, keystone.Account{Name: user, Password: rand.Text(), Domain: domain, Role: role, Project: project}}
	}
	return []login{
		entry(MemberCloud, "demo", keystone.DefaultDomain, keystone.RoleMember, "demo"),
		entry(OtherCloud, "other", keystone.DefaultDomain, keystone.RoleMember, "other"),
		entry(TrusteeCloud, "trustee", keystone.DefaultDomain, "", ""),
		entry(TrusteeAdminCloud, "trustee-admin", TrusteeDomain, keystone.RoleManager, ""),
		entry(AdminCloud, "admin", keystone.DefaultDomain, keystone.RoleAdmin, adminProject),
	}
}

// CloudsYAML returns a clouds.yaml for the cloud as served at baseURL.
// Site defaults, unless nil, go under the "kcl" key of the members' entries.
func (c *Cloud) CloudsYAML(baseURL string, siteDefaults map[string]any) ([]byte, error) {
	identity := keystone.Endpoint()
	authURL := strings.TrimSuffix(baseURL, "/") + identity.Root() + identity.Version
	clouds := map[string]any{}
	for _, l := range c.logins {
		entry := map[string]any{"auth": l.auth(authURL), "region_name": Region, "interface": "public", "identity_api_version": 3}
		if siteDefaults != nil && l.account.Role == keystone.RoleMember {
			entry["kcl"] = siteDefaults
		}
		clouds[l.cloud] = entry
	}
	var file bytes.Buffer
	encoder := yaml.NewEncoder(&file)
	encoder.SetIndent(2)
	if err := encoder.Encode(map[string]any{"clouds": clouds}); err != nil {
		return nil, fmt.Errorf("encode clouds.yaml: %w", err)
	}
	return file.Bytes(), nil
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
