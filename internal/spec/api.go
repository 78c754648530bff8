package spec

import (
	"cmp"
	"net/netip"
)

// The values of api.endpoint, which say how users reach the control plane.
const (
	EndpointAuto = "auto"
	// EndpointOctavia is a load balancer.
	EndpointOctavia = "octavia"
	// EndpointKeepalived is a virtual IP that moves between control-plane nodes.
	EndpointKeepalived = "keepalived"
	// EndpointNodes is each control-plane node's own address.
	EndpointNodes = "nodes"
)

// API says how the orchestrator's API is reached and run.
type API struct {
	// Endpoint is empty for auto.
	Endpoint string `json:"endpoint,omitempty" read:"fold" change:"live" until:"preflight"`
	// Address is a floating IP of the user's, which the cluster uses in place of one of its own.
	Address netip.Addr `json:"address,omitzero" change:"live" until:"verified"`
	// ExtraSANs are additional names and addresses for the API's certificate.
	ExtraSANs []string `json:"extraSANs,omitempty" change:"live" until:"verified"`
	// ExtraArgs are the API server's flags, by name.
	ExtraArgs map[string]string `json:"extraArgs,omitempty" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
	OIDC      OIDC              `json:"oidc,omitzero" engine:"kubernetes" change:"rolling-control-plane" until:"verified"`
}

// OIDC is the OpenID Connect provider whose tokens the API server accepts.
type OIDC struct {
	IssuerURL string `json:"issuerURL,omitempty"`
	ClientID  string `json:"clientID,omitempty"`
	// CA is PEM text.
	CA             string `json:"ca,omitempty"`
	UsernameClaim  string `json:"usernameClaim,omitempty"`
	UsernamePrefix string `json:"usernamePrefix,omitempty"`
	GroupsClaim    string `json:"groupsClaim,omitempty"`
	GroupsPrefix   string `json:"groupsPrefix,omitempty"`
	// Scopes are what a kubeconfig asks for in addition to openid.
	Scopes []string `json:"scopes,omitempty"`
}

// PrefixOfGroups is not empty by default, so that no group of the provider's can pass for one such as system:masters.
func (o OIDC) PrefixOfGroups() string {
	if o.GroupsClaim == "" || o.GroupsPrefix == "-" {
		return ""
	}
	return cmp.Or(o.GroupsPrefix, "oidc:")
}

// ProviderOVN is the Octavia provider that works at layer 4. It does not support HTTP, and members see the client's own address.
const ProviderOVN = "ovn"

// LoadBalancer applies to the load balancers of the API, Services and Ingresses.
type LoadBalancer struct {
	// Provider is an Octavia provider. If it is empty, kcl chooses one.
	Provider string `json:"provider,omitempty"`
}

// IsPathArgument reports whether an argument of the API server names a file on the node.
func IsPathArgument(name, value string) bool {
	return value != "" && value != "-" && matches(`.*-(file|config|path)`, name)
}
