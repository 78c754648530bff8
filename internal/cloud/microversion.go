package cloud

import (
	"context"
	"net/http"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/utils"

	"example.com/kcl/internal/failure"
)

// The Nova microversions that kcl can use.
const (
	softPolicies  = "2.15"
	taggedServers = "2.52"
)

// microversion returns the newest of kcl's microversions that Nova supports, or "" for Nova's oldest.
// A failed request is an error and not a fallback, because a cluster's features must not depend on chance.
func microversion(ctx context.Context, compute gophercloud.ServiceClient) (string, error) {
	ctx = forLogin(ctx)
	takes, err := versionDocument(ctx, compute)
	if failure.Is(Explain(err), failure.Transient) {
		return "", err
	}
	for _, version := range []string{taggedServers, softPolicies} {
		var ok bool
		if takes != nil {
			ok, err = takes.IsSupported(version)
		} else {
			ok, err = probe(ctx, compute, version)
		}
		if ok || err != nil {
			return version, err
		}
	}
	return "", nil
}

// versionDocument returns nil if the document is hidden or names no microversions.
// gophercloud's GetSupportedMicroversions is not used, because it hides a failed request.
func versionDocument(ctx context.Context, compute gophercloud.ServiceClient) (*utils.SupportedMicroversions, error) {
	var document struct {
		Version struct {
			Min string `json:"min_version"`
			Max string `json:"version"`
		}
	}
	// An endpoint that ends in a project ID has no version document.
	root, version := splitVersion(compute.Endpoint)
	if _, err := compute.Get(ctx, root+version+"/", &document, nil); err != nil { //nolint:bodyclose // gophercloud does.
		return nil, err
	}
	var takes utils.SupportedMicroversions
	var err error
	if takes.MinMajor, takes.MinMinor, err = utils.ParseMicroversion(document.Version.Min); err != nil {
		return nil, err
	}
	if takes.MaxMajor, takes.MaxMinor, err = utils.ParseMicroversion(document.Version.Max); err != nil {
		return nil, err
	}
	return &takes, nil
}

// probe makes a read-only call at a microversion. Nova's response names the microversion that it used.
func probe(ctx context.Context, compute gophercloud.ServiceClient, version string) (bool, error) {
	compute.Microversion = version
	opts := &gophercloud.RequestOpts{OkCodes: []int{http.StatusOK, http.StatusNotAcceptable}}
	response, err := compute.Get(ctx, compute.ServiceURL("flavors")+"?limit=1", nil, opts) //nolint:bodyclose // gophercloud does.
	if err != nil || response.StatusCode != http.StatusOK {
		return false, err
	}
	return response.Header.Get("X-OpenStack-Nova-API-Version") == version || strings.HasSuffix(response.Header.Get("OpenStack-API-Version"), " "+version), nil
}
