package state

import (
	"maps"
	"slices"
	"time"

	"example.com/kcl/internal/pki"
)

// Rotation holds what is needed to finish the replacement of a secret.
type Rotation struct {
	Credential    Round `json:"credential,omitzero"`
	Certs         Round `json:"certs,omitzero"`
	SSH           Round `json:"ssh,omitzero"`
	CloudCA       Round `json:"cloudCA,omitzero"`
	EncryptionKey Round `json:"encryptionKey,omitzero"`

	// NextCredential becomes the cluster's once it works.
	NextCredential Credential `json:"nextCredential,omitzero"`
	// OldCredentials have been replaced, and are not known to be gone.
	OldCredentials []Credential `json:"oldCredentials,omitempty"`
	// NextSSHKey becomes the cluster's once every node has accepted it.
	NextSSHKey pki.SSHKey `json:"nextSSHKey,omitzero"`
	// OldSSHKey is the public half of a key that nodes may still accept.
	OldSSHKey string `json:"oldSSHKey,omitempty"`
}

// Round is one rotation, which may take several runs.
type Round struct {
	// ID is empty unless one is under way.
	ID string `json:"id,omitempty"`
	// Ended is when the last one was finished.
	Ended time.Time `json:"ended,omitzero"`
}

// Credentials lists all that the cluster may have in Keystone, each with its mode.
func (c Cluster) Credentials() []Credential {
	current := c.Credential
	current.Mode = c.Choices.IdentityMode
	all := slices.Concat([]Credential{current, c.Rotation.NextCredential}, c.Rotation.OldCredentials)
	return slices.DeleteFunc(all, func(c Credential) bool { return !c.MayExist() })
}

// MayExist reports whether Keystone may have been asked to make the credential.
func (c Credential) MayExist() bool { return c.ID != "" || c.Edition != "" }

// Rotated notes the round in which one of the node's keys was last replaced.
func (n *Node) Rotated(key, round string) {
	rounds := map[string]string{}
	maps.Copy(rounds, n.Rounds)
	rounds[key], n.Rounds = round, rounds
}
