package provision

import (
	"context"
	"net/http"

	"github.com/gophercloud/gophercloud/v2"
	appcreds "github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/state"
)

func appCredentialShelf(s *cloud.Session) *shelf[appcreds.ApplicationCredential] {
	return &shelf[appcreds.ApplicationCredential]{
		kind: "application credential",
		list: func(ctx context.Context) ([]appcreds.ApplicationCredential, error) {
			return listAll(ctx, appcreds.List(s.Identity, s.User.ID, nil), appcreds.ExtractApplicationCredentials)
		},
		label: func(c appcreds.ApplicationCredential) label {
			return label{id: c.ID, name: c.Name, role: c.Name, owner: credentialOwner(c.Description)}
		},
		remove: func(ctx context.Context, id string) error { return appcreds.Delete(ctx, s.Identity, s.User.ID, id).Err },
	}
}

// accessRules allow what a cloud controller and a volume driver do. Above all,
// they do not allow making or deleting servers, networks or routers.
func accessRules() []appcreds.AccessRule {
	var rules []appcreds.AccessRule
	allow := func(service, path string, methods ...string) {
		for _, method := range methods {
			rules = append(rules, appcreds.AccessRule{Service: service, Path: path, Method: method})
		}
	}
	all := []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete}
	allow("compute", "/**", http.MethodGet)
	allow("compute", "/**/os-volume_attachments", http.MethodPost)
	allow("compute", "/**/os-volume_attachments/*", http.MethodDelete)
	allow("network", "/**", http.MethodGet)
	allow("network", "/**/ports/**", http.MethodPut, http.MethodDelete)
	allow("network", "/**/floatingips**", all[1:]...)
	allow("network", "/**/security-group**", all[1:]...)
	allow("load-balancer", "/**", all...)
	allow("volumev3", "/**", all...)
	allow("block-storage", "/**", all...)
	// Load balancers that end TLS have their certificates in Barbican.
	allow("key-manager", "/**", all...)
	return rules
}

func (b Builder) applicationCredential(slot slot) *engine.Step {
	shelf := appCredentialShelf(b.session)
	step := b.trustStep("application-credential", "Application credential")
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		found, verdict, err := shelf.one(ctx, b.Owner, b.Owner.credentialName(slot.get()), func(ctx context.Context) (*appcreds.ApplicationCredential, error) {
			return b.createAppCredential(ctx, slot)
		})
		if !verdict.IsDone() {
			return verdict, err
		}
		saved := slot.get()
		login, err := b.session.As(ctx, gophercloud.AuthOptions{ApplicationCredentialID: found.ID, ApplicationCredentialSecret: saved.Secret})
		if err != nil {
			return verdict, unusable("application credential", err)
		}
		switch err := b.session.Try(ctx, login); {
		case err == nil:
			return verdict, b.saveCredential(slot, found.ID, "")
		case cloud.Status(err) != http.StatusUnauthorized || len(found.AccessRules) == 0 || saved.ID == found.ID:
			return verdict, unusable("application credential", err)
		}
		// A service that is not set up for access rules refuses every token that has any.
		return engine.Change("replace the credential, as this cloud does not honour access rules", func(ctx context.Context) error {
			if err := slot.update(func(c *state.Credential) { c.NoAccessRules = true }); err != nil {
				return err
			}
			return shelf.delete(ctx, found.ID)
		}), nil
	}
	return step
}

func (b Builder) createAppCredential(ctx context.Context, slot slot) (*appcreds.ApplicationCredential, error) {
	secret, err := slot.saveSecret()
	if err != nil {
		return nil, err
	}
	opts := appcreds.CreateOpts{Name: b.Owner.credentialName(slot.get()), Description: b.editionMark(slot.get()), Secret: secret}
	if !slot.get().NoAccessRules {
		opts.AccessRules = accessRules()
	}
	return appcreds.Create(ctx, b.session.Identity, b.session.User.ID, opts).Extract()
}
