package node

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/openssh"
	"example.com/kcl/internal/pki"
)

// ErrLogin means that a host took none of the keys.
var ErrLogin = errors.New("it accepts none of the keys")

// UnknownHostError is a host whose key is not among the trusted ones. Nothing was sent to it.
type UnknownHostError struct {
	Key, Fingerprint string
}

func (e *UnknownHostError) Error() string {
	return "its host key, " + e.Fingerprint + ", is not known"
}

// Recovery says how to log in to a node of which the state may know nothing.
type Recovery struct {
	Address, User string
	Via           DialFunc
	// Keys is called for each login, and its function after it.
	Keys     func() ([]ssh.Signer, func())
	HostKeys []string
	Log      *slog.Logger
}

// NewForRecovery makes no connection yet.
func NewForRecovery(r Recovery) *Client {
	return New(Target{
		Name: "the control plane", User: r.User, Address: func() string { return r.Address }, Via: r.Via, Log: r.Log, login: r.login,
		advice: "Check that the servers run, and that access.allowedCIDRs includes this machine. Behind a bastion, pass --bastion.",
	})
}

func (r Recovery) login(tcp net.Conn) (*ssh.Client, string, error) {
	keys, done := r.Keys()
	defer done()
	client, hostKey, err := loginWithKeys(tcp, r.Address, r.User, keys, func(key ssh.PublicKey) error {
		if text := pki.PublicKeyText(key); !slices.Contains(r.HostKeys, text) {
			return &UnknownHostError{Key: text, Fingerprint: ssh.FingerprintSHA256(key)}
		}
		return nil
	})
	var unknown *UnknownHostError
	switch {
	case errors.As(err, &unknown):
		err = failure.New(failure.Refused, "SSH to %s: %w", r.Address, unknown)
	case openssh.IsLoginRefused(err):
		err = failure.New(failure.Refused, "SSH to %s@%s: %w", r.User, r.Address, ErrLogin)
	}
	return client, hostKey, err
}

// UserKeys returns a Recovery's Keys: the one that the named file stands for or, with none named, all that ssh would use.
// ask is nil when there is nobody to ask for a passphrase.
func UserKeys(getenv func(string) string, identityFile string, ask func(prompt string) (string, error)) (func() ([]ssh.Signer, func()), error) {
	var identities openssh.Identities
	if identityFile != "" {
		identities = openssh.Identities{Files: []string{identityFile}, Only: true}
	}
	load := func() ([]ssh.Signer, func()) {
		keys := identities.Load(getenv)
		return keys.Signers, keys.Close
	}
	signers, done := load()
	if done(); len(signers) > 0 || identityFile == "" {
		return load, nil
	}
	key, err := readIdentity(homedir.Expand(getenv, identityFile), ask)
	if err != nil {
		return nil, failure.New(failure.BadInput, "the SSH key %s: %w", identityFile, err).
			WithFix("Specify the private key for a key in access.sshKeys, or add that key to an agent with ssh-add.")
	}
	return func() ([]ssh.Signer, func()) { return []ssh.Signer{key}, func() {} }, nil
}

func readIdentity(path string, ask func(string) (string, error)) (ssh.Signer, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParsePrivateKey(text)
	if !errors.As(err, new(*ssh.PassphraseMissingError)) || ask == nil {
		return key, err
	}
	passphrase, err := ask("Passphrase for " + path + ": ")
	if err != nil {
		return nil, err
	}
	return ssh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase))
}
