package state

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"

	"example.com/kcl/internal/cloudconf"
)

// AgentCommand stands in Inventory.Command for the operations of the agent.
const AgentCommand = "kcl agent"

// AgentInstalled is reached once a node may have the agent.
const AgentInstalled Milestone = "agent"

// Agent holds what the agent on the control plane needs, besides the rest of the state.
type Agent struct {
	// Credential is an application credential. Its mode says whether kcl has created it, or the user has supplied it.
	Credential Credential `json:"credential,omitzero"`
	// NextCredential becomes the agent's once it works. OldCredentials are not yet known to be deleted.
	NextCredential Credential   `json:"nextCredential,omitzero"`
	OldCredentials []Credential `json:"oldCredentials,omitempty"`
	Keystone       Keystone     `json:"keystone,omitzero"`
	// KclVersion is the version of the kcl with which a person has last set the nodes up.
	KclVersion string `json:"kclVersion,omitempty"`
}

// AgentAuthURL returns the address at which the nodes reach Keystone.
func (c Cluster) AgentAuthURL() string {
	return cmp.Or(c.Spec.Addons.CloudConfig[cloudconf.Global].Get("auth-url"), c.Agent.Keystone.AuthURL)
}

// CheckKnownFields returns an error if the copy has a field that this kcl would drop when it saves the state.
func (s Copy) CheckKnownFields() error {
	for name, text := range s.Files {
		var record any = &Node{}
		if name == clusterFile {
			record = &Cluster{}
		}
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(record); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
