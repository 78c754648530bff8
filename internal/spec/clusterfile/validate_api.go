package clusterfile

import (
	"fmt"
	"maps"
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
