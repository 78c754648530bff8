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

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/yamlfile"
)

// fetchProfile fills the entry's gaps from a profile that is an address, where
// the cloud publishes its own settings.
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
	profile, own := yamlfile.Get(root, "profile"), e.settings
	e.settings, e.profileKnown = map[string]string{}, true
	e.absorb(profile)
	e.regions = cmp.Or(e.regions, yamlfile.Get(profile, "regions"))
	err = e.chooseRegion(own["region_name"])
	// A page on the web chooses neither local files nor whether certificates are checked.
	for _, key := range []string{"cacert", "cert", "key", "verify", "insecure"} {
		delete(e.settings, key)
	}
	maps.Copy(e.settings, own)
	return cmp.Or(err, e.checkInterfaces())
}
