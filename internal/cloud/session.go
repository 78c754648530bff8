package cloud

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
	"github.com/gophercloud/gophercloud/v2/openstack/utils"

	"example.com/kcl/internal/failure"
)

// Session is a login to a project, with clients for one region.
type Session struct {
	*Login
	Region  string
	Compute *gophercloud.ServiceClient
	Network *gophercloud.ServiceClient
	Image   *gophercloud.ServiceClient
	// Volume and LoadBalancer are nil where the region has no such service.
	Volume, LoadBalancer *gophercloud.ServiceClient
}

// Connect logs in to the entry's project.
func (e *Entry) Connect(ctx context.Context, log *slog.Logger) (*Session, error) {
	availability, err := e.availability()
	if err != nil {
		return nil, err
	}
	login, err := e.Login(ctx, log)
	if err != nil {
		return nil, err
	}
	if login.Project.ID == "" {
		return nil, e.missing("project_id or project_name")
	}
	s := &Session{Login: login}
	if s.Region, err = login.region(); err != nil {
		return nil, err
	}
	return s, s.findServices(ctx, gophercloud.EndpointOpts{Region: s.Region, Availability: availability})
}

// region never takes the first of several, as gophercloud would.
func (l *Login) region() (string, error) {
	regions := l.computeRegions()
	wanted := l.Entry.settings["region_name"]
	fix := "Pass --os-region-name, or set region_name in clouds.yaml, to one of: " + strings.Join(regions, ", ") + "."
	switch {
	case len(regions) == 0:
		return "", bad("cloud %s offers this project no compute service", l.Entry.Name).WithFix("Check the project, or ask the cloud's operator.")
	case slices.Contains(regions, wanted):
		return wanted, nil
	case wanted != "":
		return "", bad("cloud %s has no region %q", l.Entry.Name, wanted).WithFix("%s", fix)
	case len(regions) > 1:
		return "", bad("cloud %s has several regions, and none is chosen", l.Entry.Name).WithFix("%s", fix)
	}
	return regions[0], nil
}

func (s *Session) findServices(ctx context.Context, where gophercloud.EndpointOpts) (err error) {
	ctx, cancel := context.WithTimeout(ctx, loginTimeout)
	defer cancel()
	provider := s.Identity.ProviderClient
	// gophercloud's own locator asks for version documents with no deadline.
	provider.EndpointLocator = func(opts gophercloud.EndpointOpts) (string, error) {
		if override := s.Entry.settings[opts.Type+"_endpoint_override"]; override != "" {
			return gophercloud.NormalizeURL(override), nil
		}
		return openstack.V3Endpoint(ctx, provider, &tokens.ServiceCatalog{Entries: s.Catalog}, opts)
	}
	if s.Compute, err = openstack.NewComputeV2(provider, where); err != nil {
		return s.noService("compute", err)
	}
	if s.Network, err = openstack.NewNetworkV2(provider, where); err != nil {
		return s.noService("network", err)
	}
	if s.Image, err = openstack.NewImageV2(provider, where); err != nil {
		return s.noService("image", err)
	}
	if s.Volume, err = optional(openstack.NewBlockStorageV3(provider, where)); err != nil {
		return s.noService("volume", err)
	}
	if s.LoadBalancer, err = optional(openstack.NewLoadBalancerV2(provider, where)); err != nil {
		return s.noService("load balancer", err)
	}
	s.Compute.Microversion = microversion(ctx, *s.Compute)
	return nil
}

// optional takes a service that is not in the catalog for no error.
func optional(client *gophercloud.ServiceClient, err error) (*gophercloud.ServiceClient, error) {
	if missing := new(gophercloud.ErrEndpointNotFound); errors.As(err, &missing) {
		return nil, nil
	}
	return client, err
}

// The Nova microversions that kcl can use.
const (
	softPolicies  = "2.15"
	taggedServers = "2.52"
)

// microversion is the newest of kcl's that Nova is known to take. Empty is Nova's oldest.
func microversion(ctx context.Context, compute gophercloud.ServiceClient) string {
	// An endpoint that ends in a project ID has no version document.
	if base, err := utils.BaseVersionedEndpoint(compute.Endpoint); err == nil {
		compute.Endpoint = base
	}
	if supported, err := utils.GetSupportedMicroversions(ctx, &compute); err == nil {
		for _, version := range []string{taggedServers, softPolicies} {
			if ok, _ := supported.IsSupported(version); ok {
				return version
			}
		}
	}
	return ""
}

func (s *Session) noService(service string, err error) error {
	return failure.New(failure.Failed, "could not use the %s service of cloud %s: %w", service, s.Entry.Name, Explain(err)).
		WithFix("Check interface and region_name in clouds.yaml, and that this machine can reach the service.")
}

// TagsServers reports whether Nova takes tags when a server is made.
func (s *Session) TagsServers() bool { return s.Compute.Microversion == taggedServers }

// SpreadsServers reports whether Nova knows soft anti-affinity.
func (s *Session) SpreadsServers() bool { return s.Compute.Microversion != "" }

// Try makes a harmless call to Nova and to Neutron with another login's token.
func (s *Session) Try(ctx context.Context, other *Login) error {
	if other.Project.ID != s.Project.ID {
		return fmt.Errorf("it logs in to project %q, not %q", other.Project.Name, s.Project.Name)
	}
	for _, address := range []string{s.Compute.ServiceURL("servers"), s.Network.ServiceURL("networks")} {
		response, err := other.Identity.Get(ctx, address+"?limit=1", nil, nil)
		if err != nil {
			return Explain(err)
		}
		response.Body.Close()
	}
	return nil
}
