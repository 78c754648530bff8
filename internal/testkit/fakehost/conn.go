package fakehost

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/parallel"
)

const hostKeyFile = "/etc/ssh/ssh_host_ed25519_key.pub"

// Socket is a TCP connection to a machine. Its Conn is nil if the peers call each other directly, as with SSH and etcd.
type Socket struct {
	net.Conn
	Machine *Machine

	closed atomic.Bool
	mu     sync.Mutex
	// dependents end when this socket does.
	dependents []*Socket
}

// Open reports whether the connection still stands.
func (s *Socket) Open() bool { return !s.closed.Load() }

// Carry makes another connection end when this one does.
func (s *Socket) Carry(other *Socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dependents = append(slices.DeleteFunc(s.dependents, func(d *Socket) bool { return !d.Open() }), other); !s.Open() {
		other.Close()
	}
}

// Close ends the connection, and those that it carries.
func (s *Socket) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	if s.closeDependents(); s.Conn == nil {
		return nil
	}
	return s.Conn.Close()
}

func (s *Socket) closeDependents() {
	s.mu.Lock()
	dependents := s.dependents
	s.dependents = nil
	s.mu.Unlock()
	for _, d := range dependents {
		d.Close()
	}
}

// Conn is an SSH connection to whichever machine the target's address leads to.
type Conn struct {
	target node.Target

	mu      parallel.Mutex
	socket  *Socket
	hostKey string
}

// NewHost is for node.Target.NewHost. The target's Via must return a *Socket.
func NewHost(target node.Target) node.Host { return &Conn{target: target} }

// open returns the standing connection or makes one. It checks the host key and the login key, as SSH does.
func (c *Conn) open(ctx context.Context) (*Socket, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := ctx.Err(); err != nil || c.socket != nil && c.socket.Open() {
		return c.socket, err
	}
	conn, err := c.target.Via(ctx, c.target.Address())
	if err != nil {
		return nil, c.target.ConnectionError(err)
	}
	socket, trusted, key := conn.(*Socket), c.target.HostKeys(), c.target.Key().Public
	m := socket.Machine
	m.world.Lock()
	defer m.world.Unlock()
	switch {
	case !slices.Contains(trusted, m.hostKey):
		err = node.ErrHostKey
	case c.target.User != m.user || !strings.Contains(m.Disk.Read(m.authorizedKeys()), key):
		err = errors.New("ssh: unable to authenticate")
	default:
		c.socket, c.hostKey = socket, m.hostKey
		return socket, nil
	}
	socket.Close()
	return nil, c.target.ConnectionError(err)
}

// on calls use with the world locked. If the connection ends meanwhile, the effect stays and the reply is lost.
func (c *Conn) on(ctx context.Context, use func(*Socket, *Machine) error) error {
	socket, err := c.open(ctx)
	if err != nil {
		return err
	}
	m := socket.Machine
	time.Sleep(m.Latency)
	m.world.Lock()
	defer m.world.Unlock()
	if socket.Open() {
		before := m.Disk.writes + m.Systemd.changes
		if err = use(socket, m); m.Disk.writes+m.Systemd.changes != before {
			m.world.Changed(m)
		}
	}
	if !socket.Open() {
		return c.target.ConnectionError(io.EOF)
	}
	return err
}

// Connect implements node.Host.
func (c *Conn) Connect(ctx context.Context) error {
	_, err := c.open(ctx)
	return err
}

// Connected implements node.Host.
func (c *Conn) Connected() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.socket != nil && c.socket.Open()
}

// HostKey implements node.Host.
func (c *Conn) HostKey() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.hostKey
}

// Close implements node.Host.
func (c *Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.socket != nil {
		c.socket.Close()
	}
}

// Dial implements node.Host.
func (c *Conn) Dial(ctx context.Context, address string) (conn net.Conn, err error) {
	err = c.on(ctx, func(socket *Socket, m *Machine) error {
		if conn, err = m.world.Dial(m, address); err != nil {
			return fmt.Errorf("from %s: %w", c.target.Name, err)
		}
		socket.Carry(conn.(*Socket))
		return nil
	})
	return conn, err
}

// Attach implements node.Host, except for a login shell and a terminal.
func (c *Conn) Attach(ctx context.Context, shell node.Shell) (int, error) {
	err := c.Exec(ctx, []string{"sh", "-c", shell.Command}, shell.Stdin, shell.Stdout)
	if exit := new(node.ExitError); errors.As(err, &exit) {
		_, err = io.WriteString(shell.Stderr, exit.Stderr)
		return exit.Status, err
	}
	return 0, err
}

// Exec implements node.Host. The streams may block, so it uses them only while the world is unlocked.
func (c *Conn) Exec(ctx context.Context, args []string, stdin io.Reader, stdout io.Writer) error {
	var input, output bytes.Buffer
	if stdin != nil {
		if _, err := input.ReadFrom(stdin); err != nil {
			return err
		}
	}
	err := c.on(ctx, func(_ *Socket, m *Machine) error { return m.exec(args, &input, &output) })
	if _, writeErr := output.WriteTo(stdout); err == nil {
		return writeErr
	}
	return err
}

// Stat implements node.Host.
func (c *Conn) Stat(ctx context.Context, paths []string) ([]node.Checksum, error) {
	sums := make([]node.Checksum, len(paths))
	return sums, c.on(ctx, func(_ *Socket, m *Machine) error {
		for i, name := range paths {
			if f := m.Disk.find(name); f != nil {
				sums[i] = node.Checksum{Mode: f.mode, SHA256: f.hash()}
			}
		}
		return nil
	})
}

// Write implements node.Host.
func (c *Conn) Write(ctx context.Context, files []bootstrap.File, then string) error {
	return c.on(ctx, func(_ *Socket, m *Machine) error {
		for _, f := range files {
			m.Disk.Write(f.Path, f.Mode, f.Content)
		}
		if then == "" {
			return nil
		}
		return m.exec([]string{"sudo", "-n", "sh", "-ec", then}, nil, io.Discard)
	})
}

// UnitStates implements node.Host.
func (c *Conn) UnitStates(ctx context.Context, names []string) (states []node.UnitState, err error) {
	err = c.on(ctx, func(_ *Socket, m *Machine) error {
		for _, name := range names {
			states = append(states, m.Systemd.state(name))
		}
		return nil
	})
	return states, err
}
