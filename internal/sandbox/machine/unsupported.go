//go:build !linux

package machine

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"runtime"

	"example.com/kcl/internal/sandbox/compute"
)

// Host runs servers on Linux. Here Open never returns one.
type Host struct{ compute.Driver }

// Supported explains that servers need Linux.
func Supported() error {
	return fmt.Errorf("the sandbox's servers need Linux, and this is %s; use a Linux machine, or `kcl sandbox up --no-nodes` for the APIs alone", runtime.GOOS)
}

// Open fails as Supported does.
func Open(context.Context, Config) (*Host, error) { return nil, Supported() }

// Listen fails as Supported does.
func (*Host) Listen(netip.AddrPort) (net.Listener, error) { return nil, Supported() }

// Close has nothing to close.
func (*Host) Close() error { return nil }

// Clean has nothing to remove, since no server can have run here.
func Clean(string) error { return nil }

// Init returns at once, since no process is a server here.
func Init() {}
