package api_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/domains"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/trusts"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"

	"example.com/kcl/internal/sandbox/api"
)

func (s *session) trustFor(trusteeID, role string) trusts.CreateOpts {
	return trusts.CreateOpts{TrustorUserID: s.userID, TrusteeUserID: trusteeID, ProjectID: s.projectID, Roles: []trusts.Role{{Name: role}}}
}

// Zed has no domain manager to compare with.
func TestManagerKeepsToItsDomain(t *testing.T) {
	c := newCloud(t, api.Options{})
	member, manager, ctx := c.as(api.MemberCloud), c.as(api.TrusteeAdminCloud), t.Context()

	visible := all(manager, domains.List(manager.identity, nil), domains.ExtractDomains)
	if len(visible) != 1 || visible[0].Name != api.TrusteeDomain {
		t.Fatalf("the manager sees the domains %v", visible)
	}
	refused(t, users.Create(ctx, manager.identity, users.CreateOpts{Name: "x", DomainID: "default"}).Err, 403, "identity:create_user")
	refused(t, users.Delete(ctx, manager.identity, member.userID).Err, 403, "identity:delete_user")
}

// The real services continue to honour a token that they have seen, for minutes.
func TestDeletingATrusteeEndsItsTokensAtOnce(t *testing.T) {
	c := newCloud(t, api.Options{})
	member, manager, ctx := c.as(api.MemberCloud), c.as(api.TrusteeAdminCloud), t.Context()
	before := c.Resources()
	trustee := must(users.Create(ctx, manager.identity, users.CreateOpts{Name: "x", Password: "secret"}).Extract())
	trust := must(trusts.Create(ctx, member.identity, member.trustFor(trustee.ID, "member")).Extract())
	delegate := must(c.login(gophercloud.AuthOptions{UserID: trustee.ID, Password: "secret", Scope: &gophercloud.AuthScope{TrustID: trust.ID}}))
	check(t, errorOf(servers.List(delegate.compute, nil).AllPages(ctx)))
	check(t, users.Delete(ctx, manager.identity, trustee.ID).Err)
	refused(t, errorOf(servers.List(delegate.compute, nil).AllPages(ctx)), 401, "requires authentication")
	equal(t, "resources", c.Resources(), before)
}

func TestTokensExpire(t *testing.T) {
	s := newCloud(t, api.Options{TokenLifetime: 2 * time.Second}).as(api.MemberCloud)
	eventually(t, "a 401", func() bool {
		return gophercloud.ResponseCodeIs(errorOf(networks.List(s.network, nil).AllPages(s.ctx)), http.StatusUnauthorized)
	})
}
