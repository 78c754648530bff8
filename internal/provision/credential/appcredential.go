package credential

import (
	"context"
	"net/http"

	"github.com/gophercloud/gophercloud/v2"
	appcreds "github.com/gophercloud/gophercloud/v2/openstack/identity/v3/applicationcredentials"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

func appCredentialCache(s *cloud.Session) *resource.Cache[appcreds.ApplicationCredential] {
	return &resource.Cache[appcreds.ApplicationCredential]{
		Kind: resource.Kind{Name: "application credential", Service: resource.Keystone},
		List: func(ctx context.Context) ([]appcreds.ApplicationCredential, error) {
			return resource.ListAll(ctx, appcreds.List(s.Identity, s.User.ID, nil), appcreds.ExtractApplicationCredentials)
		},
		Label: func(c appcreds.ApplicationCredential) resource.Label {
			return resource.Label{ID: c.ID, Name: c.Name, Role: c.Name, Owner: credentialOwner(c.Description)}
		},
		Remove: func(ctx context.Context, id string) error { return appcreds.Delete(ctx, s.Identity, s.User.ID, id).Err },
	}
}

// accessRules allow what the cloud controller and the CSI driver need. They do not allow creating or deleting servers, ports, networks or routers.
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
	allow("network", "/**/ports/**", http.MethodPut)
	allow("network", "/**/ports/*/tags/*", http.MethodDelete)
	allow("network", "/**/floatingips**", all[1:]...)
	allow("network", "/**/security-group**", all[1:]...)
	allow("load-balancer", "/**", all...)
	allow("volumev3", "/**", all...)
	allow("block-storage", "/**", all...)
	// Load balancers that terminate TLS keep their certificates in Barbican.
	allow("key-manager", "/**", all...)
	return rules
}

func (b builder) applicationCredential() *engine.Step {
	cache := appCredentialCache(b.session)
	step := b.trustStep("application-credential", "Application credential")
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		found, verdict, err := cache.EnsureOne(ctx, b.owner, credentialName(b.owner, b.slot.get()), func(ctx context.Context) (*appcreds.ApplicationCredential, error) {
			return b.createAppCredential(ctx, accessRules())
		})
		if !verdict.IsDone() {
			return verdict, err
		}
		saved := b.slot.get()
		login, err := b.session.As(ctx, gophercloud.AuthOptions{ApplicationCredentialID: found.ID, ApplicationCredentialSecret: saved.Secret})
		if err != nil {
			return verdict, unusable("application credential", err)
		}
		if err = b.session.Try(ctx, login); err == nil {
			err = b.tryIfNew(ctx, login, found.ID)
		}
		refused := cloud.Status(err) == http.StatusUnauthorized || Refusal(err) != nil
		switch {
		case err == nil:
			return verdict, b.saveCredential(found.ID, "")
		case Refusal(err) != nil && len(found.AccessRules) > 0 && saved.ID == found.ID:
			// The file that turns on the add-on has not been saved, so a plain rotation would not try that service.
			return verdict, failure.New(failure.Failed, "the cluster's application credential has access rules, and %w", err).
				WithFix("Run `kcl rotate credential --no-access-rules`, and then the same command again. %s", AddonOffAdvice(Refusal(err).Service))
		case !refused || len(found.AccessRules) == 0 || saved.ID == found.ID:
			return verdict, unusable("application credential", err)
		}
		// A service that is not set up for access rules refuses every token that has any.
		return engine.Change("replace the credential, as this cloud does not honour access rules", func(ctx context.Context) error {
			if err := b.slot.update(func(c *state.Credential) { c.NoAccessRules = true }); err != nil {
				return err
			}
			return cache.Delete(ctx, found.ID)
		}), nil
	}
	return step
}

func (b builder) createAppCredential(ctx context.Context, rules []appcreds.AccessRule) (*appcreds.ApplicationCredential, error) {
	secret, err := b.slot.saveSecret()
	if err != nil {
		return nil, err
	}
	opts := appcreds.CreateOpts{Name: credentialName(b.owner, b.slot.get()), Description: b.editionTag(b.slot.get()), Secret: secret}
	if !b.slot.get().NoAccessRules {
		opts.AccessRules = rules
	}
	return appcreds.Create(ctx, b.session.Identity, b.session.User.ID, opts).Extract()
}
