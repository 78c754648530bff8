package state

import (
	"cmp"
	"slices"
	"time"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

// Rotation holds what is needed to finish the replacement of a secret.
type Rotation struct {
	Credential    Round `json:"credential,omitzero"`
	Certs         Round `json:"certs,omitzero"`
	SSH           Round `json:"ssh,omitzero"`
	CloudCA       Round `json:"cloudCA,omitzero"`
	EncryptionKey Round `json:"encryptionKey,omitzero"`

	CA Round `json:"ca,omitzero"`
	// NextKeys holds, by name, the CAs and the service-account key that are trusted already, and sign nothing yet.
	NextKeys map[string]pki.Pair `json:"nextKeys,omitempty"`
	// RetiredKeys holds the certificates of all former CAs and the former service-account public keys, in PEM.
	RetiredKeys string `json:"retiredKeys,omitempty"`
	// CrossCertificates has each Kubernetes CA signed by its predecessor, the newest first.
	CrossCertificates string `json:"crossCertificates,omitempty"`
	// Seed is the key of the first etcd CA, once that has been replaced. See Cluster.Seed.
	Seed string `json:"seed,omitempty"`
	// NextCredential becomes the cluster's once it works.
	NextCredential Credential `json:"nextCredential,omitzero"`
	// OldCredentials have been replaced, and are not yet known to be deleted.
	OldCredentials []Credential `json:"oldCredentials,omitempty"`
	// NextSSHKey becomes the cluster's once every node has accepted it.
	NextSSHKey pki.SSHKey `json:"nextSSHKey,omitzero"`
	// OldSSHKey is the public half of a key that nodes may still accept.
	OldSSHKey string `json:"oldSSHKey,omitempty"`
}

// Round is one rotation, which may take several runs.
type Round struct {
	// ID is empty unless a rotation is in progress.
	ID string `json:"id,omitempty"`
	// Stage is the number of stages that have begun, for a rotation that has stages.
	Stage int `json:"stage,omitempty"`
	// Finished is when the last rotation finished.
	Finished time.Time `json:"ended,omitzero"`
}

// Seed returns the secret from which the keys of snapshots are derived. No rotation changes it, so that old snapshots still open.
func (c Cluster) Seed() string { return cmp.Or(c.Rotation.Seed, c.Keys[EtcdCA].Key) }

// Credentials lists every credential that the cluster may have in Keystone, each with its mode.
func (c Cluster) Credentials() []Credential {
	current := c.Credential
	current.Mode = c.Choices.IdentityMode
	all := slices.Concat([]Credential{current, c.Rotation.NextCredential}, c.Rotation.OldCredentials, c.Agent.OldCredentials)
	if all = append(all, c.Agent.NextCredential); c.Agent.Credential.Mode != spec.IdentitySupplied {
		all = append(all, c.Agent.Credential)
	}
	return slices.DeleteFunc(all, func(c Credential) bool { return !c.MayExist() })
}

// MayExist reports whether Keystone may have been asked to create the credential.
func (c Credential) MayExist() bool { return c.ID != "" || c.Edition != "" }

// Rotated records the round in which one of the node's keys was replaced.
func (n *Node) Rotated(key, round string) {
	n.Rounds = cloneOrEmpty(n.Rounds)
	n.Rounds[key] = round
}

// RoundOf selects the round of one kind of rotation.
type RoundOf func(*Rotation) *Round

// CredentialRound selects the rotation of the cloud credential.
func CredentialRound(r *Rotation) *Round { return &r.Credential }

// CertsRound selects the rotation of the certificates.
func CertsRound(r *Rotation) *Round { return &r.Certs }

// CARound selects the rotation of the cluster's CAs.
func CARound(r *Rotation) *Round { return &r.CA }

// CloudCARound selects the rotation of the cloud's CA certificate.
func CloudCARound(r *Rotation) *Round { return &r.CloudCA }

// SSHRound selects the rotation of the SSH keys.
func SSHRound(r *Rotation) *Round { return &r.SSH }

// EncryptionRound selects the rotation of the key that encrypts Secrets.
func EncryptionRound(r *Rotation) *Round { return &r.EncryptionKey }

// In returns the selected round of a cluster.
func (of RoundOf) In(store *Store) Round { return *of(new(store.Cluster().Rotation)) }

// IsUnderWay reports whether any rotation has begun and not finished.
func (r Rotation) IsUnderWay() bool {
	return r.Credential.ID+r.Certs.ID+r.SSH.ID+r.CloudCA.ID+r.EncryptionKey.ID+r.CA.ID != ""
}
