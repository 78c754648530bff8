package cloud

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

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
	if err := e.checkInterfaces(); err != nil {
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
	return s, s.findServices(ctx)
}

// region never takes the first of several, as gophercloud would.
func (l *Login) region() (string, error) {
	regions := l.computeRegions()
	wanted := l.Entry.settings["region_name"]
	fix := "Pass --os-region-name, or set region_name in clouds.yaml, to one of: " + strings.Join(regions, ", ") + "."
	switch {
	case len(regions) == 0 && l.Entry.endpointOverride([]string{"compute"}) != "":
		return wanted, nil
	case len(regions) == 0:
		return "", bad("cloud %s offers this project no compute service", l.Entry.Name).WithFix("Check the project, or ask the cloud's operator.")
	case indexFold(regions, wanted) >= 0:
		return regions[indexFold(regions, wanted)], nil
	case wanted != "":
		return "", bad("cloud %s has no region %q", l.Entry.Name, wanted).WithFix("%s", fix)
	case len(regions) > 1:
		return "", bad("cloud %s has several regions, and none is chosen", l.Entry.Name).WithFix("%s", fix)
	}
	return regions[0], nil
}

// findServices asks only Nova anything, so that another service that is down
// stops only what needs it.
func (s *Session) findServices(ctx context.Context) (err error) {
	provider, where := s.Identity.ProviderClient, gophercloud.EndpointOpts{}
	provider.EndpointLocator = s.locate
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
	if s.Compute.Microversion, err = microversion(ctx, *s.Compute); err != nil {
		return s.noService("compute", err)
	}
	return nil
}

// optional takes a service that is not in the catalog for no error.
func optional(client *gophercloud.ServiceClient, err error) (*gophercloud.ServiceClient, error) {
	if errors.Is(err, errNotInCatalog) {
		return nil, nil
	}
	return client, err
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
