package credential

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// builder adds the steps for one credential to a graph.
type builder struct {
	session *cloud.Session
	graph   *engine.Graph
	owner   resource.Owner
	slot    slot
}

// AddSteps adds the steps that create and test the cluster's credential, and returns the last one.
func (m Manager) AddSteps(graph *engine.Graph, id Identity, store *state.Store) *engine.Step {
	b := builder{session: m.Session, graph: graph, owner: resource.OwnerOf(store.Cluster()), slot: slot{store: store}}
	if id.kept {
		return b.keptCredential(id)
	}
	return b.credential(id)
}

// AddNextSteps is AddSteps for the credential that a rotation creates while the old one is still in use.
func (m Manager) AddNextSteps(graph *engine.Graph, id Identity, store *state.Store) *engine.Step {
	return builder{session: m.Session, graph: graph, owner: resource.OwnerOf(store.Cluster()), slot: slot{store: store, next: true}}.credential(id)
}

func (b builder) credential(id Identity) *engine.Step {
	switch id.Mode {
	case spec.IdentityTrust:
		return b.trust(id)
	case spec.IdentityAppCredential:
		return b.applicationCredential()
	}
	step := b.trustStep("credential", "Cloud credential")
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		switch id.Mode {
		case spec.IdentitySupplied:
			err := b.tryIfDue(func(c state.Cluster) error { return Manager{Session: b.session}.TrySupplied(ctx, id, c) })
			return engine.Done("supplied by " + id.other.Entry.Name), err
		case spec.IdentityNone:
			return engine.Done("none"), nil
		}
		return engine.Verdict{}, fmt.Errorf("unknown identity.mode %q", id.Mode)
	}
	return step
}

// keptCredential tests a credential that Keystone hides from this login. Being hidden must not be mistaken for being absent.
func (b builder) keptCredential(id Identity) *engine.Step {
	step := b.trustStep(id.Mode, "Cloud credential")
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		c := b.slot.store.Cluster()
		owner := c.Credential.OwnerName
		m := Manager{Session: b.session, Login: func(context.Context, string) (*cloud.Login, error) { return id.other, nil }}
		switch err := m.Try(ctx, c); {
		case !IsDead(err):
			return engine.Done("created by " + owner), err
		case c.Choices.Addons.Any():
			return engine.Verdict{}, failure.Refuse("Give the cluster one from your own login: `kcl rotate credential`.",
				"the add-ons need the cluster's %s, which %s created, and it no longer works: %w", credentialKind(id.Mode), owner, err)
		}
		return engine.Done("created by " + owner + ", and no longer valid; no add-on needs it, and `kcl rotate credential` replaces it"), nil
	}
	return step
}

func (b builder) trustStep(id, title string) *engine.Step {
	return b.graph.Add(engine.Step{ID: id, Title: title, Phase: provision.PhaseTrust})
}

// saveCredential records a working credential, and the user whose rights it carries.
func (b builder) saveCredential(id, trusteeID string) error {
	if b.slot.get().ID == id {
		return nil
	}
	return b.slot.update(func(c *state.Credential) {
		c.ID, c.TrusteeID = id, trusteeID
		c.OwnerID, c.OwnerName = b.session.User.ID, b.session.User.Name
	})
}

// slot is a credential's place in the state: the one in use, or the next one during a rotation.
type slot struct {
	store *state.Store
	next  bool
	// agent selects the next credential of the agent.
	agent bool
}

func (s slot) in(c *state.Cluster) *state.Credential {
	switch {
	case s.agent:
		return &c.Agent.NextCredential
	case s.next:
		return &c.Rotation.NextCredential
	}
	return &c.Credential
}

func (s slot) get() state.Credential { return *s.in(new(s.store.Cluster())) }

func (s slot) update(edit func(*state.Credential)) error {
	return s.store.Update(func(c *state.Cluster) { edit(s.in(c)) })
}

// saveSecret returns the credential's secret, and saves a new one before it is used. kcl generates the secret
// itself, because Keystone shows one only once, and that reply could be lost.
func (s slot) saveSecret() (string, error) {
	if secret := s.get().Secret; secret != "" {
		return secret, nil
	}
	// The suffix satisfies password rules that require every class of character.
	secret := rand.Text() + rand.Text() + "_aZ9"
	return secret, s.update(func(c *state.Credential) { c.Secret = secret })
}

// Keystone is shared by all projects and regions, so a credential's owner tag also names its cluster's project and region.
const projectSeparator = " in project "

func credentialTag(s *cloud.Session, o resource.Owner) string {
	return strings.TrimSpace(o.Tag() + projectSeparator + s.Project.ID + " " + s.Region)
}

func credentialOwner(description string) resource.Owner {
	tag, _, _ := strings.Cut(description, projectSeparator)
	return resource.ParseOwnerTag(tag)
}

// credentialName differs for each edition, which is one rotation's credential, because names in Keystone must be unique.
func credentialName(o resource.Owner, c state.Credential) string {
	return strings.TrimSuffix(o.UniqueName()+"-"+c.Edition, "-")
}

const editionSeparator = ", edition "

func (b builder) editionTag(c state.Credential) string {
	return strings.TrimSuffix(credentialTag(b.session, b.owner)+editionSeparator+c.Edition, editionSeparator)
}
