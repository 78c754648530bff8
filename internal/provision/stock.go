package provision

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
	"example.com/kcl/internal/state"
)

// stock is what the cloud has to choose from, as its services list it.
type stock struct {
	images   []images.Image
	flavors  []flavors.Flavor
	networks []visibleNetwork
	subnets  []subnets.Subnet
	// routers and ports are the project's own.
	routers    []routers.Router
	ports      []ports.Port
	extensions []string
	// zones is nil where Nova keeps them to itself.
	zones []string
}

// visibleNetwork is one of the project's, or one that is shared or external.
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

// readStock also finds the wanted images that Glance does not list.
func (p *Project) readStock(ctx context.Context, wantedImages ...string) (stock, error) {
	var s stock
	err := together(ctx,
		listInto(&s.images, images.List(p.session.Image, images.ListOpts{Limit: 1000}), images.ExtractImages),
		listInto(&s.flavors, flavors.ListDetail(p.session.Compute, nil), flavors.ExtractFlavors),
		listInto(&s.networks, networks.List(p.session.Network, nil), extractVisible),
		listInto(&s.subnets, subnets.List(p.session.Network, nil), subnets.ExtractSubnets),
		into(&s.routers, p.routers.all), into(&s.ports, p.ports.all),
		into(&s.extensions, p.extensions.all), into(&s.zones, p.zones),
	)
	if err != nil {
		return s, fmt.Errorf("ask the cloud what it offers: %w", err)
	}
	return s, p.addUnlistedImages(ctx, &s, wantedImages)
}

// addUnlistedImages asks for images by ID: Glance lists no community or hidden ones.
func (p *Project) addUnlistedImages(ctx context.Context, s *stock, wanted []string) error {
	for _, id := range slices.Compact(slices.Sorted(slices.Values(wanted))) {
		if uuid.Validate(id) != nil || slices.ContainsFunc(s.images, func(i images.Image) bool { return i.ID == id }) {
			continue
		}
		if image, err := images.Get(ctx, p.session.Image, id).Extract(); err == nil {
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

func (p *Project) zones(ctx context.Context) (names []string, err error) {
	zones, err := listWhole(ctx, availabilityzones.List(p.session.Compute), availabilityzones.ExtractAvailabilityZones)
	for _, zone := range zones {
		if zone.ZoneState.Available {
			names = append(names, zone.ZoneName)
		}
	}
	if withheld(err) {
		return nil, nil
	}
	return names, err
}

func (s stock) has(extension string) bool { return slices.Contains(s.extensions, extension) }

// external lists the networks that floating IPs can come from.
func (s stock) external() []visibleNetwork {
	return slices.DeleteFunc(slices.Clone(s.networks), func(n visibleNetwork) bool { return !n.External || !s.has(extensionRouter) })
}

// joinable lists the networks that the project can put a server on, but for other clusters' own.
func (s stock) joinable(projectID string) []visibleNetwork {
	return slices.DeleteFunc(slices.Clone(s.networks), func(n visibleNetwork) bool {
		return !n.Shared && n.ProjectID != projectID || ownerOf(n.Description).ID != ""
	})
}
