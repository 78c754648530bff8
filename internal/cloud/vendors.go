package cloud

import (
	_ "embed"
	"strings"

	"example.com/kcl/internal/yamlfile"
)

//go:embed vendors.yaml
var vendorProfiles string

// useVendorProfile falls back to a built-in profile, for an entry that has no address from any other source.
func (e *Entry) useVendorProfile() error {
	if e.profile == "" || e.profileKnown || e.layers.flatten()["auth_url"] != "" {
		return nil
	}
	all, err := yamlfile.Read("vendors.yaml", strings.NewReader(vendorProfiles))
	vendor := yamlfile.Get(all, e.profile)
	if published := yamlfile.Get(vendor, "profile"); published != nil {
		e.profile = published.Value
	} else if vendor != nil {
		e.layers.profile, e.profileKnown = readSettings(vendor), true
	}
	return err
}
