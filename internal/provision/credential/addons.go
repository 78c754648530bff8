package credential

import (
	"context"
	"errors"
	"slices"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// addonServices lists the services, other than Nova and Neutron, that the cluster's add-ons call.
func addonServices(c state.Cluster) (services []cloud.Service) {
	on := c.Choices.Addons
	if on.CinderCSI {
		services = append(services, cloud.Cinder)
	}
	if on.Ingress || c.HasServiceBalancers() {
		services = append(services, cloud.Octavia)
	}
	if on.Ingress {
		services = append(services, cloud.Barbican)
	}
	return services
}

// NeedsMoreServices reports whether the add-ons call a service after a change that they did not call before it.
func NeedsMoreServices(before, after state.Cluster) bool {
	return slices.ContainsFunc(addonServices(after), func(s cloud.Service) bool { return !slices.Contains(addonServices(before), s) })
}

// tryAddonServices tests a login on each service that the cluster's add-ons call. Their pods would start even if it were refused.
func tryAddonServices(ctx context.Context, session *cloud.Session, login *cloud.Login, c state.Cluster) error {
	for _, service := range addonServices(c) {
		if err := session.TryService(ctx, login, service); err != nil {
			return err
		}
	}
	return nil
}

// TryForAddons is Try, and also tests the credential on each service that the cluster's add-ons call.
func (m Manager) TryForAddons(ctx context.Context, c state.Cluster) error {
	saved := c.Credential
	saved.Mode = c.Choices.IdentityMode
	login, err := m.workingLogin(ctx, c.Spec.Identity, saved)
	if err != nil {
		return err
	}
	return tryAddonServices(ctx, m.Session, login, c)
}

// tryIfNew tests a credential on the add-ons' services, unless a running cluster uses it for them already. A refusal must not
// block the repair of such a cluster, so doctor reports it instead.
func (b builder) tryIfNew(ctx context.Context, login *cloud.Login, id string) error {
	if c := b.slot.store.Cluster(); b.slot.next || c.Credential.ID != id {
		return tryAddonServices(ctx, b.session, login, c)
	}
	return b.tryIfDue(func(c state.Cluster) error { return tryAddonServices(ctx, b.session, login, c) })
}

// tryIfDue runs a test of the credential that is in use, during the create and until it has passed for the add-ons that are new.
func (b builder) tryIfDue(try func(state.Cluster) error) error {
	c := b.slot.store.Cluster()
	due := c.Choices.Addons.CredentialTestDue
	if c.IsCreated() && !due {
		return nil
	}
	if err := try(c); err != nil || !due {
		return err
	}
	return b.slot.store.Update(func(c *state.Cluster) { c.Choices.Addons.CredentialTestDue = false })
}

// Refusal returns the error, if it means that one service refuses a credential that the others accept, and otherwise nil.
func Refusal(err error) *cloud.ServiceRefusalError {
	refusal, _ := errors.AsType[*cloud.ServiceRefusalError](err)
	return refusal
}

// AddonOffAdvice says how a cluster can do without a service.
func AddonOffAdvice(service cloud.Service) string {
	return "To do without " + string(service) + ", set " + map[cloud.Service]string{
		cloud.Cinder:   "addons.cinderCSI to false.",
		cloud.Octavia:  "addons.cloudConfig.LoadBalancer.enabled to false, and addons.ingress to none.",
		cloud.Barbican: "addons.ingress to none.",
	}[service]
}

// TrySupplied tests a supplied login on each service that the cluster's add-ons call.
func (m Manager) TrySupplied(ctx context.Context, id Identity, c state.Cluster) error {
	err := tryAddonServices(ctx, m.Session, id.other, c)
	if refusal := Refusal(err); refusal != nil {
		return failure.Refuse("Give that entry's user the roles that you have, and use an application credential without access rules. "+AddonOffAdvice(refusal.Service),
			"the add-ons cannot use the entry %s: %w", id.other.Entry.Name, err)
	}
	return err
}

// Warnings says why a new credential of this kind may stop working by itself.
func (m Manager) Warnings(id Identity) (warnings []string) {
	if id.kept {
		return nil
	}
	if (id.Mode == spec.IdentityTrust || id.Mode == spec.IdentityAppCredential) && m.Session.IsFederated() {
		warnings = append(warnings, "You log in through an identity provider. If your roles come from its groups, the cluster's credential loses them "+
			"some time after your last login, and its add-ons stop working. Ask the cloud's operator to assign you the roles directly, or set identity.mode to supplied.")
	}
	if id.other != nil && id.domainID == "" && id.other.User.PasswordExpires != "" && id.other.ApplicationCredential == nil {
		warnings = append(warnings, "The password of "+id.other.Entry.Name+" expires at "+id.other.User.PasswordExpires+
			", and the add-ons then stop working. Ask the cloud's operator to exempt that user, or change it in time and run `kcl rotate credential`.")
	}
	return warnings
}
