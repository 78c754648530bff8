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

	"example.com/kcl/internal/spec"
)

var errNotInCatalog = errors.New("the catalog lists none for that region and interface")

// serviceSetting reads a setting such as block_storage_interface, under any of a service's types.
func (e *Entry) serviceSetting(types []string, key string) string {
	var keys []string
	for _, name := range types {
		keys = append(keys, strings.ReplaceAll(name, "-", "_")+"_"+key)
	}
	return e.first(keys...)
}

func (e *Entry) endpointOverride(types []string) string {
	return cmp.Or(e.serviceSetting(types, "endpoint_override"), e.serviceSetting(types, "endpoint"))
}

// interfaces reads a list of them, in order of preference.
func interfaces(setting string) []string {
	names := words(cmp.Or(setting, "public"))
	for i := range names {
		names[i] = strings.TrimSuffix(names[i], "url")
	}
	return names
}

// checkInterfaces looks at those that kcl reads.
func (e *Entry) checkInterfaces() error {
	choices, known := []string{"public", "internal", "admin"}, environmentKeys()
	for _, key := range slices.Sorted(maps.Keys(e.settings)) {
		if !strings.HasSuffix(key, "interface") || !slices.Contains(known, key) {
			continue
		}
		for _, name := range interfaces(e.settings[key]) {
			if !slices.Contains(choices, name) {
				return bad("cloud %s has the unknown %s %q", e.Name, key, e.settings[key]).WithFix("%s", spec.Suggest(name, choices))
			}
		}
	}
	return nil
}

// locate finds a service's address with no request.
func (s *Session) locate(opts gophercloud.EndpointOpts) (string, error) {
	types := []string{opts.Type}
	if opts.Type == "block-storage" {
		types = []string{"volumev3", "block-storage", "block-store", "volume"}
	}
	address := s.Entry.endpointOverride(types)
	if address != "" {
		address = strings.NewReplacer("%(project_id)s", s.Project.ID, "%(tenant_id)s", s.Project.ID, "%(user_id)s", s.User.ID).Replace(address)
		if !isWebAddress(address) {
			return "", bad("its endpoint in clouds.yaml is not a plain HTTP or HTTPS address")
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
	region, name := cmp.Or(e.serviceSetting(types, "region_name"), s.Region), e.serviceSetting(types, "service_name")
	wanted := interfaces(cmp.Or(e.serviceSetting(types, "interface"), e.settings["interface"]))
	if own := e.serviceSetting(types, "service_type"); own != "" {
		types = []string{own}
	}
	for _, serviceType := range types {
		byInterface := map[string]string{}
		for _, service := range s.Catalog {
			for _, endpoint := range service.Endpoints {
				if service.Type == serviceType && cmp.Or(name, service.Name) == service.Name && cmp.Or(endpoint.RegionID, endpoint.Region) == region {
					byInterface[endpoint.Interface] = cmp.Or(byInterface[endpoint.Interface], endpoint.URL)
				}
			}
		}
		for _, audience := range wanted {
			if address := byInterface[audience]; address != "" {
				return address
			}
		}
	}
	return ""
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
