package pki

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"strings"

	"golang.org/x/crypto/ssh"
)

// SSHKey is an Ed25519 key in OpenSSH's two file formats.
type SSHKey struct {
	Public  string `json:"public"`
	Private string `json:"private"`
}

// NewSSHKey makes a key for a user or a host.
func NewSSHKey() (SSHKey, error) {
	_, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return SSHKey{}, fmt.Errorf("generate an SSH key: %w", err)
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return SSHKey{}, fmt.Errorf("encode an SSH key: %w", err)
	}
	public, err := ssh.NewPublicKey(private.Public())
	if err != nil {
		return SSHKey{}, fmt.Errorf("encode an SSH key: %w", err)
	}
	return SSHKey{Public: PublicKeyText(public), Private: string(pem.EncodeToMemory(block))}, nil
}

// PublicKeyText formats a key as SSHKey.Public holds it.
func PublicKeyText(key ssh.PublicKey) string {
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key)))
}

// Signer parses the private key.
func (k SSHKey) Signer() (ssh.Signer, error) {
	signer, err := ssh.ParsePrivateKey([]byte(k.Private))
	if err != nil {
		return nil, fmt.Errorf("read a saved SSH key: %w", err)
	}
	return signer, nil
}
