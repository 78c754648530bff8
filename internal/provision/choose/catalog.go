package choose

import (
	"context"
	"fmt"
	"slices"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/provision/glance"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/state"
)

// catalog is what the cloud has to choose from, as its services list it.
type catalog struct {
	images   []images.Image
	flavors  []flavors.Flavor
	networks []visibleNetwork
	subnets  []subnets.Subnet
	// routers and ports are the project's own.
	routers    []routers.Router
	ports      []ports.Port
	extensions []string
	// zones is nil if Nova hides its availability zones from members.
	zones []string
	// natSource is the external network that clouds.yaml prefers.
	natSource string
}

// visibleNetwork is a network that the project owns, or one that is shared or external.
type visibleNetwork struct {
	state.Named
	Description string   `json:"description"`
	Tags        []string `json:"tags"`
	ProjectID   string   `json:"project_id"`
	Shared      bool     `json:"shared"`
	External    bool     `json:"router:external"`
	IsDefault   bool     `json:"is_default"`
	// PortSecurity is nil where Neutron lacks that extension.
	PortSecurity *bool `json:"port_security_enabled"`
}

func (n visibleNetwork) named() state.Named { return n.Named }

// readCatalog also finds the wanted images that Glance does not list.
func readCatalog(ctx context.Context, inv *resource.Inventory, wantedImages ...string) (catalog, error) {
	s := catalog{natSource: inv.Session.Entry.NATSource}
	err := resource.Concurrently(ctx,
		resource.Into(&s.images, func(ctx context.Context) ([]images.Image, error) {
			return glance.List(ctx, inv.Session.Image, images.ListOpts{Limit: 1000})
		}),
		resource.ListInto(&s.flavors, flavors.ListDetail(inv.Session.Compute, nil), flavors.ExtractFlavors),
		resource.ListInto(&s.networks, networks.List(inv.Session.Network, nil), extractVisible),
		resource.ListInto(&s.subnets, subnets.List(inv.Session.Network, nil), subnets.ExtractSubnets),
		resource.Into(&s.routers, inv.Routers.All), resource.Into(&s.ports, inv.Ports.All),
		resource.Into(&s.extensions, inv.Extensions.All), resource.Into(&s.zones, func(ctx context.Context) ([]string, error) { return readZones(ctx, inv.Session) }),
	)
	if err != nil {
		return s, fmt.Errorf("query the cloud's capabilities: %w", err)
	}
	return s, addUnlistedImages(ctx, inv.Session, &s, wantedImages)
}

// addUnlistedImages asks for the wanted images that the default listing lacks.
func addUnlistedImages(ctx context.Context, session *cloud.Session, s *catalog, wanted []string) error {
	for _, nameOrID := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		if nameOrID == "" || slices.ContainsFunc(s.images, func(i images.Image) bool { return i.ID == nameOrID || i.Name == nameOrID }) {
			continue
		}
		found, err := glance.FindUnlisted(ctx, session.Image, nameOrID)
		if err != nil {
			return fmt.Errorf("look up image %s: %w", nameOrID, err)
		}
		s.images = append(s.images, found...)
	}
	return nil
}

func extractVisible(page pagination.Page) ([]visibleNetwork, error) {
	var body struct{ Networks []visibleNetwork }
	err := page.(networks.NetworkPage).ExtractInto(&body)
	return body.Networks, err
}

func readZones(ctx context.Context, session *cloud.Session) (names []string, err error) {
	zones, err := resource.ListUnpaged(ctx, availabilityzones.List(session.Compute), availabilityzones.ExtractAvailabilityZones)
	for _, zone := range zones {
		if zone.ZoneState.Available {
			names = append(names, zone.ZoneName)
		}
	}
	if resource.IsWithheld(err) {
		return nil, nil
	}
	return names, err
}

func (s catalog) has(extension string) bool { return slices.Contains(s.extensions, extension) }

// external lists the networks that floating IPs can come from.
func (s catalog) external() []visibleNetwork {
	return slices.DeleteFunc(slices.Clone(s.networks), func(n visibleNetwork) bool { return !n.External || !s.has(resource.ExtensionRouter) })
}

// defaultExternal returns the ID of the external network to use if the cluster file names none. It is empty if none stands out.
func (s catalog) defaultExternal() string {
	external := s.external()
	for _, prefers := range []func(visibleNetwork) bool{
		func(visibleNetwork) bool { return len(external) == 1 },
		func(n visibleNetwork) bool {
			return s.natSource != "" && (n.Name == s.natSource || n.ID == s.natSource)
		},
		func(n visibleNetwork) bool { return n.IsDefault },
	} {
		if i := slices.IndexFunc(external, prefers); i >= 0 {
			return external[i].ID
		}
	}
	return ""
}

// joinable lists the networks that the project can attach a server to, except those that a cluster owns.
func (s catalog) joinable(projectID string) []visibleNetwork {
	return slices.DeleteFunc(slices.Clone(s.networks), func(n visibleNetwork) bool {
		return !n.Shared && n.ProjectID != projectID || resource.ParseOwnerTag(n.Description).ID != ""
	})
}
