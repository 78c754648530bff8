package credential

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appcreds "github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/users"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Found is what a cluster has in Keystone, as far as this login can tell.
type Found struct {
	// Resources are those that this login can delete.
	Resources []resource.Resource
	// OutOfReach says what may remain, and who can delete it.
	OutOfReach []string
	// Each cache is nil if its kind was not listed.
	Trusts, Trustees, AppCredentials resource.AnyCache
}

// Find looks for the cluster's credentials, of every edition. Without a state, id.Mode is auto and saved is empty, and Find looks
// everywhere. A credential that this login cannot reach never prevents the deletion of the rest of the cluster.
func (m Manager) Find(ctx context.Context, owner resource.Owner, id spec.Identity, saved []state.Credential) (*Found, error) {
	c := &Found{}
	may := func(mode string) bool {
		return id.Mode == mode || id.Mode == spec.IdentityAuto || slices.ContainsFunc(saved, func(c state.Credential) bool { return c.Mode == mode })
	}
	var errs [3]error
	if may(spec.IdentityTrust) && id.Trustee == "" && id.TrusteeAdmin != "" {
		var admin Identity
		if err := admin.loginForTrust(ctx, m, id); err != nil {
			errs[0] = c.unreachable(ctx, "trustee "+owner.UniqueName(), err)
		} else {
			c.Trustees, errs[0] = c.add(ctx, owner, trusteeCache(admin.other, admin.domainID, "", owner, saved...))
		}
	}
	if may(spec.IdentityTrust) && !m.Session.Delegated() {
		// So far, the resources are the cluster's own trustees.
		var trustees []string
		for _, trustee := range c.Resources {
			trustees = append(trustees, trustee.ID)
		}
		c.Trusts, errs[1] = c.add(ctx, owner, trustCache(m.Session, owner, trustees, saved...))
	}
	if may(spec.IdentityAppCredential) && !m.Session.Restricted() {
		c.AppCredentials, errs[2] = c.add(ctx, owner, appCredentialCache(m.Session))
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	for _, one := range saved {
		if !c.reaches(one, m.Session.User.ID) {
			note, _ := m.fate(ctx, owner, id, one)
			c.OutOfReach = append(c.OutOfReach, note)
		}
	}
	if id.Mode == spec.IdentityAuto && len(c.Resources) == 0 {
		c.OutOfReach = append(c.OutOfReach, fmt.Sprintf(
			"This login sees no credential of the cluster. If it had one, its creator can remove it with `kcl delete %s`.", owner.Name))
	}
	return c, nil
}

// reaches reports whether the saved credential, if it exists, is among the resources. Deleting a trustee deletes its trusts.
func (c *Found) reaches(saved state.Credential, userID string) bool {
	mine := saved.OwnerID == "" || saved.OwnerID == userID
	if saved.Mode == spec.IdentityTrust {
		return c.Trustees != nil || mine && c.Trusts != nil
	}
	return mine && c.AppCredentials != nil
}

// fate describes a credential that this login cannot delete, and reports whether it has stopped working.
func (m Manager) fate(ctx context.Context, owner resource.Owner, id spec.Identity, saved state.Credential) (note string, dead bool) {
	kind := credentialKind(saved.Mode)
	removal := fmt.Sprintf("Only %s, logged in by password, can remove it: `openstack %s delete %s`.", saved.OwnerName, kind, saved.ID)
	if saved.ID == "" {
		return fmt.Sprintf("A rotation that %s did not finish may have left an unused %s, whose description ends in %s. `kcl delete %s` removes it, if they run it.",
			saved.OwnerName, kind, saved.Edition, owner.Name), false
	}
	switch err := m.trySaved(ctx, id, saved); {
	case err == nil:
		return fmt.Sprintf("The %s %s remains. %s", kind, saved.ID, removal), false
	case IsDead(err):
		return fmt.Sprintf("The %s %s of %s is out of this login's reach, and no longer works. If that user was deleted, it was deleted too.", kind, saved.ID, saved.OwnerName), true
	}
	return fmt.Sprintf("The %s %s may remain. %s", kind, saved.ID, removal), false
}

func credentialKind(mode string) string { return strings.ReplaceAll(mode, "-", " ") }

// unreachable notes a permanent refusal. A transient error stays an error, since continuing would needlessly leave a credential behind.
func (c *Found) unreachable(ctx context.Context, what string, err error) error {
	if ctx.Err() != nil || failure.IsCausedBy(err, failure.Transient) {
		return err
	}
	c.OutOfReach = append(c.OutOfReach, fmt.Sprintf("The cluster's %s may remain: %v.", what, err))
	return nil
}

// add lists the owner's credentials of one kind. It returns the cache, or nil if this login may not list that kind.
func (c *Found) add(ctx context.Context, owner resource.Owner, cache resource.AnyCache) (resource.AnyCache, error) {
	labels, err := cache.Labels(ctx, resource.OwnedBy(owner))
	if err != nil {
		return nil, c.unreachable(ctx, cache.Info().Name, err)
	}
	for _, l := range labels {
		c.Resources = append(c.Resources, resource.Resource{Kind: cache.Info().Name, ID: l.ID, Name: l.Name})
	}
	return cache, nil
}

// FindOrphans returns the IDs of the clusters with that name, in this project and region, that have a credential that this login
// can see. That finds orphaned credentials, whose cluster has no other resource left or never had one.
func (m Manager) FindOrphans(ctx context.Context, name string, id spec.Identity) (ids []string, err error) {
	note := func(description string) bool {
		tag, _, _ := strings.Cut(description, editionSeparator)
		if owner := credentialOwner(description); owner.Name == name && tag == credentialTag(m.Session, owner) && !slices.Contains(ids, owner.ID) {
			ids = append(ids, owner.ID)
		}
		return false
	}
	var errs [3]error
	if !m.Session.Restricted() {
		_, errs[0] = appCredentialCache(m.Session).Find(ctx, func(c appcreds.ApplicationCredential) bool { return note(c.Description) })
	}
	if !m.Session.Delegated() {
		_, errs[1] = trustCache(m.Session, resource.Owner{}, nil).Find(ctx, func(t trust) bool { return note(t.Description) })
	}
	if admin := (Identity{}); id.TrusteeAdmin != "" {
		if errs[2] = admin.loginForTrust(ctx, m, id); errs[2] == nil {
			_, errs[2] = trusteeCache(admin.other, admin.domainID, "", resource.Owner{}).Find(ctx, func(u users.User) bool { return note(u.Description) })
		}
	}
	// A permanent refusal only means that this login cannot see that kind of credential.
	if i := slices.IndexFunc(errs[:], func(err error) bool { return failure.IsCausedBy(err, failure.Transient) }); i >= 0 {
		return nil, errs[i]
	}
	return ids, ctx.Err()
}

// FindOld finds the cluster's credentials other than the one in use, and those of the agent.
func (m Manager) FindOld(ctx context.Context, c state.Cluster) (*Found, error) {
	id := c.Spec.Identity
	id.Mode = c.Choices.IdentityMode
	found, err := m.Find(ctx, resource.OwnerOf(c), id, c.Rotation.OldCredentials)
	if err != nil {
		return nil, err
	}
	found.Resources = slices.DeleteFunc(found.Resources, func(r resource.Resource) bool {
		return r.ID == c.Credential.ID || r.ID == c.Credential.TrusteeID || strings.HasPrefix(r.Name, credentialName(resource.OwnerOf(c), state.Credential{Edition: agentEdition}))
	})
	// A trust must come before its trustee, since deleting the trustee deletes the trust too.
	slices.Reverse(found.Resources)
	return found, nil
}

// RevokeOld deletes the old credentials that this login can delete. The state keeps the others, without their
// secrets, so that `kcl delete` can name them.
func (m Manager) RevokeOld(store *state.Store) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		c := store.Cluster()
		old, err := m.FindOld(ctx, c)
		if err != nil {
			return engine.Verdict{}, err
		}
		if len(old.Resources) > 0 {
			r := old.Resources[0]
			return engine.Change("revoke the old "+r.Kind+" "+r.ID, func(ctx context.Context) error {
				// An old credential is revoked only if the new one works at this moment.
				if err := m.Try(ctx, c); err != nil {
					return unusable("new credential", err)
				}
				return old.revoke(ctx, r)
			}), nil
		}
		var left []state.Credential
		for _, saved := range c.Rotation.OldCredentials {
			if old.reaches(saved, m.Session.User.ID) {
				continue
			}
			if _, dead := m.fate(ctx, resource.OwnerOf(c), c.Spec.Identity, saved); !dead {
				saved.Secret = ""
				left = append(left, saved)
			}
		}
		if slices.Equal(left, c.Rotation.OldCredentials) {
			return engine.Done(""), nil
		}
		return engine.Change("forget the old credential's secret", func(context.Context) error {
			return store.Update(func(c *state.Cluster) { c.Rotation.OldCredentials = left })
		}), nil
	}
}

func (c *Found) revoke(ctx context.Context, r resource.Resource) error {
	for _, cache := range []resource.AnyCache{c.Trusts, c.Trustees} {
		if cache != nil && cache.Info().Name == r.Kind {
			return cache.Delete(ctx, r.ID)
		}
	}
	return c.AppCredentials.Delete(ctx, r.ID)
}
