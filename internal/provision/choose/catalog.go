package choose

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/google/uuid"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/layer3/routers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"
	"github.com/gophercloud/gophercloud/v2/pagination"

	"example.com/kcl/internal/cloud"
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
}

// visibleNetwork is a network that the project owns, or one that is shared or external.
type visibleNetwork struct {
	state.Named
	Description string   `json:"description"`
	Tags        []string `json:"tags"`
	ProjectID   string   `json:"project_id"`
	Shared      bool     `json:"shared"`
	External    bool     `json:"router:external"`
	// PortSecurity is nil where Neutron lacks that extension.
	PortSecurity *bool `json:"port_security_enabled"`
}

func (n visibleNetwork) named() state.Named { return n.Named }

// readCatalog also finds the wanted images that Glance does not list.
func readCatalog(ctx context.Context, inv *resource.Inventory, wantedImages ...string) (catalog, error) {
	var s catalog
	err := resource.Concurrently(ctx,
		resource.ListInto(&s.images, images.List(inv.Session.Image, images.ListOpts{Limit: 1000}), images.ExtractImages),
		resource.ListInto(&s.flavors, flavors.ListDetail(inv.Session.Compute, nil), flavors.ExtractFlavors),
		resource.ListInto(&s.networks, networks.List(inv.Session.Network, nil), extractVisible),
		resource.ListInto(&s.subnets, subnets.List(inv.Session.Network, nil), subnets.ExtractSubnets),
		resource.Into(&s.routers, inv.Routers.All), resource.Into(&s.ports, inv.Ports.All),
		resource.Into(&s.extensions, inv.Extensions.All), resource.Into(&s.zones, func(ctx context.Context) ([]string, error) { return readZones(ctx, inv.Session) }),
	)
	if err != nil {
		return s, fmt.Errorf("ask the cloud what it offers: %w", err)
	}
	return s, addUnlistedImages(ctx, inv.Session, &s, wantedImages)
}

// addUnlistedImages asks for images by ID: Glance lists no community or hidden ones.
func addUnlistedImages(ctx context.Context, session *cloud.Session, s *catalog, wanted []string) error {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		if uuid.Validate(id) != nil || slices.ContainsFunc(s.images, func(i images.Image) bool { return i.ID == id }) {
			continue
		}
		if image, err := images.Get(ctx, session.Image, id).Extract(); err == nil {
			s.images = append(s.images, *image)
		} else if cloud.Status(err) != http.StatusNotFound {
			return fmt.Errorf("look up image %s: %w", id, cloud.Explain(err))
		}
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

// joinable lists the networks that the project can attach a server to, except those that a cluster owns.
func (s catalog) joinable(projectID string) []visibleNetwork {
	return slices.DeleteFunc(slices.Clone(s.networks), func(n visibleNetwork) bool {
		return !n.Shared && n.ProjectID != projectID || resource.ParseOwnerTag(n.Description).ID != ""
	})
}
