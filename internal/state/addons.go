package state

// Addons are those that preflight turned on.
type Addons struct {
	CloudController bool `json:"cloudController,omitempty"`
	CinderCSI       bool `json:"cinderCSI,omitempty"`
	Ingress         bool `json:"ingress,omitempty"`
}
