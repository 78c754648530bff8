package state

import (
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"slices"
)

// encryptionKeySize is what the API server's secretbox provider needs.
const encryptionKeySize = 32

// Encryption is how Kubernetes' Secrets are stored in etcd.
type Encryption struct {
	// Keys are in the order of their creation. None is ever removed, since a snapshot or a backup may need it.
	Keys []EncryptionKey `json:"keys,omitempty"`
	// Active names the key that API servers write with. If it is empty, they write Secrets unencrypted.
	Active string `json:"active,omitempty"`
	// RewriteDue is set while some Secrets may not be stored as Active says.
	RewriteDue bool `json:"rewriteDue,omitempty"`
	// PurgeDue is set while etcd's history or free pages may hold such Secrets.
	PurgeDue bool `json:"purgeDue,omitempty"`
	// Purges counts the finished purges. Each makes a new snapshot due.
	Purges int `json:"purges,omitempty"`
}

// EncryptionKey is one key for Secrets.
type EncryptionKey struct {
	// Name is stored in clear with each Secret that the key has encrypted.
	Name string `json:"name"`
	// Secret is in base64.
	Secret string `json:"secret"`
}

// EncryptionKeyPrefix starts the name of each of the cluster's keys.
func (c Cluster) EncryptionKeyPrefix() string { return fmt.Sprintf("kcl-%.8s-", c.ID) }

// AddEncryptionKey generates a key, and does not activate it. The key's name is random, so that two
// states that have diverged never give one name to different keys.
func (c *Cluster) AddEncryptionKey() {
	suffix, secret := make([]byte, 4), make([]byte, encryptionKeySize)
	rand.Read(suffix)
	rand.Read(secret)
	key := EncryptionKey{Name: fmt.Sprintf("%s%x", c.EncryptionKeyPrefix(), suffix), Secret: base64.StdEncoding.EncodeToString(secret)}
	c.Encryption.Keys = append(slices.Clone(c.Encryption.Keys), key)
}

// Newest returns the name of the newest key, or "" if there is none.
func (e Encryption) Newest() string {
	if len(e.Keys) == 0 {
		return ""
	}
	return e.Keys[len(e.Keys)-1].Name
}

// Has reports whether there is a key of that name.
func (e Encryption) Has(name string) bool {
	return slices.ContainsFunc(e.Keys, func(key EncryptionKey) bool { return key.Name == name })
}

// check returns an error if an API server would not start with these keys.
func (e Encryption) check() error {
	for i, key := range e.Keys {
		if secret, err := base64.StdEncoding.DecodeString(key.Secret); err != nil || len(secret) != encryptionKeySize || key.Name == "" {
			return fmt.Errorf("encryption.keys[%d] is not a named key of %d bytes in base64", i, encryptionKeySize)
		}
	}
	if e.Active != "" && !e.Has(e.Active) {
		return fmt.Errorf("encryption.keys lacks the active key %s", e.Active)
	}
	return nil
}
