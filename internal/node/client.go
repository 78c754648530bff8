// Package node reaches a node over SSH: host keys, commands, file sync, units
// and the journal.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/pki"
)

const (
	dialTimeout      = 4 * time.Second
	handshakeTimeout = 45 * time.Second
	keepAliveEvery   = 5 * time.Second
	keepAliveTimeout = 20 * time.Second
	// maxSessions stays under sshd's default limit of 10 for one connection.
	maxSessions = 8
)

// ErrHostKey means that the host presented a key that is not the node's.
var ErrHostKey = errors.New("the host key is not the one that kcl gave this node")

// DialFunc opens a TCP connection.
type DialFunc func(ctx context.Context, address string) (net.Conn, error)

// Target says how to reach a node.
type Target struct {
	Name string
	User string
	Key  ssh.Signer
	// NoConsole is set for a server that has no console log.
	NoConsole bool
	// Address and HostKeys are asked at each connection, since both become
	// known, and change, while a cluster is made.
	Address  func() string
	HostKeys func() []string
	// Via, if set, dials through another node.
	Via DialFunc
	Log *slog.Logger
}

// Client is a connection to a node that is made, and remade, when it is needed.
type Client struct {
	Target
	*link
	// These two are nil, but for a client of Foreseeing.
	knownFiles *memo[string]
	knownUnits *memo[unit]
}

// link is a client's connection.
type link struct {
	sessions chan struct{}
	// login runs the handshake, under mu. advice is for a host that does not answer.
	login  func(net.Conn) (ssh.Conn, <-chan ssh.NewChannel, <-chan *ssh.Request, error)
	advice string

	mu      sync.Mutex
	conn    *ssh.Client
	hostKey string
}

// New makes no connection yet.
func New(target Target) *Client {
	if target.Via == nil {
		target.Via = Direct
	}
	c := &Client{Target: target, link: &link{sessions: make(chan struct{}, maxSessions)}}
	c.login = c.loginToNode
	c.advice = "See `kcl status` and `kcl logs " + c.Name + " --console`, and check that access.allowedCIDRs includes this machine."
	if c.NoConsole {
		c.advice = "See `kcl status`, and check that access.allowedCIDRs includes this machine."
	}
	return c
}

// connect returns the connection, and the host key that it was made with.
func (c *Client) connect(ctx context.Context) (*ssh.Client, string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil {
		return c.conn, c.hostKey, nil
	}
	conn, err := c.handshake(ctx)
	switch {
	case failure.Is(err, failure.Refused):
		return nil, "", err
	case errors.Is(err, ErrHostKey):
		return nil, "", failure.New(failure.Failed, "SSH to %s at %s: %w", c.Name, c.Address(), ErrHostKey).
			WithFix("Another machine may have that address now, or the server was rebuilt. Check with `kcl status`.")
	case err != nil:
		return nil, "", c.lost(err)
	}
	c.conn = conn
	go c.keepAlive(conn)
	return conn, c.hostKey, nil
}

func (c *Client) lost(err error) error {
	return failure.New(failure.Transient, "SSH to %s at %s: %w", c.Name, c.Address(), err).WithFix("%s", c.advice)
}

func (c *Client) handshake(ctx context.Context) (*ssh.Client, error) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	tcp, err := c.Via(dialCtx, c.Address())
	if err != nil {
		return nil, shorten(err)
	}
	// A tunnelled connection has no deadlines, so it is closed instead.
	ctx, cancel = context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { tcp.Close() })()

	conn, channels, requests, err := c.login(tcp)
	if err != nil {
		tcp.Close()
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, errors.New("it took the connection, but did not finish the login in time; it may be overloaded")
		}
		return nil, shorten(err)
	}
	return ssh.NewClient(conn, channels, requests), nil
}

func (c *Client) loginToNode(tcp net.Conn) (ssh.Conn, <-chan ssh.NewChannel, <-chan *ssh.Request, error) {
	var (
		first   sync.Once
		hostKey string
	)
	conn, channels, requests, err := ssh.NewClientConn(tcp, c.Address(), &ssh.ClientConfig{
		User:              c.User,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(c.Key)},
		HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			presented := pki.PublicKeyText(key)
			if !slices.Contains(c.HostKeys(), presented) {
				return ErrHostKey
			}
			first.Do(func() { hostKey = presented })
			return nil
		},
	})
	if err == nil {
		c.hostKey = hostKey
	}
	return conn, channels, requests, err
}

// shorten drops port numbers, which would make each try look like news.
func shorten(err error) error {
	var op *net.OpError
	switch {
	case errors.Is(err, ErrHostKey), failure.Is(err, failure.Transient), failure.Is(err, failure.Refused):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return errors.New("no answer")
	case errors.As(err, &op):
		return op.Err
	}
	return err
}

// keepAlive closes a connection whose peer has gone without a word, which ends
// everything that waits on it.
func (c *Client) keepAlive(conn *ssh.Client) {
	defer c.drop(conn)
	closed := make(chan struct{})
	go func() {
		_ = conn.Wait() // Whoever uses the connection sees why it ended.
		close(closed)
	}()
	for {
		select {
		case <-closed:
			return
		case <-time.After(keepAliveEvery):
		}
		watchdog := time.AfterFunc(keepAliveTimeout, func() { conn.Close() })
		_, _, err := conn.SendRequest("keepalive@openssh.com", true, nil)
		watchdog.Stop()
		if err != nil {
			return
		}
	}
}

func (c *Client) drop(conn *ssh.Client) {
	conn.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == conn {
		c.conn = nil
	}
}

// Close ends the connection. A later call makes a fresh one.
func (c *Client) Close() {
	c.mu.Lock()
	conn := c.conn
	c.mu.Unlock()
	if conn != nil {
		c.drop(conn)
	}
}

// Connect makes the connection now, if there is none.
func (c *Client) Connect(ctx context.Context) error {
	_, _, err := c.connect(ctx)
	return err
}

// Connected reports, without waiting, whether there is a connection.
func (c *Client) Connected() bool {
	if !c.mu.TryLock() {
		return false
	}
	defer c.mu.Unlock()
	return c.conn != nil
}

// Dial opens a TCP connection from the node.
func (c *Client) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, _, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	tunnel, err := conn.DialContext(ctx, "tcp", address)
	var refused *ssh.OpenChannelError
	if errors.As(err, &refused) && refused.Reason == ssh.Prohibited {
		return nil, fmt.Errorf("from %s: %w", c.Name, ErrNoForwarding)
	} else if refused != nil {
		return nil, fmt.Errorf("from %s: %s", c.Name, refused.Message)
	}
	return tunnel, err
}

// ErrNoForwarding means that a node's sshd opens no connection for its clients.
var ErrNoForwarding = errors.New("sshd does not allow TCP forwarding")
