//go:build linux && openstack

package openstack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
)

const authURL = "http://127.0.0.1:5000/v3"

// region is one of two fronts of the same cloud, which differ only in the most items on a page.
type region struct {
	name     string
	pageSize int
}

func defaultPages() region { return region{"RegionOne", 1000} }
func smallPages() region   { return region{"SmallPages", 2} }

// object is JSON that a test sends.
type object = map[string]any

// login is someone's clients.
type login struct {
	identity, compute, network, image, volume, loadBalancer service
}

func logIn(t testing.TB, auth gophercloud.AuthOptions, in region) *login {
	t.Helper()
	provider, err := authenticate(t.Context(), auth)
	check(t, err)
	where := gophercloud.EndpointOpts{Region: in.name}
	found := func(client *gophercloud.ServiceClient, err error) service {
		t.Helper()
		check(t, err)
		return service{client}
	}
	return &login{
		identity:     found(openstack.NewIdentityV3(provider, gophercloud.EndpointOpts{})),
		compute:      found(openstack.NewComputeV2(provider, where)),
		network:      found(openstack.NewNetworkV2(provider, where)),
		image:        found(openstack.NewImageV2(provider, where)),
		volume:       found(openstack.NewBlockStorageV3(provider, where)),
		loadBalancer: found(openstack.NewLoadBalancerV2(provider, where)),
	}
}

func authenticate(ctx context.Context, auth gophercloud.AuthOptions) (*gophercloud.ProviderClient, error) {
	provider, err := openstack.NewClient(cmp.Or(auth.IdentityEndpoint, authURL))
	if err != nil {
		return nil, err
	}
	provider.HTTPClient.Timeout = patience
	return provider, openstack.AuthenticateV3(ctx, provider, &auth, gophercloud.EndpointOpts{})
}

// service is a gophercloud client that also makes plain calls, by a path below its versioned URL.
type service struct{ *gophercloud.ServiceClient }

// at returns a client for a microversion.
func (s service) at(microversion string) service {
	client := *s.ServiceClient
	client.Microversion = microversion
	return service{&client}
}

// try makes a call. Its body and the place for its reply may be nil.
func (s service) try(ctx context.Context, method, path string, body, reply any) error {
	//nolint:bodyclose // gophercloud closes it.
	_, err := s.Request(ctx, method, s.ServiceURL(path), &gophercloud.RequestOpts{
		JSONBody: body, JSONResponse: reply,
		OkCodes: []int{http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent},
	})
	return err
}

// call is try for a call that must succeed.
func (s service) call(t testing.TB, method, path string, body, reply any) {
	t.Helper()
	check(t, s.try(t.Context(), method, path, body, reply))
}

// create posts {kind: fields}, and returns the new ID.
func (s service) create(t testing.TB, path, kind string, fields object) string {
	t.Helper()
	var reply map[string]struct{ ID string }
	s.call(t, http.MethodPost, path, object{kind: fields}, &reply)
	return reply[kind].ID
}

// fetch reads one key of a reply, and follows no link to a next page.
func (s service) fetch(ctx context.Context, path, key string, into any) error {
	var reply map[string]json.RawMessage
	if err := s.try(ctx, http.MethodGet, path, nil, &reply); err != nil {
		return err
	}
	return json.Unmarshal(reply[key], into)
}

// get is fetch for a call that must succeed.
func get[T any](t testing.TB, s service, path, key string) (value T) {
	t.Helper()
	check(t, s.fetch(t.Context(), path, key, &value))
	return value
}

// status is the HTTP status of a refusal, and 0 for any other outcome.
func status(err error) int {
	var refusal gophercloud.ErrUnexpectedResponseCode
	errors.As(err, &refusal)
	return refusal.Actual
}
