package provision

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
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Credentials is what a cluster has in Keystone, as far as this login can tell.
type Credentials struct {
	// Resources can be removed.
	Resources []Resource
	// OutOfReach says what may remain, and who can remove it.
	OutOfReach []string

	trusts   *shelf[trust]
	trustees *shelf[users.User]
	appCreds *shelf[appcreds.ApplicationCredential]
}

// FindCredentials looks for the cluster's credentials, of every edition. With no state,
// id.Mode is auto and saved is empty, and it looks everywhere. A credential that cannot
// be reached never keeps the rest of a cluster from being deleted.
func (p *Project) FindCredentials(ctx context.Context, owner Owner, id spec.Identity, saved []state.Credential, login LoginFunc) (*Credentials, error) {
	c := &Credentials{}
	may := func(mode string) bool {
		return id.Mode == mode || id.Mode == spec.IdentityAuto || slices.ContainsFunc(saved, func(c state.Credential) bool { return c.Mode == mode })
	}
	var errs [3]error
	if may(spec.IdentityTrust) && id.Trustee == "" && id.TrusteeAdmin != "" {
		c.trustees, errs[0] = p.findTrustees(ctx, c, owner, id, saved, login)
	}
	if may(spec.IdentityTrust) && !p.session.Delegated() {
		c.trusts, errs[1] = survey(ctx, c, owner, trustShelf(p.session, owner, saved...))
	}
	if may(spec.IdentityAppCredential) && !p.session.Restricted() {
		c.appCreds, errs[2] = survey(ctx, c, owner, appCredentialShelf(p.session))
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	for _, one := range saved {
		if !c.reaches(one, p.session.User.ID) {
			note, _ := p.fate(ctx, owner, id, one, login)
			c.OutOfReach = append(c.OutOfReach, note)
		}
	}
	if id.Mode == spec.IdentityAuto && len(c.Resources) == 0 {
		c.OutOfReach = append(c.OutOfReach, fmt.Sprintf(
			"This login sees no credential of the cluster. If it had one, its creator can remove it with `kcl delete %s`.", owner.Name))
	}
	return c, nil
}

// reaches reports whether the credential is among the resources, if it exists. A trust goes with its trustee.
func (c *Credentials) reaches(saved state.Credential, userID string) bool {
	mine := saved.OwnerID == "" || saved.OwnerID == userID
	if saved.Mode == spec.IdentityTrust {
		return c.trustees != nil || mine && c.trusts != nil
	}
	return mine && c.appCreds != nil
}

// fate says what has become of a credential that this login cannot remove.
func (p *Project) fate(ctx context.Context, owner Owner, id spec.Identity, saved state.Credential, login LoginFunc) (note string, dead bool) {
	kind := credentialKind(saved.Mode)
	removal := fmt.Sprintf("Only %s, logged in by password, can remove it: `openstack %s delete %s`.", saved.OwnerName, kind, saved.ID)
	if saved.ID == "" {
		return fmt.Sprintf("A rotation that %s did not finish may have left an unused %s, whose description ends in %s. `kcl delete %s` removes it, if they run it.",
			saved.OwnerName, kind, saved.Edition, owner.Name), false
	}
	switch err := p.trySaved(ctx, id, saved, login); {
	case err == nil:
		return fmt.Sprintf("The %s %s remains. %s", kind, saved.ID, removal), false
	case IsDead(err):
		return fmt.Sprintf("The %s %s of %s is out of this login's reach, and no longer works. If that user was deleted, it went with them.", kind, saved.ID, saved.OwnerName), true
	}
	return fmt.Sprintf("The %s %s may remain. %s", kind, saved.ID, removal), false
}

func credentialKind(mode string) string { return strings.ReplaceAll(mode, "-", " ") }

func (p *Project) findTrustees(ctx context.Context, c *Credentials, owner Owner, id spec.Identity, saved []state.Credential, login LoginFunc) (*shelf[users.User], error) {
	var admin Identity
	if err := admin.loginForTrust(ctx, p.session, id, login); err != nil {
		return nil, c.unreachable(ctx, "trustee "+owner.UniqueName(), err)
	}
	return survey(ctx, c, owner, trusteeShelf(admin.other, admin.domainID, "", owner, saved...))
}

// survey returns no shelf if this login may not list it.
func survey[T any](ctx context.Context, c *Credentials, owner Owner, s *shelf[T]) (*shelf[T], error) {
	items, err := s.owned(ctx, owner)
	if err != nil {
		return nil, c.unreachable(ctx, s.kind, err)
	}
	for _, item := range items {
		c.Resources = append(c.Resources, Resource{Kind: s.kind, ID: s.label(item).id, Name: s.label(item).name})
	}
	return s, nil
}

// unreachable notes a lasting refusal. Passing trouble stays an error, since
// going on would leave a credential behind for no good reason.
func (c *Credentials) unreachable(ctx context.Context, what string, err error) error {
	if ctx.Err() != nil || failure.IsCausedBy(err, failure.Transient) {
		return err
	}
	c.OutOfReach = append(c.OutOfReach, fmt.Sprintf("The cluster's %s may remain: %v.", what, err))
	return nil
}

func (c *Credentials) remove(ctx context.Context, t *teardown, after []*engine.Step) (steps []*engine.Step) {
	if c.trusts != nil {
		steps = removeAll(ctx, t, c.trusts, PhaseTrust, after...)
	}
	if c.trustees != nil {
		steps = append(steps, removeAll(ctx, t, c.trustees, PhaseTrust, slices.Concat(after, steps)...)...)
	}
	if c.appCreds != nil {
		steps = append(steps, removeAll(ctx, t, c.appCreds, PhaseTrust, after...)...)
	}
	return steps
}
