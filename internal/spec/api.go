package spec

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
	Endpoint string `json:"endpoint,omitempty" read:"fold" change:"live" until:"preflight"`
	// ExtraSANs are further names and addresses for its certificate.
	ExtraSANs []string `json:"extraSANs,omitempty" change:"live" until:"verified"`
	// ExtraArgs are the API server's flags, by name.
	ExtraArgs map[string]string `json:"extraArgs,omitempty" change:"rolling-control-plane" until:"verified"`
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
