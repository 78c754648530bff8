package rotate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/converge"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// credentialRotation gives a cluster a credential from the caller's login.
type credentialRotation struct {
	*maintenance.Task
	identity credential.Identity
	mode     string
}

// Credential plans replacing the cluster's credential: make the next one,
// try it, hand it to the add-ons, and only then revoke the old.
func Credential(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	modes := []string{spec.IdentityTrust, spec.IdentityAppCredential, spec.IdentitySupplied}
	if opts.Mode != "" && !slices.Contains(modes, opts.Mode) {
		return nil, failure.New(failure.BadInput, "there is no --mode %q", opts.Mode).WithFix("Choose one of: %s.", strings.Join(modes, ", "))
	}
	// If the user who began a create has left the project, the create cannot be finished with their credential.
	target.AllowUnfinishedCreate = true
	return begin(ctx, env, "rotate credential", target, func(t *maintenance.Task) error {
		record := t.Store.Cluster()
		r := &credentialRotation{Task: t, mode: cmp.Or(opts.Mode, record.Choices.IdentityMode)}
		switch none := record.Choices.IdentityMode == spec.IdentityNone; {
		case none && r.mode != spec.IdentityNone:
			return failure.New(failure.Refused, "cluster %s was created with no credential, and a rotation adds none", record.Name).WithFix("Leave out --mode.")
		case none && !record.Spec.HasAgent():
			t.Plan.Warn("The cluster has no credential: its identity.mode is none.")
			return nil
		case none:
			return rotateAgentCredential(ctx, t, opts)
		}
		if opts.NoAccessRules && r.mode != spec.IdentityAppCredential && !record.Spec.HasAgent() {
			return failure.New(failure.BadInput, "only an application credential has access rules").WithFix("Leave out --no-access-rules.")
		}
		if err := r.chooseIdentity(ctx); err != nil {
			return err
		}
		works := func() bool {
			return r.isMine(record.Credential, record.Choices.IdentityMode) && (record.Credential.NoAccessRules || !opts.NoAccessRules) &&
				r.Project.Credentials.TryForAddons(ctx, record) == nil
		}
		if isRetry(t, state.CredentialRound, opts, works, func() bool { return r.Project.Credentials.AgentIsUpToDate(ctx, record) }) {
			return nil
		}
		if err := rotateAgentCredential(ctx, t, opts); err != nil {
			return err
		}
		if err := r.begin(opts); err != nil {
			return err
		}
		if err := r.describe(ctx); err != nil {
			return err
		}
		t.Steps.Stage("new-credential", "The new credential", func(context.Context) (*engine.Graph, error) {
			graph := &engine.Graph{}
			if r.Store.Cluster().Rotation.NextCredential.MayExist() {
				r.Project.Credentials.AddNextSteps(graph, r.identity, r.Store)
			}
			return graph, nil
		})
		t.Steps.Step("switch", "The cluster's credential", maintenance.EditState(r.Store, "switch the cluster to the new credential", r.mustSwitch, r.switchCredential))
		updateAddons(t, r.identity)
		t.Steps.Step("revoke", "The old credential", r.Project.Credentials.RevokeOld(r.Store))
		t.Steps.EndRotation("rotated", state.CredentialRound)
		return nil
	})
}

// chooseIdentity makes sure that this login can make the credential, and that the add-ons could use it.
func (r *credentialRotation) chooseIdentity(ctx context.Context) (err error) {
	r.Plan.AddFact("Cloud", fmt.Sprintf("%s, as %s", r.Project.Binding, r.Project.Cloud.User.Name))
	record := r.Store.Cluster()
	wanted := record.Spec.Identity
	wanted.Mode = r.mode
	if r.mode == spec.IdentitySupplied && wanted.Credential == "" || r.mode == spec.IdentityTrust && wanted.Trustee+wanted.TrusteeAdmin == "" {
		return failure.New(failure.Refused, "the cluster's identity names no clouds.yaml entry for the mode %s", r.mode).WithFix("Use --mode %s.", spec.IdentityAppCredential)
	}
	r.identity, err = r.Project.Credentials.Choose(ctx, wanted)
	if err == nil && record.Choices.Addons.Any() {
		_, err = r.Project.Credentials.PodLogin(r.identity, state.Credential{}, record.Choices.Addons.Keystone)
	}
	if err == nil && r.mode == spec.IdentitySupplied {
		err = r.Project.Credentials.TrySupplied(ctx, r.identity, record)
	}
	r.Plan.Warn(r.Project.Credentials.Warnings(r.identity)...)
	if err == nil || ctx.Err() != nil || failure.IsCausedBy(err, failure.Transient) {
		return err
	}
	fix := "Log in with a password."
	if r.mode != spec.IdentityAppCredential {
		fix = "Fix that, or pass --mode " + spec.IdentityAppCredential + ", which needs only your own login."
	}
	return failure.New(failure.Refused, "this login cannot give the cluster a credential (%s): %w", r.mode, err).WithFix("%s", fix)
}

// isMine reports whether a credential has this run's mode and user.
func (r *credentialRotation) isMine(c state.Credential, mode string) bool {
	return mode == r.mode && c.OwnerID == r.Project.Cloud.User.ID
}

// begin records the next credential and its owner before Keystone is asked for it. It resumes with the credential
// of an earlier run, unless that was another user's or of another kind.
func (r *credentialRotation) begin(opts Options) error {
	record := r.Store.Cluster()
	round, next := record.Rotation.Credential.ID, record.Rotation.NextCredential
	if round != "" && (r.isMine(next, next.Mode) || record.Credential.Edition == round && r.isMine(record.Credential, record.Choices.IdentityMode)) {
		r.Plan.AddFact("Rotation", resumed)
		return nil
	}
	return r.Store.Update(func(c *state.Cluster) {
		retire(c, next)
		c.Rotation.Credential.ID, c.Rotation.NextCredential = "", state.Credential{}
		if r.mode != spec.IdentitySupplied {
			user := r.Project.Cloud.User
			c.Rotation.Credential.ID = newRoundID()
			c.Rotation.NextCredential = state.Credential{
				Edition: c.Rotation.Credential.ID, Mode: r.mode, OwnerID: user.ID, OwnerName: user.Name, NoAccessRules: opts.NoAccessRules,
			}
		}
	})
}

// retire puts a credential on the list of those to revoke.
func retire(c *state.Cluster, old state.Credential) {
	if old.MayExist() {
		c.Rotation.OldCredentials = slices.Concat(c.Rotation.OldCredentials, []state.Credential{old})
	}
}

// switchCredential makes the next credential the cluster's. A supplied one is not in the state.
func (r *credentialRotation) switchCredential(c *state.Cluster) {
	c.Credential.Mode = c.Choices.IdentityMode
	retire(c, c.Credential)
	c.Credential, c.Rotation.NextCredential = c.Rotation.NextCredential, state.Credential{}
	c.Credential.Mode, c.Choices.IdentityMode = "", r.mode
	if file := *c.Spec; file.Identity.Mode != spec.IdentityAuto {
		file.Identity.Mode = r.mode
		c.Spec = &file
	}
}

func (r *credentialRotation) mustSwitch(record state.Cluster) bool {
	return record.Rotation.NextCredential.MayExist() || record.Choices.IdentityMode != r.mode
}

// describe adds to the plan what is created, what is revoked, and what cannot be.
func (r *credentialRotation) describe(ctx context.Context) error {
	after := r.Store.Cluster()
	if mode := after.Spec.Identity.Mode; mode != spec.IdentityAuto && mode != r.mode {
		r.Plan.Warn("Set identity.mode to " + r.mode + " in your cluster file too.")
	}
	if r.mode == spec.IdentitySupplied {
		r.Plan.Warn("The credential is the entry " + after.Spec.Identity.Credential + " of clouds.yaml, as it is now. If it had another login before, revoke that yourself after the rotation has finished.")
	} else if after.Choices.IdentityMode == spec.IdentitySupplied {
		r.Plan.Warn("kcl does not revoke the supplied credential.")
	}
	if r.mustSwitch(after) {
		text := "from the entry " + after.Spec.Identity.Credential
		if r.mode != spec.IdentitySupplied {
			text = "with the permissions of " + r.Project.Cloud.User.Name
		}
		r.Plan.AddChanges(plan.Change{Sign: plan.Adds, Subject: strings.ReplaceAll(r.mode, "-", " "), Text: text})
		if addonsAreInstalled(after) {
			r.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "add-ons", Text: "restart with the new credential"})
		}
		r.switchCredential(&after)
	}
	old, err := r.Project.Credentials.FindOld(ctx, after)
	if err != nil {
		return err
	}
	for _, resource := range old.Resources {
		r.Plan.AddChanges(plan.Change{Sign: plan.Removes, Subject: resource.Kind, Text: resource.ID + ", once the new credential works"})
	}
	r.Plan.Warn(old.OutOfReach...)
	return nil
}

func addonsAreInstalled(record state.Cluster) bool {
	return record.Choices.Addons.Any() && (record.IsCreated() || record.Choices.Addons.ConfigDigest != "")
}

// updateAddons adds the stage after which the add-ons run with the state's credential and CA certificate.
func updateAddons(t *maintenance.Task, identity credential.Identity) {
	if !addonsAreInstalled(t.Store.Cluster()) {
		return
	}
	t.Steps.Stage("add-ons", "The add-ons", func(context.Context) (*engine.Graph, error) {
		graph, clients := &engine.Graph{}, t.Cluster.Clients
		installer := converge.AddonInstaller(graph, clients, t.Project, identity)
		installer.API = clients.Kubernetes.EndpointAPI
		installer.BuildCloudConfig()
		return graph, nil
	})
}
