package node

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net"

	"example.com/kcl/internal/bootstrap"
)

// Connection is the link to one node. It is opened, and reopened, when a call needs it.
type Connection interface {
	// Connect opens the connection now, if it is not open.
	Connect(ctx context.Context) error
	// Connected reports, without blocking, whether the connection is open.
	Connected() bool
	// HostKey returns the host key that the node presented on the latest connection.
	HostKey() string
	// Close closes the connection. A later call opens a new one.
	Close()
	// Dial opens a TCP connection from the node.
	Dial(ctx context.Context, address string) (net.Conn, error)
	// Attach runs an interactive session and returns its exit status.
	Attach(ctx context.Context, shell Shell) (int, error)
}

// Host has the primitives on which the rest of this package is built. SSH implements it for real nodes.
type Host interface {
	Connection
	// Exec runs a command as the login user, and returns an *ExitError if it fails. Secrets belong in stdin, not in args.
	Exec(ctx context.Context, args []string, stdin io.Reader, stdout io.Writer) error
	// Stat returns a Checksum for each path, in order. It follows symbolic links.
	Stat(ctx context.Context, paths []string) ([]Checksum, error)
	// Write replaces each file atomically, and then runs a script as root, which may call the functions of sync.sh.
	// If the connection is lost first, it does neither.
	Write(ctx context.Context, files []bootstrap.File, then string) error
	// UnitStates returns the state of each systemd unit, in order.
	UnitStates(ctx context.Context, names []string) ([]UnitState, error)
}

// Checksum identifies the mode and content of a regular file. It is zero if there is no such file.
type Checksum struct {
	Mode   fs.FileMode
	SHA256 string
}

func checksumOf(f bootstrap.File) Checksum { return Checksum{Mode: f.Mode, SHA256: f.Hash()} }

// String is the form that sync.sh prints. Marker files on nodes hold it, so it must not change.
func (c Checksum) String() string { return fmt.Sprintf("%o %s", uint32(c.Mode), c.SHA256) }

// UnitState is what systemd reports about one unit.
type UnitState struct {
	Name, ActiveState string
	// HasJob is set while a start, stop or reload is queued or running.
	HasJob bool
	// Restarts counts the automatic restarts.
	Restarts int
	Requires []string
	// Result and ExitStatus say how the main process last ended.
	Result, ExitStatus string
	// NeverStarted is set if systemd has neither started the unit nor checked its conditions since the boot.
	NeverStarted bool
}

// Shell is a user's own session.
type Shell struct {
	// Command is a line for the node's shell. If empty, a login shell starts.
	Command        string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Size, if set, asks for a terminal of type Term, and keeps it that size.
	Size func() (width, height int)
	Term string
}
