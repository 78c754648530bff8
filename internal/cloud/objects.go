package cloud

import (
	"context"
	"log/slog"
	"net/http"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"

	"example.com/kcl/internal/failure"
)

// ObjectStorage is nil where the region has no Swift. Few clusters use it, so it is looked up only when asked for.
func (s *Session) ObjectStorage() (*gophercloud.ServiceClient, error) {
	client, err := optional(openstack.NewObjectStorageV1(s.Identity.ProviderClient, gophercloud.EndpointOpts{}))
	if err != nil {
		return nil, s.noService("object storage", err)
	}
	return client, nil
}

// HeadSigned returns the status of an address that holds a signature. It sends no token, and the address is in no log and no error.
func (s *Session) HeadSigned(ctx context.Context, address string) (int, error) {
	transport, err := s.Entry.transport(slog.New(slog.DiscardHandler))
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
