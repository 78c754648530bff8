package credential

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	appcreds "github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// agentEdition begins the edition of each of the agent's credentials, which tells them from those of the add-ons.
const agentEdition = "agent-"

// agentFix says how to give the agent a credential that works.
const agentFix = "Log in with a password, or set agent.credential to a clouds.yaml entry that has an application credential for the agent."

// agentAccessRules allow what adding, rebooting and removing workers takes. They allow no change to a network,
// a router, a security group, a load balancer or an image. Keystone cannot limit a rule to one cluster's resources.
func agentAccessRules() (rules []appcreds.AccessRule) {
	allow := func(service, method string, paths ...string) {
		for _, path := range paths {
			rules = append(rules, appcreds.AccessRule{Service: service, Path: "/**" + path, Method: method})
		}
	}
	for _, service := range []string{"compute", "network", "image", "load-balancer", "volumev3", "block-storage"} {
		allow(service, http.MethodGet, "")
	}
	allow("compute", http.MethodPost, "/servers", "/servers/*/action", "/servers/*/metadata", "/servers/*/os-volume_attachments", "/os-server-groups")
	allow("compute", http.MethodDelete, "/servers/*", "/servers/*/os-volume_attachments/*", "/os-server-groups/*")
	allow("network", http.MethodPost, "/ports", "/floatingips")
	allow("network", http.MethodPut, "/ports/*", "/floatingips/*")
	allow("network", http.MethodDelete, "/ports/*", "/floatingips/*")
	for _, service := range []string{"volumev3", "block-storage"} {
		allow(service, http.MethodPost, "/volumes")
		allow(service, http.MethodDelete, "/volumes/*")
	}
	return rules
}

// SuppliedForAgent reads and tests the application credential of a clouds.yaml entry.
func (m Manager) SuppliedForAgent(ctx context.Context, entry string) (state.Credential, error) {
	login, err := m.Login(ctx, entry)
	if err != nil {
		return state.Credential{}, err
	}
	const fix = "Create one for the agent alone, with `openstack application credential create`, and put it in that entry."
	found, err := login.Credentials()
	switch own := m.Session.ApplicationCredential; {
	case err != nil || login.ApplicationCredential == nil:
		return state.Credential{}, failure.Refuse(fix, "the entry %s does not log in with an application credential", entry)
	case own != nil && own.ID == login.ApplicationCredential.ID:
		return state.Credential{}, failure.Refuse(fix, "the entry %s has your own login, which never leaves this machine", entry)
	}
	supplied := state.Credential{Mode: spec.IdentitySupplied, ID: login.ApplicationCredential.ID, Secret: found.CredentialSecret, OwnerName: login.User.Name}
	return supplied, m.trySupplied(ctx, login)
}

// GiveToAgent makes a credential the agent's, and puts the one that it replaces on the list of those to revoke.
func GiveToAgent(c *state.Cluster, credential state.Credential) {
	for _, old := range []state.Credential{c.Agent.Credential, c.Agent.NextCredential} {
		if old.MayExist() && old.Mode != spec.IdentitySupplied && old.Edition != credential.Edition {
			c.Agent.OldCredentials = slices.Concat(c.Agent.OldCredentials, []state.Credential{old})
		}
	}
	c.Agent.Credential, c.Agent.NextCredential = credential, state.Credential{}
}

// RenewForAgent records that the agent is to get a new credential from this login, unless that is recorded already.
func (m Manager) RenewForAgent(c *state.Cluster, noAccessRules bool) {
	next, user := c.Agent.NextCredential, m.Session.User
	if next.OwnerID == user.ID && next.NoAccessRules == noAccessRules {
		return
	}
	GiveToAgent(c, c.Agent.Credential)
	c.Agent.NextCredential = state.Credential{
		Edition: agentEdition + resource.NewID()[:8], Mode: spec.IdentityAppCredential, OwnerID: user.ID, OwnerName: user.Name, NoAccessRules: noAccessRules,
	}
}

// AgentIsUpToDate reports whether the cluster has no agent, or one whose credential is this login's and works.
func (m Manager) AgentIsUpToDate(ctx context.Context, c state.Cluster) bool {
	have := c.Agent.Credential
	return !c.Spec.HasAgent() || have.OwnerID == m.Session.User.ID && !c.Agent.NextCredential.MayExist() && m.trySaved(ctx, spec.Identity{}, have) == nil
}

// AgentStep returns the step after which the agent has one working credential, or none if the cluster has no agent.
func (m Manager) AgentStep(store *state.Store) engine.Step {
	a := agentCredential{
		Manager: m, store: store, cache: appCredentialCache(m.Session),
		next: builder{session: m.Session, owner: resource.OwnerOf(store.Cluster()), slot: slot{store: store, next: true, agent: true}},
	}
	return engine.Step{ID: "agent-credential", Title: "The agent's credential", Phase: provision.PhaseTrust, Check: a.check}
}

type agentCredential struct {
	Manager
	store *state.Store
	cache *resource.Cache[appcreds.ApplicationCredential]
	next  builder
}

func (a agentCredential) check(ctx context.Context) (engine.Verdict, error) {
	c := a.store.Cluster()
	have, next := c.Agent.Credential, c.Agent.NextCredential
	switch wantsOwn := c.Spec.Agent.Credential == ""; {
	case !c.Spec.HasAgent() && (have.MayExist() || next.MayExist()):
		return a.edit("withdraw the agent's credential", func(c *state.Cluster) { GiveToAgent(c, state.Credential{}) }), nil
	case !c.Spec.HasAgent() || !wantsOwn || a.Session.Restricted():
		return a.oldRevoked(ctx)
	case next.OwnerID == a.Session.User.ID:
		return a.created(ctx, next)
	case have.Mode != spec.IdentityAppCredential:
		return a.renew("give the agent an application credential", false), nil
	}
	switch err := a.try(ctx, have); {
	case Refusal(err) != nil && !have.NoAccessRules:
		return a.renew("replace the agent's credential, as a service that it now needs does not honour access rules", true), nil
	case IsDead(err):
		// Only the agent needs it, so this must not stop a repair.
		return engine.Done("it no longer works, and `kcl rotate credential` replaces it"), nil
	case err != nil:
		return engine.Verdict{}, err
	}
	return a.oldRevoked(ctx)
}

func (a agentCredential) edit(summary string, edit func(*state.Cluster)) engine.Verdict {
	return engine.Change(summary, func(context.Context) error { return a.store.Update(edit) })
}

func (a agentCredential) renew(summary string, noAccessRules bool) engine.Verdict {
	return a.edit(summary, func(c *state.Cluster) { a.RenewForAgent(c, noAccessRules) })
}

// created creates the next credential, and makes it the agent's once it works.
func (a agentCredential) created(ctx context.Context, next state.Credential) (engine.Verdict, error) {
	found, verdict, err := a.cache.EnsureOne(ctx, a.next.owner, credentialName(a.next.owner, next), func(ctx context.Context) (*appcreds.ApplicationCredential, error) {
		return a.next.createAppCredential(ctx, agentAccessRules())
	})
	if !verdict.IsDone() {
		return verdict, err
	}
	next.ID = found.ID
	switch err := a.try(ctx, next); {
	case err == nil:
		return a.edit("send the credential to the agent", func(c *state.Cluster) { GiveToAgent(c, next) }), nil
	case !next.NoAccessRules && (cloud.Status(err) == http.StatusUnauthorized || Refusal(err) != nil):
		return a.renew("replace the agent's credential, as this cloud does not honour access rules", true), ctx.Err()
	case failure.Is(err, failure.Transient):
		return verdict, err
	default:
		return verdict, failure.New(failure.Failed, "the agent's application credential exists but does not work: %w", err).
			WithFix("The agent needs a cloud that accepts application credentials. Ask the cloud's operator, or remove autoscale and autoRepair.")
	}
}

// try tests a credential on each service that the agent calls.
func (a agentCredential) try(ctx context.Context, c state.Credential) error {
	login, err := a.Session.As(ctx, gophercloud.AuthOptions{ApplicationCredentialID: c.ID, ApplicationCredentialSecret: c.Secret})
	if err != nil {
		return err
	}
	if err := a.Session.Try(ctx, login); err != nil {
		return err
	}
	// Nova reads the image with the token of whoever creates a server.
	services := []cloud.Service{cloud.Glance, cloud.Octavia}
	if mayHaveVolumes(a.store.Cluster()) {
		services = append(services, cloud.Cinder)
	}
	for _, service := range services {
		if err := a.Session.TryService(ctx, login, service); err != nil {
			return err
		}
	}
	return nil
}

// mayHaveVolumes also counts the pools that have no node yet.
func mayHaveVolumes(c state.Cluster) bool {
	return c.HasVolumes() || slices.ContainsFunc(c.Spec.Pools(), func(p spec.Pool) bool { return len(p.Volumes) > 0 || c.Choices.BuildOf(p).VolumeSize > 0 })
}

// oldRevoked deletes the former credentials that this login can delete. The state keeps the others, so that `kcl delete` can name them.
func (a agentCredential) oldRevoked(ctx context.Context) (engine.Verdict, error) {
	var notes []string
	for _, old := range a.store.Cluster().Agent.OldCredentials {
		forget := a.edit("forget the agent's former credential "+old.Edition, func(c *state.Cluster) {
			c.Agent.OldCredentials = slices.DeleteFunc(slices.Clone(c.Agent.OldCredentials), func(other state.Credential) bool { return other == old })
		})
		if old.OwnerID != a.Session.User.ID || a.Session.Restricted() {
			note, dead := a.fate(ctx, a.next.owner, spec.Identity{}, old)
			if dead {
				return forget, nil
			}
			notes = append(notes, note)
			continue
		}
		found, err := a.cache.Select(ctx, func(l resource.Label) bool { return l.Owner == a.next.owner && l.Role == credentialName(l.Owner, old) })
		if err != nil || len(found) == 0 {
			return forget, err
		}
		return engine.Change("revoke the agent's former credential "+found[0].ID, func(ctx context.Context) error { return a.cache.Delete(ctx, found[0].ID) }), nil
	}
	return engine.Done(strings.Join(notes, " ")), nil
}

// CheckCanGiveToAgent returns an error if this login cannot create a credential.
func (m Manager) CheckCanGiveToAgent() error {
	if m.Session.Restricted() {
		return failure.Refuse(agentFix, "this login is restricted, so it cannot give the agent a credential")
	}
	return nil
}
