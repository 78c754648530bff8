package cloud

import (
	"cmp"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"

	"example.com/kcl/internal/spec"
)

var errNotInCatalog = errors.New("the catalog lists none for that region and interface")

// interfaces parses a list of endpoint interfaces, in order of preference.
func interfaces(setting string) []string {
	names := words(cmp.Or(setting, "public"))
	for i := range names {
		names[i] = strings.TrimSuffix(names[i], "url")
	}
	return names
}

// checkInterfaces validates the interface settings that kcl reads.
func (e *Entry) checkInterfaces() error {
	choices, known := []string{"public", "internal", "admin"}, environmentKeys()
	for _, key := range slices.Sorted(maps.Keys(e.settings)) {
		if !strings.HasSuffix(key, "interface") || !slices.Contains(known, key) {
			continue
		}
		for _, name := range interfaces(e.settings[key]) {
			if !slices.Contains(choices, name) {
				return badInput("cloud %s has the unknown %s %q", e.Name, key, e.settings[key]).WithFix("%s", spec.Suggest(name, choices))
			}
		}
	}
	return nil
}

// locate finds a service's address without making a request.
func (s *Session) locate(opts gophercloud.EndpointOpts) (string, error) {
	types := []string{opts.Type}
	if opts.Type == "block-storage" {
		types = []string{"volumev3", "block-storage", "block-store", "volume"}
	}
	address := s.Entry.settings.endpointOverride(types)
	if address != "" {
		address = strings.NewReplacer("%(project_id)s", s.Project.ID, "%(tenant_id)s", s.Project.ID, "%(user_id)s", s.User.ID).Replace(address)
		if !isWebAddress(address) {
			return "", badInput("its endpoint in clouds.yaml is not a plain HTTP or HTTPS address")
		}
	} else if address = s.fromCatalog(types); address == "" {
		return "", errNotInCatalog
	}
	// gophercloud adds the version for the other services.
	switch root, version := splitVersion(address); {
	case opts.Type == "compute" && version == "":
		return root + "v2.1/", nil
	case opts.Type == "block-storage" && version == "":
		return root + "v3/" + s.Project.ID + "/", nil
	case opts.Type == "block-storage" && !strings.HasPrefix(version, "v3"):
		return "", errNotInCatalog
	case opts.Type == "load-balancer":
		return root, nil
	}
	return gophercloud.NormalizeURL(address), nil
}

func (s *Session) fromCatalog(types []string) string {
	e := s.Entry
	region, name := cmp.Or(e.settings.serviceSetting(types, "region_name"), s.Region), e.settings.serviceSetting(types, "service_name")
	wanted := e.interfacesFor(types)
	if own := e.settings.serviceSetting(types, "service_type"); own != "" {
		types = []string{own}
	}
	for _, serviceType := range types {
		if endpoint := preferredEndpoint(s.endpoints(serviceType, name), region, wanted); endpoint.URL != "" {
			return endpoint.URL
		}
	}
	return ""
}

func (e *Entry) interfacesFor(types []string) []string {
	return interfaces(cmp.Or(e.settings.serviceSetting(types, "interface"), e.cloud.EndpointType))
}

// endpoints lists the catalog's endpoints for a service type, each with its Region set. An empty name matches any service.
func (t Token) endpoints(serviceType, name string) (found []tokens.Endpoint) {
	for _, service := range t.Catalog {
		for _, endpoint := range service.Endpoints {
			if endpoint.Region = cmp.Or(endpoint.RegionID, endpoint.Region); service.Type == serviceType && (name == "" || name == service.Name) {
				found = append(found, endpoint)
			}
		}
	}
	return found
}

// preferredEndpoint returns the region's endpoint for the first wanted interface that has one, or else a zero value.
func preferredEndpoint(endpoints []tokens.Endpoint, region string, wanted []string) tokens.Endpoint {
	for _, name := range wanted {
		if i := slices.IndexFunc(endpoints, func(e tokens.Endpoint) bool { return e.Region == region && e.Interface == name && e.URL != "" }); i >= 0 {
			return endpoints[i]
		}
	}
	return tokens.Endpoint{}
}

// splitVersion cuts an address before the last element of its path that is a
// version, such as v3 or v2.1. The root ends in a slash.
func splitVersion(address string) (root, version string) {
	u, err := url.Parse(address)
	if err != nil {
		return gophercloud.NormalizeURL(address), ""
	}
	elements := strings.Split(strings.TrimRight(u.Path, "/"), "/")
	for i, element := range slices.Backward(elements) {
		if regexp.MustCompile(`^[vV]\d+(\.\d+)?$`).MatchString(element) {
			elements, version = elements[:i], element
			break
		}
	}
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.Join(elements, "/") + "/"}).String(), version
}
