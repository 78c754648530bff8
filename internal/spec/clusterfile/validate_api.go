package clusterfile

import (
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"example.com/kcl/internal/spec"
)

func checkAPI(r *report, api spec.API) {
	if api.Endpoint != "" {
		r.oneOf("api.endpoint", api.Endpoint, "API.endpoint")
	}
	r.names("api.extraSANs", api.ExtraSANs)
	for i, name := range api.ExtraSANs {
		field := fmt.Sprintf("api.extraSANs[%d]", i)
		if r.host(field, strings.TrimPrefix(name, "*.")); name != strings.ToLower(name) || strings.Contains(name, "_") {
			r.add(field, "Write it in lower case, with no _.", "%q cannot be a name in a certificate", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(api.ExtraArgs)) {
		checkAPIArgument(r, name, api.ExtraArgs[name])
	}
	if !reflect.ValueOf(api.OIDC).IsZero() {
		checkOIDC(r, api)
	}
}

func checkOIDC(r *report, api spec.API) {
	if issuer, err := url.Parse(api.OIDC.IssuerURL); err != nil || issuer.Scheme != "https" || issuer.Host == "" || issuer.User != nil || issuer.RawQuery+issuer.Fragment != "" {
		r.add("api.oidc.issuerURL", "Write the provider's issuer, like https://login.example.org/realms/staff.", "this is not an HTTPS address without a login or a query")
	}
	if api.OIDC.ClientID == "" {
		r.add("api.oidc.clientID", "Add the ID under which the provider knows the cluster.", "a client ID is required")
	}
	r.certificates("api.oidc.ca", api.OIDC.CA)
	r.names("api.oidc.scopes", api.OIDC.Scopes)
	for _, name := range slices.Sorted(maps.Keys(api.ExtraArgs)) {
		if matches(`authentication-config|oidc-(issuer-url|client-id|ca-file|(username|groups)-(claim|prefix))`, name) {
			r.add("api.extraArgs."+name, "Keep one of the two.", "this conflicts with api.oidc")
		}
	}
}

func checkAPIArgument(r *report, name, value string) {
	const own = `etcd-(servers|cafile|certfile|keyfile)|advertise-address|bind-address|secure-port|service-cluster-ip-range|client-ca-file|tls-(cert|private-key)-file`
	switch field := "api.extraArgs." + name; {
	case !matches(`[a-z][a-z0-9-]*`, name):
		r.add(field, "Write the name alone, without -- or =, such as `oidc-client-id: kubernetes`.", "this is not the name of a flag")
	case matches(own, name):
		r.add(field, "Remove it.", "kcl sets this itself, from the rest of the file")
	case name == "anonymous-auth" && strings.EqualFold(value, "false"):
		r.add(field, "Use authentication-config, and let anonymous requests reach /livez and /readyz.",
			"the kubelet and the load balancer check the API server's health without a login")
	case spec.IsPathArgument(name, value) && !matches(`(/[^/\x00-\x1f]+){2,}`, value):
		r.add(field, "Write its whole path on the nodes, and put it there with controlPlane.files.", "%q is not the path of a file in a directory", value)
	}
}
