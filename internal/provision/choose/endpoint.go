package choose

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/providers"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
)

// endpointChooser settles the load balancer provider and the API endpoint.
type endpointChooser struct{ *draft }

// octaviaInfo is what Octavia offers the project.
type octaviaInfo struct {
	providers []string
	// unavailable says why there is no provider. outage is set if that may be temporary.
	unavailable string
	outage      error
	quota       resource.Quota
}

func balancerProviders(ctx context.Context, session *cloud.Session) (names []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, resource.OptionalTimeout)
	defer cancel()
	all, err := resource.ListAll(ctx, providers.List(session.LoadBalancer, nil), providers.ExtractProviders)
	for _, provider := range all {
		names = append(names, provider.Name)
	}
	return names, err
}

func readOctavia(ctx context.Context, inv *resource.Inventory, withQuota bool) (b octaviaInfo) {
	if inv.Session.LoadBalancer == nil {
		return octaviaInfo{unavailable: "this region has no Octavia"}
	}
	var err error
	switch b.providers, err = balancerProviders(ctx, inv.Session); {
	case resource.IsWithheld(err):
		b.unavailable = "Octavia refuses this login, which may lack the role load-balancer_member"
	case err != nil:
		b.outage = fmt.Errorf("query Octavia's providers: %w", err)
		b.unavailable = "Octavia does not answer"
	case len(b.providers) == 0:
		b.unavailable = "Octavia has no provider"
	case withQuota:
		b.quota = inv.BalancerQuota(ctx)
	}
	return b
}

// wantedEndpoint is empty for a control plane that needs none.
func (c endpointChooser) wantedEndpoint() string {
	wanted := cmp.Or(c.file.API.Endpoint, spec.EndpointAuto)
	single := c.file.ControlPlane.Count == 1
	// Much of Docker's API concerns a single machine, so Swarm gets a movable address only if the user asks for one.
	if wanted == spec.EndpointAuto && (single || c.file.Swarm()) || wanted == spec.EndpointNodes && single {
		return ""
	}
	return wanted
}

// endpointExists is false again when a single control-plane node without an endpoint is being scaled up,
// and when the file asks for something else in place of a load balancer that has never worked.
func (c endpointChooser) endpointExists() bool {
	grows := c.before.Endpoint == "" && c.before.ScalingFromOne && c.file.ControlPlane.Count > 1
	replaced := c.before.EndpointIsUnproven && !c.mayWantBalancer()
	return c.owned.Has(resource.KindPort) && !grows && !replaced
}

// keepsUnprovenBalancer is true while the endpoint is a load balancer whose provider may still change.
func (c endpointChooser) keepsUnprovenBalancer() bool {
	return c.before.EndpointIsUnproven && c.endpointExists()
}

// endpointIsUndecided is true while the endpoint may still become a load balancer.
func (c endpointChooser) endpointIsUndecided() bool {
	return !c.endpointExists() && c.mayWantBalancer()
}

func (c endpointChooser) mayWantBalancer() bool {
	return slices.Contains([]string{spec.EndpointAuto, spec.EndpointOctavia}, c.wantedEndpoint())
}

// asksOctavia is false for a cluster that cannot use Octavia, so that an outage of Octavia does not affect it.
func (c endpointChooser) asksOctavia() bool {
	addons := c.file.Addons
	mayServe := !c.file.Swarm() && c.file.Identity.Mode != spec.IdentityNone && (addons.CloudController == nil || *addons.CloudController || addons.Ingress == spec.IngressOctavia)
	chosen := c.BalancerProvider != "" && slices.Contains([]string{"", c.BalancerProvider}, c.file.LoadBalancer.Provider)
	return c.endpointIsUndecided() || (mayServe || c.keepsUnprovenBalancer()) && !chosen
}

func (c endpointChooser) provider(b octaviaInfo) {
	const field = "loadBalancer.provider"
	wanted := c.file.LoadBalancer.Provider
	switch {
	case c.owned.Has(resource.KindPort) && c.Endpoint == spec.EndpointOctavia && (!c.before.EndpointIsUnproven || wanted == ""):
		if wanted != "" && wanted != c.BalancerProvider {
			c.report(field, failure.Refuse("Restore the previous value.", "the API's load balancer is of the provider %s", c.BalancerProvider))
		}
	case !c.asksOctavia():
		if c.BalancerProvider == "" {
			c.NoBalancer = "the cluster uses none"
		}
	case b.unavailable != "" && c.keepsUnprovenBalancer():
		c.report(field, failure.Refuse("Try again later, or set api.endpoint to keepalived.", "%s", b.unavailable))
	case b.unavailable != "":
		if c.BalancerProvider, c.NoBalancer = "", b.unavailable; b.outage != nil {
			c.warn(field, failure.Refuse("When it is back, run the same command again.", "Services get no load balancers for now: %w", b.outage))
		}
	case wanted != "" && !slices.Contains(b.providers, wanted):
		c.report(field, failure.Refuse(spec.Suggest(wanted, b.providers), "Octavia has no provider %q", wanted))
	default:
		// Only amphora can check the API's health, restrict a listener to CIDRs and serve an Ingress.
		liked := []string{wanted, "amphora", "amphorav2", "octavia", spec.ProviderOVN, b.providers[0]}
		c.BalancerProvider = liked[slices.IndexFunc(liked, func(name string) bool { return slices.Contains(b.providers, name) })]
	}
}

// endpoint settles how users reach the control plane. It fails if Octavia is down, because an outage must not decide a permanent choice.
func (c endpointChooser) endpoint(b octaviaInfo) error {
	const field = "api.endpoint"
	wanted := c.wantedEndpoint()
	if c.endpointExists() {
		if wanted != spec.EndpointAuto && wanted != "" && wanted != c.Endpoint {
			c.report(field, failure.Refuse("Restore the previous value, or delete the cluster and create it again.", "the cluster was created with another endpoint"))
		}
		return nil
	}
	if c.endpointIsUndecided() && b.outage != nil {
		return fmt.Errorf("%w; to work without Octavia, set api.endpoint to keepalived", b.outage)
	}
	noBalancer, noVRRP := c.NoBalancer, c.withoutVRRP()
	if b.quota.Needed = 1; b.quota.Short() {
		noBalancer = "the quota leaves no load balancer"
	}
	// The next two cases may work, so a user may ask for them. kcl does not choose them itself, since a wrong guess leaves the cluster unreachable.
	if wanted == spec.EndpointAuto && c.BalancerProvider == spec.ProviderOVN && c.ExternalNetwork.ID == "" {
		noBalancer = "OVN's load balancer may not answer outside its network without a floating IP"
	}
	if wanted == spec.EndpointAuto && c.NoSecurityGroups {
		noVRRP = "an address may not move on a network without port security"
	}
	switch c.Endpoint, c.EndpointReason = wanted, ""; {
	case wanted == spec.EndpointOctavia && noBalancer != "":
		c.report(field, failure.Refuse("Remove it, and kcl will find another way.", "%s", noBalancer))
	case wanted == spec.EndpointKeepalived && noVRRP != "":
		c.report(field, failure.Refuse("Remove it, and kcl will find another way.", "%s", noVRRP))
	case wanted != spec.EndpointAuto:
	case noBalancer == "":
		c.Endpoint = spec.EndpointOctavia
	case noVRRP == "":
		c.Endpoint, c.EndpointReason = spec.EndpointKeepalived, noBalancer
	default:
		c.Endpoint, c.EndpointReason = spec.EndpointNodes, noBalancer+", and "+noVRRP
	}
	return nil
}

// withoutVRRP says why no address can move between control-plane nodes, or is empty.
func (c endpointChooser) withoutVRRP() string {
	pool := c.file.Pools()[0]
	if os, err := distro.Lookup(cmp.Or(pool.OS, c.Images[pool.Image].OS)); err == nil && os.Packages.Manager == "" {
		return os.Name + " cannot install keepalived"
	}
	if err := c.needsPairs("keepalived", ""); err != nil {
		return err.Error()
	}
	return ""
}
