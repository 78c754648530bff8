package cloud

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"net/url"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/utils/v2/openstack/clientconfig"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/yamlfile"
)

// layers holds the sources of one entry, each of which overrides those before it. It is the loader that clientconfig
// reads them through, because clientconfig's own loader misses some of the files and most of the spellings that the
// openstack CLI accepts. docs/contributing/cloud.md lists these gaps, and layers_test.go demonstrates most of them.
type layers struct{ profile, clouds, secure, region settings }

// selected is the name under which clientconfig sees the entry, its profile and its region. kcl has chosen them already.
const selected = "selected"

func (l layers) LoadCloudsYAML() (map[string]clientconfig.Cloud, error) {
	cloud := l.clouds.cloud()
	cloud.Profile, cloud.Regions = selected, []clientconfig.Region{{Name: selected, Values: l.region.cloud()}}
	return map[string]clientconfig.Cloud{selected: cloud}, nil
}

func (l layers) LoadSecureCloudsYAML() (map[string]clientconfig.Cloud, error) {
	return map[string]clientconfig.Cloud{selected: l.secure.cloud()}, nil
}

func (l layers) LoadPublicCloudsYAML() (map[string]clientconfig.Cloud, error) {
	return map[string]clientconfig.Cloud{selected: l.profile.cloud()}, nil
}

// cloud converts a layer to clientconfig's type. It leaves verify out, because clientconfig's merge loses a false value.
func (s settings) cloud() clientconfig.Cloud {
	cloud := clientconfig.Cloud{
		AuthType: clientconfig.AuthType(s["auth_type"]), RegionName: s["region_name"], EndpointType: s["interface"],
		CACertFile: s["cacert"], ClientCertFile: s["cert"], ClientKeyFile: s["key"], AuthInfo: &clientconfig.AuthInfo{},
	}
	text, _ := json.Marshal(s)               // Strings always encode.
	_ = json.Unmarshal(text, cloud.AuthInfo) // Only allow_reauth is not a string, and kcl ignores it.
	return cloud
}

// flatten merges the layers by key, which keeps the keys for which clientconfig has no field.
func (l layers) flatten() settings {
	all := settings{}
	for _, layer := range []settings{l.profile, l.clouds, l.secure, l.region} {
		maps.Copy(all, layer)
	}
	return all
}

// merge computes the entry's effective settings from its layers.
func (e *Entry) merge() error {
	cloud, err := clientconfig.GetCloudFromYAML(&clientconfig.ClientOpts{Cloud: selected, RegionName: selected, YAMLOpts: e.layers})
	if err == nil {
		e.cloud, e.auth, e.settings = *cloud, *cloud.AuthInfo, e.layers.flatten()
	}
	return err
}

// fetchProfile downloads a profile that is a URL, at which the cloud publishes its own settings.
// The entry's own settings override it.
func (e *Entry) fetchProfile(ctx context.Context, transport http.RoundTripper) error {
	if e.profileKnown || !isWebAddress(e.profile) {
		return nil
	}
	u, _ := url.Parse(e.profile) // It is an address.
	address := u.Scheme + "://" + u.Host + "/.well-known/openstack/api"
	var document json.RawMessage
	_, err := newProvider(transport).Request(forLogin(ctx), http.MethodGet, address, &gophercloud.RequestOpts{JSONResponse: &document}) //nolint:bodyclose // gophercloud does.
	if err != nil {
		return failure.New(failure.Failed, "could not read the profile of cloud %s at %s: %w", e.Name, address, Explain(err)).
			WithFix("Correct profile in clouds.yaml, or replace it with auth.auth_url.")
	}
	root, err := yamlfile.Read(address, bytes.NewReader(document))
	if err != nil {
		return err
	}
	profile := yamlfile.Get(root, "profile")
	published := readSettings(profile)
	e.layers.profile, e.profileKnown, e.regions = published, true, cmp.Or(e.regions, yamlfile.Get(profile, "regions"))
	region, err := e.regionLayer(cmp.Or(e.Region(), published["region_name"]))
	maps.Copy(published, region)
	// A web page must not choose local files, nor whether certificates are verified.
	for _, key := range []string{"cacert", "cert", "key", "verify", "insecure"} {
		delete(published, key)
	}
	return cmp.Or(err, e.merge(), e.checkInterfaces())
}
