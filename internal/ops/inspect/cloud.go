// Package inspect answers read-only questions that need no connection to a node: `kcl cloud check`, `kcl config`,
// `kcl versions` and shell completion.
package inspect

import (
	"context"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
)

// CloudReport describes a login, and what the cloud offers its project.
type CloudReport struct {
	Cloud   string      `json:"cloud"`
	AuthURL string      `json:"authURL"`
	Region  string      `json:"region"`
	User    cloud.Named `json:"user"`
	Project cloud.Named `json:"project"`
	Roles   []string    `json:"roles"`
	Methods []string    `json:"methods"`
	// Credential is the kind that a new cluster would get, and why. It is empty if it could get none.
	Credential string `json:"credential"`
	choose.Features
	Clusters []string `json:"clusters"`
}

// CheckCloud logs in and reads what the cloud offers. It changes nothing.
func CheckCloud(ctx context.Context, env session.Env) (r CloudReport, err error) {
	project, err := env.LogIn(ctx)
	if err != nil {
		return r, err
	}
	login := project.Cloud
	r = CloudReport{Cloud: login.Entry.Name, AuthURL: login.AuthURL(), Region: login.Region, User: login.User.Named, Project: login.Project, Methods: login.Methods}
	for _, role := range login.Roles {
		r.Roles = append(r.Roles, role.Name)
	}
	if r.Features, err = choose.ReadFeatures(ctx, project.Inventory); err != nil {
		return r, err
	}
	if r.Clusters, err = project.ClusterNames(ctx); err != nil {
		return r, err
	}
	if login.Entry.Insecure() {
		r.Problems = append(r.Problems, "clouds.yaml turns off verification of the cloud's certificates.")
	}
	identity, err := defaultIdentity(ctx, env, project)
	if err != nil {
		r.Problems = append(r.Problems, strings.TrimSpace(err.Error()+". "+failure.Describe(err).Fix))
	} else {
		r.Credential = identity.Mode + ", " + identity.Why
	}
	return r, ctx.Err()
}

// defaultIdentity returns the identity that a minimal cluster file would get, so it also tests the site's defaults.
func defaultIdentity(ctx context.Context, env session.Env, project *session.Project) (credential.Identity, error) {
	file, err := preflight.ResolveAnswers(env, preflight.Answers{}, project.Cloud.Entry)
	if err != nil {
		return credential.Identity{}, err
	}
	identity, err := project.Credentials.Choose(ctx, file.Identity)
	if file.Identity.Mode != spec.IdentityAuto {
		identity.Why = "as the site's defaults say"
	}
	return identity, err
}
