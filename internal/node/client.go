// Package node manages one node: its files, systemd units, journal and SSH keys.
// All of that is built on the small Host interface, which SSH implements.
package node

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/openssh"
	"example.com/kcl/internal/pki"
)

var (
	// ErrHostKey means that the host presented a key that is not the node's.
	ErrHostKey = errors.New("the host key is not the one that kcl gave this node")
	// ErrKeyRefused means that a node's sshd answers, and refuses the login.
	ErrKeyRefused = errors.New("it does not accept the cluster's SSH key")
	// ErrNoForwarding means that a node's sshd opens no connection for its clients.
	ErrNoForwarding = errors.New("sshd does not allow TCP forwarding")
)

// DialFunc opens a TCP connection.
type DialFunc func(ctx context.Context, address string) (net.Conn, error)

// Target says how to reach a node.
type Target struct {
	Name string
	User string
	// NoConsole is set for a server that has no console log.
	NoConsole bool
	// Key, Address and HostKeys are called for each connection, because a create or a rotation changes them.
	Key      func() pki.SSHKey
	Address  func() string
	HostKeys func() []string
	// Via dials the node. The default is Direct.
	Via DialFunc
	// NewHost makes the Host for this target. The default is SSH.
	NewHost func(Target) Host
	Log     *slog.Logger

	// login and advice replace the defaults for a bastion, and for a node that is not in the state.
	login  loginFunc
	advice string
}

// ConnectionError classifies a failed or lost connection to the target, and adds what to do about it.
func (t Target) ConnectionError(err error) error {
	switch {
	case failure.Is(err, failure.Refused):
		return err
	case errors.Is(err, ErrHostKey):
		return failure.New(failure.Failed, "SSH to %s at %s: %w", t.Name, t.Address(), ErrHostKey).WithCode(failure.CodeHostKey).
			WithFix("Another machine may have that address now, or the server was rebuilt. Check with `kcl status`.")
	}
	if openssh.IsLoginRefused(err) {
		// This is transient, because sshd may start before the user has its key.
		return failure.New(failure.Transient, "SSH to %s at %s: %w for the user %s", t.Name, t.Address(), ErrKeyRefused, t.User).WithCode(failure.CodeSSHFailed).
			WithFix("If the node is new, `kcl logs %s --console` shows whether it has read its user-data, and `os` must match its image. "+
				"Otherwise check that the user's authorized_keys file and sshd's settings were not changed.", t.Name)
	}
	advice := "See `kcl status` and `kcl logs " + t.Name + " --console`, and check that access.allowedCIDRs includes this machine."
	if t.NoConsole {
		advice = "See `kcl status`, and check that access.allowedCIDRs includes this machine."
	}
	return failure.New(failure.Transient, "SSH to %s at %s: %w", t.Name, t.Address(), err).WithCode(failure.CodeSSHFailed).WithFix("%s", cmp.Or(t.advice, advice))
}

// Client is a handle on one node. It runs commands itself, and has a field for each other subject.
type Client struct {
	Target
	Connection
	Files     Files
	Units     Units
	Journal   Journal
	Keys      Keys
	StateCopy StateCopy
	Custom    Custom
	Restart   Restart

	host Host
}

// New returns a client that has not connected yet.
func New(target Target) *Client {
	if target.Via == nil {
		target.Via = Direct
	}
	if target.NewHost == nil {
		target.NewHost = newSSHHost
	}
	return newClient(target, target.NewHost(target))
}

func newClient(target Target, host Host) *Client {
	c := &Client{Target: target, Connection: host, host: host}
	c.Files, c.Units, c.Journal, c.Keys = Files{node: c}, Units{node: c}, Journal{c}, Keys{c}
	c.StateCopy, c.Custom, c.Restart = StateCopy{c}, Custom{c}, Restart{c}
	return c
}
