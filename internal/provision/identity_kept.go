package provision

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// ResumeIdentity is ChooseIdentity for a cluster that may have its credential
// already. Using one takes less than making one: any member can, with any login.
func (p *Project) ResumeIdentity(ctx context.Context, id spec.Identity, c state.Cluster, login LoginFunc) (Identity, error) {
	if c.Credential.ID == "" || id.Mode != c.Choices.IdentityMode {
		return p.ChooseIdentity(ctx, id, login)
	}
	if c.Credential.OwnerID == p.session.User.ID {
		if chosen, err := p.ChooseIdentity(ctx, id, login); err == nil || ctx.Err() != nil || failure.IsCausedBy(err, failure.Transient) {
			return chosen, err
		}
	}
	kept := Identity{Mode: id.Mode, Why: "made by " + c.Credential.OwnerName, kept: true}
	if id.Mode != spec.IdentityTrust || id.Trustee == "" {
		return kept, nil
	}
	// The state does not hold the password of a trustee that kcl did not make.
	err := kept.loginForTrust(ctx, p.session, id, login)
	return kept, err
}

// keptCredential tests a credential that Keystone hides from this login, which must not take that for its absence.
func (b Builder) keptCredential(id Identity, store *state.Store) *engine.Step {
	step := b.trustStep(id.Mode, "Cloud credential")
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		c := store.Cluster()
		owner := c.Credential.OwnerName
		switch err := b.TryCredential(ctx, c, func(context.Context, string) (*cloud.Login, error) { return id.other, nil }); {
		case !IsDead(err):
			return engine.Done("made by " + owner), err
		case c.Choices.Addons.Any():
			return engine.Verdict{}, refuse("Give the cluster one from your own login: `kcl rotate credential`.",
				"the add-ons need the cluster's %s, which %s made, and it no longer works: %w", credentialKind(id.Mode), owner, err)
		}
		return engine.Done("made by " + owner + ", and dead; no add-on needs it, and `kcl rotate credential` replaces it"), nil
	}
	return step
}

// errTrusteeLogin says nothing of the trust, which has not been tried.
var errTrusteeLogin = errors.New("the trustee cannot log in")

// TryCredential logs in with the credential that a cluster has saved, and makes
// a harmless call with it. Any member of the project can do that.
func (p *Project) TryCredential(ctx context.Context, c state.Cluster, other LoginFunc) error {
	saved := c.Credential
	saved.Mode = c.Choices.IdentityMode
	return p.trySaved(ctx, c.Spec.Identity, saved, other)
}

func (p *Project) trySaved(ctx context.Context, id spec.Identity, saved state.Credential, other LoginFunc) (err error) {
	var login *cloud.Login
	switch {
	case saved.Mode == spec.IdentitySupplied:
		login, err = other(ctx, id.Credential)
	case saved.Mode == spec.IdentityTrust && id.Trustee != "":
		if login, err = other(ctx, id.Trustee); err != nil {
			return fmt.Errorf("%w: %w", errTrusteeLogin, err)
		}
		login, err = login.WithTrust(ctx, saved.ID)
	case saved.Secret == "":
		err = errors.New("the state does not hold its secret")
	case saved.Mode == spec.IdentityTrust:
		login, err = p.session.As(ctx, gophercloud.AuthOptions{UserID: saved.TrusteeID, Password: saved.Secret, Scope: &gophercloud.AuthScope{TrustID: saved.ID}})
	default:
		login, err = p.session.As(ctx, gophercloud.AuthOptions{ApplicationCredentialID: saved.ID, ApplicationCredentialSecret: saved.Secret})
	}
	if err != nil {
		return err
	}
	return p.session.Try(ctx, login)
}

// IsDead reports whether an error of TryCredential is the cloud's refusal of the credential.
func IsDead(err error) bool {
	return !failure.Is(err, failure.Transient) && !errors.Is(err, errTrusteeLogin) &&
		slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, cloud.Status(err))
}
