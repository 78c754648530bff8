package provision

import (
	"context"
	"fmt"
	"net/http"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Identity is how a cluster gets a credential of its own.
type Identity struct {
	Mode string
	// Why explains the mode to the user.
	Why string

	// other is the trustee, the trustee's maker or the supplied credential.
	other *cloud.Login
	// domainID is set when kcl makes the trustee.
	domainID string
	// kept is set for a credential that this login uses and could not make again.
	kept bool
}

// LoginFunc logs in to another clouds.yaml entry.
type LoginFunc func(ctx context.Context, entry string) (*cloud.Login, error)

// ChooseIdentity settles the mode, and makes sure that the logins it needs work.
func (p *Project) ChooseIdentity(ctx context.Context, id spec.Identity, login LoginFunc) (Identity, error) {
	chosen := Identity{Mode: id.Mode, Why: "as the cluster file says"}
	if id.Mode == spec.IdentityAuto {
		chosen.Mode, chosen.Why = p.bestMode(id)
	}
	var err error
	switch chosen.Mode {
	case spec.IdentityTrust:
		if p.session.Delegated() {
			return chosen, refuse("Log in with a password, or choose another identity.mode.",
				"Keystone lets no login by application credential or trust make a trust")
		}
		err = chosen.loginForTrust(ctx, p.session, id, login)
	case spec.IdentityAppCredential:
		if p.session.Restricted() {
			return chosen, refuse("Log in with a password; or set identity.credential to a clouds.yaml entry for the cluster; or set identity.mode to none.",
				"this login is restricted, so it cannot give the cluster a credential")
		}
	case spec.IdentitySupplied:
		if chosen.other, err = login(ctx, id.Credential); err == nil {
			err = p.trySupplied(ctx, chosen.other)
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

func (p *Project) trySupplied(ctx context.Context, supplied *cloud.Login) error {
	err := p.session.Try(ctx, supplied)
	if err == nil || ctx.Err() != nil || failure.Is(err, failure.Transient) {
		return err
	}
	return refuse("Name an entry that can use the cluster's project.", "%w", err)
}

// bestMode never answers none: where nothing is possible, it names the mode
// whose refusal explains that.
func (p *Project) bestMode(id spec.Identity) (mode, why string) {
	noTrust := "no trustee is set up"
	if id.Trustee != "" || id.TrusteeAdmin != "" {
		if !p.session.Delegated() {
			return spec.IdentityTrust, "a trustee is set up"
		}
		noTrust = "this login cannot make a trust"
	}
	if p.session.Restricted() && id.Credential != "" {
		return spec.IdentitySupplied, "this login cannot delegate"
	}
	return spec.IdentityAppCredential, noTrust
}

func refuse(fix, format string, args ...any) error {
	return failure.New(failure.Refused, format, args...).WithFix("%s", fix)
}

// Credential adds the steps that give the cluster its credential and test it.
// It returns the last of them.
func (b Builder) Credential(id Identity, store *state.Store) *engine.Step {
	if id.kept {
		return b.keptCredential(id, store)
	}
	return b.credential(id, slot{store: store})
}

func (b Builder) credential(id Identity, slot slot) *engine.Step {
	switch id.Mode {
	case spec.IdentityTrust:
		return b.trust(id, slot)
	case spec.IdentityAppCredential:
		return b.applicationCredential(slot)
	}
	step := b.trustStep("credential", "Cloud credential")
	step.Check = func(context.Context) (engine.Verdict, error) {
		switch id.Mode {
		case spec.IdentitySupplied:
			return engine.Done("supplied by " + id.other.Entry.Name), nil
		case spec.IdentityNone:
			return engine.Done("none"), nil
		}
		return engine.Verdict{}, fmt.Errorf("unknown identity.mode %q", id.Mode)
	}
	return step
}

func (b Builder) trustStep(id, title string) *engine.Step {
	return b.Graph.Add(engine.Step{ID: id, Title: title, Phase: PhaseTrust})
}

// saveCredential notes a credential that works, and whose rights it carries.
func (b Builder) saveCredential(slot slot, id, trusteeID string) error {
	if slot.get().ID == id {
		return nil
	}
	return slot.update(func(c *state.Credential) {
		c.ID, c.TrusteeID = id, trusteeID
		c.OwnerID, c.OwnerName = b.session.User.ID, b.session.User.Name
	})
}

func unusable(what string, err error) error {
	if failure.Is(err, failure.Transient) {
		return err
	}
	fix := "Make another with `kcl rotate credential`; its --mode chooses the kind."
	if cloud.Status(err) == http.StatusUnauthorized {
		fix = "The cloud may have this way of logging in turned off. " + fix
	}
	return failure.New(failure.Failed, "the cluster's %s exists but does not work: %w", what, err).WithFix("%s", fix)
}
