package node

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/homedir"
	"example.com/kcl/internal/pki"
)

// ErrLogin means that a host took none of the keys.
var ErrLogin = errors.New("it takes none of the keys")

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
	case err != nil && (strings.Contains(err.Error(), "unable to authenticate") || strings.Contains(err.Error(), "Too many authentication failures")):
		err = failure.New(failure.Refused, "SSH to %s@%s: %w", r.User, r.Address, ErrLogin)
	}
	return client, hostKey, err
}

// agentKeys are of use until hangUp is called. An agent that has gone is as good as none.
func agentKeys(getenv func(string) string) (keys []ssh.Signer, hangUp func()) {
	socket := getenv("SSH_AUTH_SOCK")
	if socket == "" {
		return nil, func() {}
	}
	conn, err := net.DialTimeout("unix", socket, dialTimeout)
	if err != nil {
		return nil, func() {}
	}
	_ = conn.SetDeadline(time.Now().Add(handshakeTimeout))
	keys, _ = agent.NewClient(conn).Signers()
	return keys, func() { conn.Close() }
}

// UserKeys returns a Visit's Keys: the one in the named file or, with none named,
// the agent's and those that ssh would read. ask is nil when there is nobody to ask.
func UserKeys(getenv func(string) string, identityFile string, ask func(prompt string) (string, error)) (func() ([]ssh.Signer, func()), error) {
	if identityFile == "" {
		files, _ := bastion{getenv: getenv}.fileKeys() // One that has a passphrase is for the agent to offer.
		return func() ([]ssh.Signer, func()) {
			held, hangUp := agentKeys(getenv)
			return append(held, files...), hangUp
		}, nil
	}
	key, err := readIdentity(homedir.Expand(getenv, identityFile), ask)
	if err != nil {
		return nil, failure.New(failure.BadInput, "the SSH key %s: %w", identityFile, err).
			WithFix("Name the private half of a key in access.sshKeys, or add it to an agent with ssh-add and leave out --identity.")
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
