package provision

import (
	"context"
	"slices"
	"strings"

	appcreds "github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

// Keystone is one for all projects and regions, so a credential's mark says where its cluster is.
const placeInMark = " in project "

func (p *Project) credentialMark(o Owner) string {
	return strings.TrimSpace(o.mark() + placeInMark + p.session.Project.ID + " " + p.session.Region)
}

func credentialOwner(description string) Owner {
	mark, _, _ := strings.Cut(description, placeInMark)
	return ownerOf(mark)
}

// Strays returns the IDs of the clusters of that name, in this project and region, that have
// a credential within this login's reach. It finds those of which nothing else is left, or was made.
func (p *Project) Strays(ctx context.Context, name string, id spec.Identity, login LoginFunc) (ids []string, err error) {
	note := func(description string) bool {
		if owner := credentialOwner(description); owner.Name == name && withoutEdition(description) == p.credentialMark(owner) && !slices.Contains(ids, owner.ID) {
			ids = append(ids, owner.ID)
		}
		return false
	}
	var errs [3]error
	if !p.session.Restricted() {
		_, errs[0] = appCredentialShelf(p.session).find(ctx, func(c appcreds.ApplicationCredential) bool { return note(c.Description) })
	}
	if !p.session.Delegated() {
		_, errs[1] = trustShelf(p.session, Owner{}).find(ctx, func(t trust) bool { return note(t.Description) })
	}
	if admin := (Identity{}); id.TrusteeAdmin != "" {
		if errs[2] = admin.loginForTrust(ctx, p.session, id, login); errs[2] == nil {
			_, errs[2] = trusteeShelf(admin.other, admin.domainID, "", Owner{}).find(ctx, func(u users.User) bool { return note(u.Description) })
		}
	}
	// What this login may never list is out of its reach.
	if i := slices.IndexFunc(errs[:], func(err error) bool { return failure.IsCausedBy(err, failure.Transient) }); i >= 0 {
		return nil, errs[i]
	}
	return ids, ctx.Err()
}
