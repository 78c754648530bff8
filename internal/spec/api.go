package spec

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// The ways by which users reach the control plane.
const (
	EndpointAuto = "auto"
	// EndpointOctavia is a load balancer.
	EndpointOctavia = "octavia"
	// EndpointKeepalived is an address that moves between control-plane nodes.
	EndpointKeepalived = "keepalived"
	// EndpointNodes is each control-plane node's own address.
	EndpointNodes = "nodes"
)

// API is the engine's API, as users see it.
type API struct {
	// Endpoint is empty for auto.
	Endpoint string `json:"endpoint,omitempty" read:"fold"`
	// ExtraSANs are further names and addresses for its certificate.
	ExtraSANs []string `json:"extraSANs,omitempty"`
	// ExtraArgs are the API server's flags, by name.
	ExtraArgs map[string]string `json:"extraArgs,omitempty"`
}

// ProviderOVN balances packets, so it knows nothing of HTTP, and members see the client's own address.
const ProviderOVN = "ovn"

// LoadBalancer applies to the API's, and to those of Services and Ingresses.
type LoadBalancer struct {
	// Provider is one of Octavia's. Empty leaves the choice to kcl.
	Provider string `json:"provider,omitempty"`
}

// IsPathArgument reports whether an argument of the API server names a file on the node.
func IsPathArgument(name, value string) bool {
	return value != "" && value != "-" && matches(`.*-(file|config|path)`, name)
}

func (v *validator) api() {
	if v.API.Endpoint != "" {
		v.oneOf("api.endpoint", v.API.Endpoint, "API.endpoint")
	}
	v.names("api.extraSANs", v.API.ExtraSANs)
	for i, name := range v.API.ExtraSANs {
		field := fmt.Sprintf("api.extraSANs[%d]", i)
		if v.host(field, strings.TrimPrefix(name, "*.")); name != strings.ToLower(name) || strings.Contains(name, "_") {
			v.report(field, "Write it in lower case, with no _.", "%q cannot be a name in a certificate", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.API.ExtraArgs)) {
		v.apiArgument(name, v.API.ExtraArgs[name])
	}
}

func (v *validator) apiArgument(name, value string) {
	const own = `etcd-(servers|cafile|certfile|keyfile)|advertise-address|bind-address|secure-port|service-cluster-ip-range|client-ca-file|tls-(cert|private-key)-file`
	switch field := "api.extraArgs." + name; {
	case !matches(`[a-z][a-z0-9-]*`, name):
		v.report(field, "Write the name alone, without -- or =, such as `oidc-client-id: kubernetes`.", "this is not the name of a flag")
	case matches(own, name):
		v.report(field, "Remove it.", "kcl sets this itself, from the rest of the file")
	case name == "anonymous-auth" && strings.EqualFold(value, "false"):
		v.report(field, "Use authentication-config, and let anonymous requests reach /livez and /readyz.",
			"the kubelet and the load balancer check the API server's health without a login")
	case IsPathArgument(name, value) && !matches(`(/[^/\x00-\x1f]+){2,}`, value):
		v.report(field, "Write its whole path on the nodes, and put it there with controlPlane.files.", "%q is not the path of a file in a folder", value)
	}
}
