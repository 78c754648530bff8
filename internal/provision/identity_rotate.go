package provision

import (
	"context"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// NextCredential adds the steps that make and test the state's next credential,
// beside the one in use. It returns the last of them.
func (b Builder) NextCredential(id Identity, store *state.Store) *engine.Step {
	return b.credential(id, slot{store: store, next: true})
}

// OldCredentials finds the cluster's credentials, but for the one in use.
func (b Builder) OldCredentials(ctx context.Context, c state.Cluster, login LoginFunc) (*Credentials, error) {
	found, err := b.FindCredentials(ctx, b.Owner, identityOf(c), c.Rotation.OldCredentials, login)
	if err != nil {
		return nil, err
	}
	found.Resources = slices.DeleteFunc(found.Resources, func(r Resource) bool { return r.ID == c.Credential.ID || r.ID == c.Credential.TrusteeID })
	// A trust comes before its trustee, whose removal would take it along.
	slices.Reverse(found.Resources)
	return found, nil
}

func identityOf(c state.Cluster) spec.Identity {
	id := c.Spec.Identity
	id.Mode = c.Choices.IdentityMode
	return id
}

// RevokeOld removes the old credentials that are within reach. The state keeps
// those that remain, without their secrets, so that a delete can name them.
func (b Builder) RevokeOld(store *state.Store, login LoginFunc) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		c := store.Cluster()
		old, err := b.OldCredentials(ctx, c, login)
		if err != nil {
			return engine.Verdict{}, err
		}
		if len(old.Resources) > 0 {
			r := old.Resources[0]
			return engine.Change("revoke the old "+r.Kind+" "+r.ID, func(ctx context.Context) error {
				// Only a credential that works at this moment may be the last.
				if err := b.TryCredential(ctx, c, login); err != nil {
					return unusable("new credential", err)
				}
				return old.revoke(ctx, r)
			}), nil
		}
		var left []state.Credential
		for _, saved := range c.Rotation.OldCredentials {
			if old.reaches(saved, b.session.User.ID) {
				continue
			}
			if _, dead := b.fate(ctx, b.Owner, c.Spec.Identity, saved, login); !dead {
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

func (c *Credentials) revoke(ctx context.Context, r Resource) error {
	switch {
	case c.trusts != nil && r.Kind == c.trusts.kind:
		return c.trusts.delete(ctx, r.ID)
	case c.trustees != nil && r.Kind == c.trustees.kind:
		return c.trustees.delete(ctx, r.ID)
	}
	return c.appCreds.delete(ctx, r.ID)
}
