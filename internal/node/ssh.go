package node

import (
	"context"
	"errors"
	"fmt"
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

// loginFunc runs the SSH handshake on a connection. It also returns the host key that the server presented.
type loginFunc func(net.Conn) (client *ssh.Client, hostKey string, err error)

// sshHost is the Host of a real node.
type sshHost struct {
	Target
	// sessions holds a token for each open session.
	sessions chan struct{}

	mu      sync.Mutex
	conn    *ssh.Client
	hostKey string
}

func newSSHHost(target Target) Host {
	if target.login == nil {
		target.login = target.loginToNode
	}
	return &sshHost{Target: target, sessions: make(chan struct{}, maxSessions)}
}

func (h *sshHost) Connect(ctx context.Context) error {
	_, err := h.connect(ctx)
	return err
}

func (h *sshHost) HostKey() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.hostKey
}

// connect returns the open connection, or makes one.
func (h *sshHost) connect(ctx context.Context) (*ssh.Client, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.conn != nil {
		return h.conn, nil
	}
	conn, hostKey, err := h.handshake(ctx)
	if err != nil {
		return nil, h.ConnectionError(err)
	}
	h.conn, h.hostKey = conn, hostKey
	go h.keepAlive(conn)
	return conn, nil
}

func (h *sshHost) handshake(ctx context.Context) (*ssh.Client, string, error) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	tcp, err := h.Via(dialCtx, h.Address())
	if err != nil {
		return nil, "", shorten(err)
	}
	// A tunnelled connection has no deadlines, so it is closed instead.
	ctx, cancel = context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { tcp.Close() })()

	conn, hostKey, err := h.login(tcp)
	if err != nil {
		tcp.Close()
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return nil, "", errors.New("it accepted the connection, but did not finish the login in time; it may be overloaded")
		}
		return nil, "", shorten(err)
	}
	return conn, hostKey, nil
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
func (h *sshHost) keepAlive(conn *ssh.Client) {
	defer h.drop(conn)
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

func (h *sshHost) drop(conn *ssh.Client) {
	conn.Close()
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.conn == conn {
		h.conn = nil
	}
}

func (h *sshHost) Close() {
	h.mu.Lock()
	conn := h.conn
	h.mu.Unlock()
	if conn != nil {
		h.drop(conn)
	}
}

func (h *sshHost) Connected() bool {
	if !h.mu.TryLock() {
		return false
	}
	defer h.mu.Unlock()
	return h.conn != nil
}

func (h *sshHost) Dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	tunnel, err := conn.DialContext(ctx, "tcp", address)
	var refused *ssh.OpenChannelError
	if errors.As(err, &refused) && refused.Reason == ssh.Prohibited {
		return nil, fmt.Errorf("from %s: %w", h.Name, ErrNoForwarding)
	} else if refused != nil {
		return nil, fmt.Errorf("from %s: %s", h.Name, refused.Message)
	}
	return tunnel, err
}

func (t Target) loginToNode(tcp net.Conn) (*ssh.Client, string, error) {
	signer, err := t.Key().Signer()
	if err != nil {
		return nil, "", err
	}
	return loginWithKeys(tcp, t.Address(), t.User, []ssh.Signer{signer}, func(key ssh.PublicKey) error {
		if !slices.Contains(t.HostKeys(), pki.PublicKeyText(key)) {
			return ErrHostKey
		}
		return nil
	})
}

// loginWithKeys logs in to a node, whose host key is always an Ed25519 key.
func loginWithKeys(tcp net.Conn, address, user string, keys []ssh.Signer, checkHostKey func(ssh.PublicKey) error) (*ssh.Client, string, error) {
	var (
		// The callback runs again at each later key exchange.
		first   sync.Once
		hostKey string
	)
	conn, channels, requests, err := ssh.NewClientConn(tcp, address, &ssh.ClientConfig{
		User:              user,
		Auth:              []ssh.AuthMethod{ssh.PublicKeys(keys...)},
		HostKeyAlgorithms: []string{ssh.KeyAlgoED25519},
		HostKeyCallback: func(_ string, _ net.Addr, key ssh.PublicKey) error {
			first.Do(func() { hostKey = pki.PublicKeyText(key) })
			return checkHostKey(key)
		},
	})
	if err != nil {
		return nil, "", err
	}
	return ssh.NewClient(conn, channels, requests), hostKey, nil
}
