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
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// credentialRotation gives a cluster a credential from the caller's login.
type credentialRotation struct {
	*maintenance.Task
	site *session.Project
	mode string
}

// Credential plans replacing the cluster's credential: make the next one,
// try it, hand it to the add-ons, and only then revoke the old.
func Credential(ctx context.Context, env session.Env, target operation.Target, opts Options) (*operation.Operation, error) {
	modes := []string{spec.IdentityTrust, spec.IdentityAppCredential, spec.IdentitySupplied}
	if opts.Mode != "" && !slices.Contains(modes, opts.Mode) {
		return nil, failure.New(failure.BadInput, "there is no --mode %q", opts.Mode).WithFix("Choose one of: %s.", strings.Join(modes, ", "))
	}
	// A create that its author has left cannot be finished with their credential.
	target.AllowUnfinishedCreate = true
	// A restore may need this rotation in order to finish.
	target.AllowDuringRestore = true
	return maintenance.Begin(ctx, env, "rotate credential", target, func(c *maintenance.Task) error {
		record := c.Store.Cluster()
		r := credentialRotation{Task: c, mode: cmp.Or(opts.Mode, record.Choices.IdentityMode)}
		if record.Choices.IdentityMode == spec.IdentityNone {
			return r.none()
		}
		if err := r.logIn(ctx); err != nil {
			return err
		}
		if isRetry(r.Task, state.CredentialRound, opts) && r.isMine(record.Credential, record.Choices.IdentityMode) && r.site.Credentials.Try(ctx, record) == nil {
			tellRetry(r.Task, state.CredentialRound)
			return nil
		}
		return r.build(ctx)
	})
}

func (r *credentialRotation) none() error {
	if r.mode != spec.IdentityNone {
		return failure.New(failure.Refused, "cluster %s was made with no credential, and a rotation adds none", r.Plan.Cluster).WithFix("Leave out --mode.")
	}
	r.Plan.Warn("The cluster has no credential: its identity.mode is none.")
	return nil
}

// logIn makes sure that this login can make the credential, and that the add-ons could use it.
func (r *credentialRotation) logIn(ctx context.Context) (err error) {
	if r.site, err = r.Cluster.LogIn(ctx); err != nil {
		return err
	}
	r.Plan.AddFact("Cloud", fmt.Sprintf("%s, as %s", r.site.Binding, r.site.Cloud.User.Name))
	record := r.Store.Cluster()
	wanted := record.Spec.Identity
	wanted.Mode = r.mode
	if r.mode == spec.IdentitySupplied && wanted.Credential == "" || r.mode == spec.IdentityTrust && wanted.Trustee+wanted.TrusteeAdmin == "" {
		return failure.New(failure.Refused, "the cluster's identity names no clouds.yaml entry for the mode %s", r.mode).WithFix("Use --mode %s.", spec.IdentityAppCredential)
	}
	identity, err := r.site.Credentials.Choose(ctx, wanted)
	if err == nil && record.Choices.Addons.Any() {
		_, err = r.site.Credentials.PodLogin(identity, state.Credential{}, record.Choices.Addons.Keystone)
	}
	if err == nil || ctx.Err() != nil || failure.IsCausedBy(err, failure.Transient) {
		r.Preflight = &preflight.Result{Site: r.site, Identity: identity}
		return err
	}
	fix := "Log in with a password."
	if r.mode != spec.IdentityAppCredential {
		fix = "Mend that, or pass --mode " + spec.IdentityAppCredential + ", which needs only your own login."
	}
	return failure.New(failure.Refused, "this login cannot give the cluster a credential (%s): %w", r.mode, err).WithFix("%s", fix)
}

// isMine reports whether a credential is such as this run would make.
func (r *credentialRotation) isMine(c state.Credential, mode string) bool {
	return mode == r.mode && c.OwnerID == r.site.Cloud.User.ID
}

func (r *credentialRotation) build(ctx context.Context) error {
	if err := r.begin(); err != nil {
		return err
	}
	if err := r.describe(ctx); err != nil {
		return err
	}
	r.Steps.Stage("new-credential", "The new credential", func(context.Context) (*engine.Graph, error) {
		graph := &engine.Graph{}
		if r.Store.Cluster().Rotation.NextCredential.MayExist() {
			r.site.Credentials.AddNextSteps(graph, r.Preflight.Identity, r.Store)
		}
		return graph, nil
	})
	r.Steps.Step("switch", "The cluster's credential", r.switched)
	followCloud(r.Task)
	r.Steps.Step("revoke", "The old credential", r.site.Credentials.RevokeOld(r.Store))
	r.Steps.Step("rotated", "Rotation", maintenance.RoundIsClosed(r.Task, state.CredentialRound))
	return nil
}

// begin notes the next credential, and whose it will be, before Keystone hears of it. It goes
// on with that of an earlier run, unless that was another member's or of another kind.
func (r *credentialRotation) begin() error {
	record := r.Store.Cluster()
	round, next := record.Rotation.Credential.ID, record.Rotation.NextCredential
	if round != "" && (r.isMine(next, next.Mode) || record.Credential.Edition == round && r.isMine(record.Credential, record.Choices.IdentityMode)) {
		r.Plan.AddFact("Rotation", "goes on where an earlier run stopped")
		return nil
	}
	return r.Store.Update(func(c *state.Cluster) {
		retire(c, next)
		c.Rotation.Credential.ID, c.Rotation.NextCredential = "", state.Credential{}
		if r.mode != spec.IdentitySupplied {
			user := r.site.Cloud.User
			c.Rotation.Credential.ID = newRoundID()
			c.Rotation.NextCredential = state.Credential{Edition: c.Rotation.Credential.ID, Mode: r.mode, OwnerID: user.ID, OwnerName: user.Name}
		}
	})
}

func retire(c *state.Cluster, credential state.Credential) {
	if credential.MayExist() {
		c.Rotation.OldCredentials = slices.Concat(c.Rotation.OldCredentials, []state.Credential{credential})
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

func (r *credentialRotation) mustSwitch() bool {
	record := r.Store.Cluster()
	return record.Rotation.NextCredential.MayExist() || record.Choices.IdentityMode != r.mode
}

func (r *credentialRotation) switched(context.Context) (engine.Verdict, error) {
	if !r.mustSwitch() {
		return engine.Done(""), nil
	}
	return engine.Change("make the new credential the cluster's", func(context.Context) error { return r.Store.Update(r.switchCredential) }), nil
}

// describe tells the plan what is made, what is revoked, and what cannot be.
func (r *credentialRotation) describe(ctx context.Context) error {
	after := r.Store.Cluster()
	if mode := after.Spec.Identity.Mode; mode != spec.IdentityAuto && mode != r.mode {
		r.Plan.Warn("Set identity.mode to " + r.mode + " in your cluster file too.")
	}
	if r.mode == spec.IdentitySupplied {
		r.Plan.Warn("The credential is the entry " + after.Spec.Identity.Credential + " of clouds.yaml, as it is now. If it had another login before, revoke that yourself once this has ended.")
	} else if after.Choices.IdentityMode == spec.IdentitySupplied {
		r.Plan.Warn("The supplied credential is not kcl's to revoke.")
	}
	if r.mustSwitch() {
		text := "from the entry " + after.Spec.Identity.Credential
		if r.mode != spec.IdentitySupplied {
			text = "with the rights of " + r.site.Cloud.User.Name
		}
		r.Plan.AddChanges(plan.Change{Sign: plan.Adds, Subject: strings.ReplaceAll(r.mode, "-", " "), Text: text})
		if addonsAreInstalled(r.Task) {
			r.Plan.AddChanges(plan.Change{Sign: plan.Alters, Subject: "add-ons", Text: "restart with the new credential"})
		}
		r.switchCredential(&after)
	}
	old, err := r.site.Credentials.FindOld(ctx, after)
	if err != nil {
		return err
	}
	for _, resource := range old.Resources {
		r.Plan.AddChanges(plan.Change{Sign: plan.Removes, Subject: resource.Kind, Text: resource.ID + ", once the new credential works"})
	}
	r.Plan.Warn(old.OutOfReach...)
	return nil
}

func addonsAreInstalled(c *maintenance.Task) bool {
	record := c.Store.Cluster()
	return record.Choices.Addons.Any() && (record.IsCreated() || record.Choices.Addons.ConfigDigest != "")
}

// followCloud adds the stage after which the add-ons run with the state's credential and authority.
func followCloud(c *maintenance.Task) {
	if !addonsAreInstalled(c) {
		return
	}
	c.Steps.Stage("add-ons", "The add-ons", func(context.Context) (*engine.Graph, error) {
		all := converge.NewBuilder(c.Preflight, c.Cluster.Clients)
		all.Clients.Kubernetes.UpdateCloudConfig(converge.AddonSettings(all))
		return all.Graph, nil
	})
}
