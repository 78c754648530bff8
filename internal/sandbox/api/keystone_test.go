package api_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	appcreds "github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/domains"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/trusts"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"

	"example.com/kcl/internal/sandbox/api"
)

func (s *session) trustFor(trusteeID, role string) trusts.CreateOpts {
	return trusts.CreateOpts{TrustorUserID: s.userID, TrusteeUserID: trusteeID, ProjectID: s.projectID, Roles: []trusts.Role{{Name: role}}}
}

func (s *session) newCredential(opts appcreds.CreateOpts) (gophercloud.AuthOptions, error) {
	made, err := appcreds.Create(s.ctx, s.identity, s.userID, opts).Extract()
	if err != nil {
		return gophercloud.AuthOptions{}, err
	}
	return gophercloud.AuthOptions{ApplicationCredentialID: made.ID, ApplicationCredentialSecret: made.Secret}, nil
}

func TestLogins(t *testing.T) {
	c := newCloud(t, api.Options{})
	member := c.as(api.MemberCloud)
	equal(t, "the trustee's project", c.as(api.TrusteeCloud).projectID, "")

	scope := &gophercloud.AuthScope{ProjectID: member.projectID}
	password := c.entry(api.MemberCloud).Password
	byID := must(c.login(gophercloud.AuthOptions{UserID: member.userID, Password: password, Scope: scope}))
	byToken := must(c.login(gophercloud.AuthOptions{TokenID: member.identity.Token(), Scope: scope}))
	equal(t, "projects", []string{byID.projectID, byToken.projectID}, []string{member.projectID, member.projectID})

	refused(t, errorOf(c.login(gophercloud.AuthOptions{UserID: member.userID, Password: "wrong"})), 401, `"title":"Unauthorized"`)
	stranger := c.entry(api.OtherCloud)
	stranger.Scope = scope
	refused(t, errorOf(c.login(stranger)), 401, "requires authentication")
}

func TestOnlyManagersLookAfterUsers(t *testing.T) {
	c := newCloud(t, api.Options{})
	member, manager, ctx := c.as(api.MemberCloud), c.as(api.TrusteeAdminCloud), t.Context()
	refused(t, users.Create(ctx, member.identity, users.CreateOpts{Name: "x"}).Err, 403, "identity:create_user")
	refused(t, errorOf(users.List(member.identity, nil).AllPages(ctx)), 403, "identity:list_users")
	refused(t, errorOf(domains.List(member.identity, nil).AllPages(ctx)), 403, "identity:list_domains")
	refused(t, users.Get(ctx, member.identity, manager.userID).Err, 403, "identity:get_user")

	visible := all(manager, domains.List(manager.identity, nil), domains.ExtractDomains)
	if len(visible) != 1 || visible[0].Name != api.TrusteeDomain {
		t.Fatalf("the manager sees the domains %v", visible)
	}
	opts := users.CreateOpts{Name: "x", DomainID: visible[0].ID, Description: "mine"}
	made := must(users.Create(ctx, manager.identity, opts).Extract())
	refused(t, users.Create(ctx, manager.identity, opts).Err, 409, "Duplicate entry")
	found := all(manager, users.List(manager.identity, users.ListOpts{Name: "x", DomainID: opts.DomainID}), users.ExtractUsers)
	if len(found) != 1 || found[0].ID != made.ID || found[0].Description != "mine" {
		t.Errorf("listed %v", found)
	}
	refused(t, users.Create(ctx, manager.identity, users.CreateOpts{Name: "x", DomainID: "default"}).Err, 403, "identity:create_user")
	refused(t, users.Delete(ctx, manager.identity, member.userID).Err, 403, "identity:delete_user")
}

func TestTrustLastsAsLongAsItsTrustee(t *testing.T) {
	c := newCloud(t, api.Options{})
	member, manager, ctx := c.as(api.MemberCloud), c.as(api.TrusteeAdminCloud), t.Context()
	before := c.Resources()
	trustee := must(users.Create(ctx, manager.identity, users.CreateOpts{Name: "x", Password: "secret"}).Extract())
	body := must(member.trustFor(trustee.ID, "member").ToTrustCreateMap())
	body["trust"].(object)["description"] = "mine"
	id := must(member.send(member.identity, http.MethodPost, "OS-TRUST/trusts", body))["trust"].(object)["id"].(string)
	listed := must(member.send(member.identity, http.MethodGet, "OS-TRUST/trusts?trustor_user_id="+member.userID, nil))
	equal[any](t, "the extra attribute", listed["trusts"].([]any)[0].(object)["description"], "mine")

	scope := &gophercloud.AuthScope{TrustID: id}
	delegate := must(c.login(gophercloud.AuthOptions{UserID: trustee.ID, Password: "secret", Scope: scope}))
	equal(t, "the project", delegate.projectID, member.projectID)
	check(t, errorOf(servers.List(delegate.compute, nil).AllPages(ctx)))
	refused(t, errorOf(delegate.newCredential(appcreds.CreateOpts{Name: "x"})), 403, "not authorized")
	refused(t, trusts.Delete(ctx, delegate.identity, id).Err, 403, "not authorized")
	stranger := c.entry(api.OtherCloud)
	stranger.Scope = scope
	refused(t, errorOf(c.login(stranger)), 403, "not authorized")

	check(t, users.Delete(ctx, manager.identity, trustee.ID).Err)
	refused(t, trusts.Get(ctx, member.identity, id).Err, 404, "Could not find trust")
	refused(t, errorOf(servers.List(delegate.compute, nil).AllPages(ctx)), 401, "requires authentication")
	equal(t, "resources", c.Resources(), before)
}

func TestTrustRefusals(t *testing.T) {
	c := newCloud(t, api.Options{})
	s, trustee := c.as(api.MemberCloud), c.as(api.TrusteeCloud).userID
	create := func(opts trusts.CreateOpts) error { return trusts.Create(s.ctx, s.identity, opts).Err }
	refused(t, create(s.trustFor("nobody", "member")), 404, "Could not find user")
	refused(t, create(s.trustFor(trustee, "admin")), 404, "Could not find role")
	refused(t, create(s.trustFor(trustee, "nope")), 404, "Role nope is not defined")
	refused(t, errorOf(trusts.List(s.identity, nil).AllPages(s.ctx)), 403, "identity:list_trusts")

	opts := s.trustFor(trustee, "member")
	check(t, create(opts))
	check(t, create(opts))
	opts.ExpiresAt = new(time.Now().Add(time.Hour))
	check(t, create(opts))
	refused(t, create(opts), 409, "Duplicate entry")
	opts.Roles = nil
	refused(t, create(opts), 403, "At least one role")
}

func TestApplicationCredentials(t *testing.T) {
	c := newCloud(t, api.Options{})
	s := c.as(api.MemberCloud)
	auth := must(s.newCredential(appcreds.CreateOpts{Name: "a", Secret: "own", Description: "mine", ExpiresAt: new(time.Now().Add(time.Hour))}))
	equal(t, "the secret", auth.ApplicationCredentialSecret, "own")
	listed := all(s, appcreds.List(s.identity, s.userID, appcreds.ListOpts{Name: "a"}), appcreds.ExtractApplicationCredentials)
	equal(t, "description and secret, listed", []string{listed[0].Description, listed[0].Secret}, []string{"mine", ""})

	refused(t, errorOf(s.newCredential(appcreds.CreateOpts{Name: "a"})), 409, "Duplicate entry")
	refused(t, errorOf(s.newCredential(appcreds.CreateOpts{Name: "b", Roles: []appcreds.Role{{Name: "admin"}}})), 400, "role assignment")
	refused(t, errorOf(s.newCredential(appcreds.CreateOpts{Name: "b", ExpiresAt: new(time.Now().Add(-time.Hour))})), 400, "before now")
	refused(t, errorOf(s.send(s.identity, http.MethodPost, "auth/tokens", object{"auth": object{
		"identity": object{
			"methods":                []string{"application_credential"},
			"application_credential": object{"id": auth.ApplicationCredentialID, "secret": "own"},
		},
		"scope": object{"project": object{"id": s.projectID}},
	}})), 401, "cannot request a scope")

	restricted := must(c.login(auth))
	refused(t, errorOf(restricted.newCredential(appcreds.CreateOpts{Name: "b"})), 403, "is not allowed")
	free := must(c.login(must(s.newCredential(appcreds.CreateOpts{Name: "free", Unrestricted: true}))))
	check(t, errorOf(free.newCredential(appcreds.CreateOpts{Name: "child"})))
	refused(t, trusts.Create(s.ctx, free.identity, s.trustFor(s.userID, "member")).Err, 403, "Delegated tokens cannot manage trusts")

	check(t, appcreds.Delete(s.ctx, s.identity, s.userID, auth.ApplicationCredentialID).Err)
	refused(t, errorOf(c.login(auth)), 404, "Could not find Application Credential")
}

func TestAccessRules(t *testing.T) {
	c := newCloud(t, api.Options{})
	s := must(c.login(must(c.as(api.MemberCloud).newCredential(appcreds.CreateOpts{Name: "a", AccessRules: []appcreds.AccessRule{
		{Service: "compute", Method: http.MethodGet, Path: "/v2.1/servers/*"},
		{Service: "network", Method: http.MethodGet, Path: "/**"},
	}}))))
	check(t, errorOf(servers.List(s.compute, nil).AllPages(s.ctx)))
	check(t, errorOf(networks.List(s.network, nil).AllPages(s.ctx)))
	refused(t, errorOf(s.send(s.compute, http.MethodGet, "servers/x/os-interface", nil)), 401, "requires authentication")
	refused(t, networks.Create(s.ctx, s.network, networks.CreateOpts{}).Err, 401, "requires authentication")
}

func TestTokensExpire(t *testing.T) {
	s := newCloud(t, api.Options{TokenLifetime: 2 * time.Second}).as(api.MemberCloud)
	eventually(t, "a 401", func() bool {
		return gophercloud.ResponseCodeIs(errorOf(networks.List(s.network, nil).AllPages(s.ctx)), http.StatusUnauthorized)
	})
}
