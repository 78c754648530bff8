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

// CloudReport says who a login is, and what its project can have.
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

// CheckCloud logs in and looks around. It changes nothing.
func CheckCloud(ctx context.Context, env session.Env) (r CloudReport, err error) {
	site, err := env.LogIn(ctx)
	if err != nil {
		return r, err
	}
	session := site.Cloud
	r = CloudReport{Cloud: session.Entry.Name, AuthURL: session.AuthURL(), Region: session.Region, User: session.User, Project: session.Project, Methods: session.Methods}
	for _, role := range session.Roles {
		r.Roles = append(r.Roles, role.Name)
	}
	if r.Features, err = choose.ReadFeatures(ctx, site.Inventory); err != nil {
		return r, err
	}
	if r.Clusters, err = site.ClusterNames(ctx); err != nil {
		return r, err
	}
	if session.Entry.Insecure() {
		r.Problems = append(r.Problems, "clouds.yaml switches off the check of the cloud's certificates.")
	}
	identity, err := defaultIdentity(ctx, env, site)
	if err != nil {
		r.Problems = append(r.Problems, strings.TrimSpace(err.Error()+". "+failure.Describe(err).Fix))
	} else {
		r.Credential = identity.Mode + ", " + identity.Why
	}
	return r, ctx.Err()
}

// defaultIdentity is that of the smallest cluster file, so it tries the site's defaults too.
func defaultIdentity(ctx context.Context, env session.Env, site *session.Project) (credential.Identity, error) {
	file, err := preflight.ResolveAnswers(env, preflight.Answers{}, site.Cloud.Entry)
	if err != nil {
		return credential.Identity{}, err
	}
	identity, err := site.Credentials.Choose(ctx, file.Identity)
	if file.Identity.Mode != spec.IdentityAuto {
		identity.Why = "as the site's defaults say"
	}
	return identity, err
}
