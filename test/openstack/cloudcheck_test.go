//go:build linux && openstack

package openstack

import (
	"encoding/base32"
	"encoding/json"
	"net/http"
	"testing"
	"time"
)

// deskWith is a desk whose one entry logs in to the project in a way of its own.
func (p *project) deskWith(t *testing.T, authType string, auth object) desk {
	t.Helper()
	auth["auth_url"], auth["project_id"] = authURL, p.id
	file, err := json.Marshal(object{"clouds": object{member: object{"auth_type": authType, "auth": auth, "region_name": p.region.name}}})
	check(t, err)
	d := desk{dir: t.TempDir(), account: member}
	d.write(t, "clouds.yaml", string(file))
	return d
}

func TestCloudCheckByToken(t *testing.T) {
	t.Parallel()
	p := newProject(t, smallPages())
	p.grant(t, member, "load-balancer_member")
	p.deskWith(t, "v3token", object{"token": p.as(t, member).identity.Token()}).kcl(t, "cloud", "check").
		is(t, 0, p.id, "debian-12", "annex, nova", "amphora", "__DEFAULT__")
	p.deskWith(t, "v3token", object{"token": "junk"}).kcl(t, "cloud", "check").is(t, 2, "could not log in")
}

func TestCloudCheckByOneTimeCode(t *testing.T) {
	t.Parallel()
	p := newProject(t, smallPages())
	p.grant(t, member, "load-balancer_member")
	account, secret := p.accounts[member], []byte("twenty bytes of seed")
	p.operator.identity.create(t, "credentials", "credential",
		object{"type": "totp", "user_id": account.UserID, "blob": base32.StdEncoding.EncodeToString(secret)})
	byCode := func(at time.Time) desk {
		return p.deskWith(t, "v3totp", object{"user_id": account.UserID, "passcode": oneTimeCode(secret, at)})
	}
	byCode(time.Now().Add(-time.Hour)).kcl(t, "cloud", "check").is(t, 2, "answered 401")
	byCode(time.Now()).kcl(t, "cloud", "check").is(t, 0, "member, by totp")

	// Keystone now answers a password alone with a receipt, and a demand for the code.
	p.operator.identity.call(t, http.MethodPatch, "users/"+account.UserID, object{"user": object{"options": object{
		"multi_factor_auth_enabled": true, "multi_factor_auth_rules": [][]string{{"password", "totp"}},
	}}}, nil)
	p.desk(t, member, nil).kcl(t, "cloud", "check").is(t, 2, "Set OS_PASSCODE")
	p.deskWith(t, "v3multifactor", object{
		"auth_methods": []string{"v3password", "v3totp"}, "user_id": account.UserID, "password": account.Password, "passcode": oneTimeCode(secret, time.Now()),
	}).kcl(t, "cloud", "check").is(t, 0, "password", "totp")
}
