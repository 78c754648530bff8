// Package credential gives a cluster its own Keystone credential: a trust, an application credential or
// a supplied login. It also finds, tests and revokes such credentials.
package credential

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/gophercloud/gophercloud/v2"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Manager chooses, tests, finds and revokes the credentials of the clusters in one project.
type Manager struct {
	Session *cloud.Session
	// Login logs in to another clouds.yaml entry.
	Login func(ctx context.Context, entry string) (*cloud.Login, error)
}

// Identity is how a cluster gets a credential of its own.
type Identity struct {
	Mode string
	// Why explains the mode to the user.
	Why string

	// other is the login of the trustee, of the administrator who creates the trustee, or of the supplied credential.
	other *cloud.Login
	// domainID is set if kcl creates the trustee.
	domainID string
	// kept is set for an existing credential that this login uses but could not create again.
	kept bool
}

// Choose settles the mode, and makes sure that the logins it needs work.
func (m Manager) Choose(ctx context.Context, id spec.Identity) (Identity, error) {
	chosen := Identity{Mode: id.Mode, Why: "as the cluster file says"}
	if id.Mode == spec.IdentityAuto {
		chosen.Mode, chosen.Why = m.bestMode(id)
	}
	var err error
	switch chosen.Mode {
	case spec.IdentityTrust:
		if m.Session.Delegated() {
			return chosen, failure.Refuse("Log in with a password, or choose another identity.mode.",
				"Keystone does not allow a login with an application credential or a trust to create a trust")
		}
		err = chosen.loginForTrust(ctx, m, id)
	case spec.IdentityAppCredential:
		if m.Session.Restricted() {
			return chosen, failure.Refuse("Log in with a password; or set identity.credential to a clouds.yaml entry for the cluster; or set identity.mode to none.",
				"this login is restricted, so it cannot give the cluster a credential")
		}
	case spec.IdentitySupplied:
		if chosen.other, err = m.Login(ctx, id.Credential); err == nil {
			err = m.trySupplied(ctx, chosen.other)
		}
		if err != nil {
			err = fmt.Errorf("identity.credential %s: %w", id.Credential, err)
		}
	case spec.IdentityNone:
	default:
		err = fmt.Errorf("unknown identity.mode %q", chosen.Mode)
	}
	return chosen, err
}

func (m Manager) trySupplied(ctx context.Context, supplied *cloud.Login) error {
	err := m.Session.Try(ctx, supplied)
	if err == nil || ctx.Err() != nil || failure.Is(err, failure.Transient) {
		return err
	}
	return failure.Refuse("Name an entry that can use the cluster's project.", "%w", err)
}

// bestMode never returns the mode none. If no mode is possible, it returns the one whose refusal explains why.
func (m Manager) bestMode(id spec.Identity) (mode, why string) {
	noTrust := "no trustee is set up"
	if id.Trustee != "" || id.TrusteeAdmin != "" {
		if !m.Session.Delegated() {
			return spec.IdentityTrust, "a trustee is set up"
		}
		noTrust = "this login cannot create a trust"
	}
	if m.Session.Restricted() && id.Credential != "" {
		return spec.IdentitySupplied, "this login cannot delegate"
	}
	return spec.IdentityAppCredential, noTrust
}

// Resume is Choose for a cluster that may already have its credential. Any member can use an existing
// credential, even with a login that could not create one.
func (m Manager) Resume(ctx context.Context, id spec.Identity, c state.Cluster) (Identity, error) {
	if c.Credential.ID == "" || id.Mode != c.Choices.IdentityMode {
		return m.Choose(ctx, id)
	}
	if c.Credential.OwnerID == m.Session.User.ID {
		if chosen, err := m.Choose(ctx, id); err == nil || ctx.Err() != nil || failure.IsCausedBy(err, failure.Transient) {
			return chosen, err
		}
	}
	kept := Identity{Mode: id.Mode, Why: "created by " + c.Credential.OwnerName, kept: true}
	if id.Mode != spec.IdentityTrust || id.Trustee == "" {
		return kept, nil
	}
	// The state does not hold the password of a trustee that kcl did not create.
	err := kept.loginForTrust(ctx, m, id)
	return kept, err
}

// errTrusteeLogin means that the trust itself has not been tested.
var errTrusteeLogin = errors.New("the trustee cannot log in")

// Try logs in with the credential that a cluster has saved, and makes
// a harmless call with it. Any member of the project can do that.
func (m Manager) Try(ctx context.Context, c state.Cluster) error {
	saved := c.Credential
	saved.Mode = c.Choices.IdentityMode
	return m.trySaved(ctx, c.Spec.Identity, saved)
}

func (m Manager) trySaved(ctx context.Context, id spec.Identity, saved state.Credential) error {
	_, err := m.workingLogin(ctx, id, saved)
	return err
}

// workingLogin logs in with a saved credential, and tests it on Nova and Neutron.
func (m Manager) workingLogin(ctx context.Context, id spec.Identity, saved state.Credential) (login *cloud.Login, err error) {
	switch {
	case saved.Mode == spec.IdentitySupplied:
		login, err = m.Login(ctx, id.Credential)
	case saved.Mode == spec.IdentityTrust && id.Trustee != "":
		if login, err = m.Login(ctx, id.Trustee); err != nil {
			return nil, fmt.Errorf("%w: %w", errTrusteeLogin, err)
		}
		login, err = login.WithTrust(ctx, saved.ID)
	case saved.Secret == "":
		err = errors.New("the state does not hold its secret")
	case saved.Mode == spec.IdentityTrust:
		login, err = m.Session.As(ctx, gophercloud.AuthOptions{UserID: saved.TrusteeID, Password: saved.Secret, Scope: &gophercloud.AuthScope{TrustID: saved.ID}})
	default:
		login, err = m.Session.As(ctx, gophercloud.AuthOptions{ApplicationCredentialID: saved.ID, ApplicationCredentialSecret: saved.Secret})
	}
	if err != nil {
		return nil, err
	}
	return login, m.Session.Try(ctx, login)
}

// IsDead reports whether an error from Try means that the cloud refuses the credential.
func IsDead(err error) bool {
	return !failure.Is(err, failure.Transient) && !errors.Is(err, errTrusteeLogin) &&
		slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound}, cloud.Status(err))
}

func unusable(what string, err error) error {
	if failure.Is(err, failure.Transient) {
		return err
	}
	fix := "Create a new credential with `kcl rotate credential`; its --mode chooses the kind."
	if refusal := Refusal(err); refusal != nil {
		fix += " " + AddonOffAdvice(refusal.Service)
	} else if cloud.Status(err) == http.StatusUnauthorized {
		fix = "The cloud may have this authentication method turned off. " + fix
	}
	return failure.New(failure.Failed, "the cluster's %s exists but does not work: %w", what, err).WithFix("%s", fix)
}
