package cloud

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

func TestKeystoneIsFoundUnderAnyVersionOrNone(t *testing.T) {
	for written, want := range map[string]string{
		"https://k:5000": "https://k:5000/v3/", "https://k/v3/": "https://k/v3/", "https://k/v2.0": "https://k/v3/",
		"HTTPS://k/identity": "https://k/identity/v3/", "https://v3.k/dev1/identity/v3": "https://v3.k/dev1/identity/v3/",
		"https://k/v3/auth/tokens": "https://k/v3/", "https://[::1]:5000//": "https://[::1]:5000/v3/",
	} {
		if got := keystoneAddress(written); got != want {
			t.Errorf("%s became %s", written, got)
		}
	}
}

func TestServicesAreFoundAsTheEntrySays(t *testing.T) {
	var catalog []tokens.CatalogEntry
	for _, service := range [][3]string{
		{"compute", "nova", "/v2.1"}, {"compute", "legacy", "/v2/p"}, {"network", "neutron", ""}, {"sdn", "sdn", ""},
		{"volume", "cinder1", "/v1/p"}, {"volumev3", "cinder", "/v3/p"}, {"load-balancer", "octavia", "/v2"},
	} {
		listed := tokens.CatalogEntry{Type: service[0], Name: service[1]}
		for _, at := range [][2]string{{"south", "public"}, {"north", "internal"}, {"north", "public"}} {
			listed.Endpoints = append(listed.Endpoints, tokens.Endpoint{
				Region: at[0], Interface: at[1], URL: fmt.Sprintf("https://%s.%s.%s%s", service[1], at[1], at[0], service[2]),
			})
		}
		catalog = append(catalog, listed)
	}
	for _, c := range [][3]string{
		{"", "compute", "https://nova.public.north/v2.1/"},
		{"endpoint_type: internalURL", "compute", "https://nova.internal.north/v2.1/"},
		{"interface: [admin, Internal]", "compute", "https://nova.internal.north/v2.1/"},
		{"interface: admin", "compute", ""},
		{"interface: internal, network_interface: public", "network", "https://neutron.public.north/"},
		{"network_interface: internal", "compute", "https://nova.public.north/v2.1/"},
		{"volume_endpoint_type: internal", "block-storage", "https://cinder.internal.north/v3/p/"},
		{"network_region_name: south", "network", "https://neutron.public.south/"},
		{"network_service_type: sdn", "network", "https://sdn.public.north/"},
		{"compute_service_name: legacy", "compute", "https://legacy.public.north/v2/p/"},
		{"compute_endpoint: 'https://mine/compute'", "compute", "https://mine/compute/v2.1/"},
		{"image_endpoint: 'https://old', image-endpoint-override: 'https://new'", "image", "https://new/"},
		{"block_storage_endpoint_override: 'https://mine/v3/%(project_id)s'", "block-storage", "https://mine/v3/p/"},
		{"volumev3_endpoint: 'https://mine'", "block-storage", "https://mine/v3/p/"},
		{"volume_service_type: volume", "block-storage", ""},
		{"", "load-balancer", "https://octavia.public.north/"},
	} {
		e, err := load(t, entry(c[0]), "")
		if err != nil {
			t.Fatal(err)
		}
		s := &Session{Region: "north", Login: &Login{Entry: e, Token: Token{Catalog: catalog, Project: Named{ID: "p"}}}}
		if got, err := s.locate(gophercloud.EndpointOpts{Type: c[1]}); got != c[2] || errors.Is(err, errNotInCatalog) != (got == "") {
			t.Errorf("%q: got %q, %v", c, got, err)
		}
	}
}

func TestOldNovaGetsAnOldMicroversionWithOrWithoutItsDocument(t *testing.T) {
	for newest, want := range map[string]string{"2.90": taggedServers, "2.38": softPolicies, "2.12": "", "": ""} {
		for _, hidden := range []bool{false, true} {
			nova := wire(func(r *http.Request) (*http.Response, error) {
				switch asked := r.Header.Get("X-OpenStack-Nova-API-Version"); {
				case r.URL.Path == "/v2.1/" && !hidden:
					return reply(r, http.StatusOK, fmt.Sprintf(`{"version": {"min_version": "2.1", "version": %q}}`, newest))
				case r.URL.Path != "/v2.1/p/flavors":
					return reply(r, http.StatusOK, "<html>")
				case newest == "":
					return reply(r, http.StatusOK, "{}")
				case asked > newest:
					return reply(r, http.StatusNotAcceptable, "")
				default:
					return reply(r, http.StatusOK, "{}", "OpenStack-API-Version", "compute "+asked)
				}
			})
			got, err := microversion(t.Context(), gophercloud.ServiceClient{ProviderClient: newProvider(nova), Endpoint: "http://nova/v2.1/p/", Type: "compute"})
			if got != want || err != nil {
				t.Errorf("up to %q, hidden %v: got %q, %v", newest, hidden, got, err)
			}
		}
	}
}
