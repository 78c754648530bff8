package cloud

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
)

// Service names a service that only some add-ons, or the agent, use.
type Service string

// The services that TryService knows.
const (
	Cinder   Service = "Cinder"
	Octavia  Service = "Octavia"
	Barbican Service = "Barbican"
	Glance   Service = "Glance"
)

// tryTimeout bounds the wait for a service that is down.
const tryTimeout = 15 * time.Second

// ServiceRefusalError means that a service refuses another login's token, although it accepts the session's own.
type ServiceRefusalError struct {
	Service Service
	Err     error
}

func (e *ServiceRefusalError) Error() string {
	return fmt.Sprintf("%s refuses it: %v", e.Service, e.Err)
}

// TryService makes a read-only call with another login's token. A service that is missing, is down, or refuses
// the session's own token too says nothing about that login, so the result is then nil.
func (s *Session) TryService(ctx context.Context, other *Login, service Service) error {
	client, path := s.Volume, "volumes"
	switch service {
	case Octavia:
		client, path = s.LoadBalancer, "lbaas/loadbalancers"
	case Barbican:
		// Without Barbican, only Ingresses with TLS fail.
		client, _ = s.KeyManager()
		path = "secrets"
	case Glance:
		client, path = s.Image, "images"
	case Cinder:
	}
	if client == nil {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	if s.listOne(limited, client.ServiceURL(path)) != nil {
		return ctx.Err()
	}
	err := other.listOne(ctx, client.ServiceURL(path))
	refused := Status(err) == http.StatusUnauthorized || Status(err) == http.StatusForbidden
	// A service that does not fetch the catalog fails with 500 on a token that has access rules. A second try tells that from an outage.
	if Status(err) == http.StatusInternalServerError && other.ApplicationCredential != nil && s.listOne(ctx, client.ServiceURL(path)) == nil {
		err = other.listOne(ctx, client.ServiceURL(path))
		refused = Status(err) == http.StatusInternalServerError
	}
	if refused {
		return &ServiceRefusalError{Service: service, Err: err}
	}
	return err
}

// KeyManager returns a client for Barbican, or nil where the region has none.
func (s *Session) KeyManager() (*gophercloud.ServiceClient, error) {
	client, err := openstack.NewKeyManagerV1(s.Identity.ProviderClient, gophercloud.EndpointOpts{})
	if err != nil {
		return optional(nil, err)
	}
	return client, nil
}

// listOne asks for the first item of a list.
func (l *Login) listOne(ctx context.Context, address string) error {
	response, err := l.Identity.Get(ctx, address+"?limit=1", nil, nil)
	if err != nil {
		return Explain(err)
	}
	return response.Body.Close()
}
