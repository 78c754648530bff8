package cloud

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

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

// findServices calls only Nova, so that an outage of another service
// stops only the work that needs it.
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

// optional returns nil and no error for a service that is not in the catalog.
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

// TagsServers reports whether Nova accepts tags when a server is created.
func (s *Session) TagsServers() bool { return s.Compute.Microversion == taggedServers }

// SpreadsServers reports whether Nova supports soft anti-affinity.
func (s *Session) SpreadsServers() bool { return s.Compute.Microversion != "" }

// Try makes a read-only call to Nova and to Neutron with another login's token.
func (s *Session) Try(ctx context.Context, other *Login) error {
	if other.Project.ID != s.Project.ID {
		return fmt.Errorf("it logs in to project %q, not %q", other.Project.Name, s.Project.Name)
	}
	for _, address := range []string{s.Compute.ServiceURL("servers"), s.Network.ServiceURL("networks")} {
		if err := other.listOne(ctx, address); err != nil {
			return err
		}
	}
	return nil
}

// ObjectStorage is nil where the region has no Swift. Few clusters use it, so it is looked up only when asked for.
func (s *Session) ObjectStorage() (*gophercloud.ServiceClient, error) {
	client, err := optional(openstack.NewObjectStorageV1(s.Identity.ProviderClient, gophercloud.EndpointOpts{}))
	if err != nil {
		return nil, s.noService("object storage", err)
	}
	return client, nil
}

// HeadSigned returns the HTTP status of a signed URL. It sends no token, and keeps the URL out of logs and errors.
func (s *Session) HeadSigned(ctx context.Context, address string) (int, error) {
	transport, err := newTransport(s.Entry, slog.New(slog.DiscardHandler))
	if err != nil {
		return 0, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodHead, address, nil)
	if err != nil {
		return 0, failure.New(failure.Failed, "the address of object storage cannot be used").WithFix("Check it in the cloud's catalog.")
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return 0, Explain(err)
	}
	response.Body.Close()
	if response.StatusCode >= http.StatusInternalServerError {
		return 0, failure.New(failure.Transient, "object storage answered %s", response.Status)
	}
	return response.StatusCode, nil
}
