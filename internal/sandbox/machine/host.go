//go:build linux

package machine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"sync"

	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/sandbox/machine/cgroup"
	"example.com/kcl/internal/sandbox/machine/fabric"
	"example.com/kcl/internal/sandbox/machine/loop"
)

// Host runs servers on this machine. They end when this process does.
type Host struct {
	images  map[string]string
	store   *store
	cgroups cgroup.Table
	claim   claim
	fabric  *fabric.Fabric

	// open is shared by calls that change a disk, and held alone by Close.
	open   sync.RWMutex
	closed bool

	mu      sync.Mutex
	servers map[string]*server
	// drives outlast a server's power cycles.
	drives map[string]*drives
}

var (
	_ compute.Driver         = (*Host)(nil)
	_ compute.HealthReporter = (*Host)(nil)
	_ compute.Storage        = (*Host)(nil)
)

// Supported reports what this machine lacks to run servers.
func Supported() error {
	if os.Geteuid() != 0 {
		return errors.New("the sandbox's servers need root; run it with sudo, or use `kcl sandbox up --no-nodes` for the APIs alone")
	}
	if _, err := cgroup.Read(); err != nil {
		return err
	}
	return errors.Join(loop.Supported(), fabric.Supported())
}

// Open removes whatever an earlier Host left in the directory, and starts with
// no servers. The caller's network namespace gets a link to the external network.
func Open(ctx context.Context, c Config) (*Host, error) {
	if isServer() {
		return nil, errors.New("a server's first process tried to open a sandbox; call machine.Init first in main or TestMain")
	}
	if err := Supported(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(c.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("create the directory for the sandbox's servers: %w", err)
	}
	s, err := openStore(c.Dir)
	if err != nil {
		return nil, err
	}
	h := &Host{images: maps.Clone(c.Images), store: s, servers: map[string]*server{}, drives: map[string]*drives{}}
	if err := h.prepare(ctx, c.External); err != nil {
		return nil, errors.Join(err, s.sweep(), s.close())
	}
	return h, nil
}

func (h *Host) prepare(ctx context.Context, external compute.External) (err error) {
	if err := h.store.sweep(); err != nil {
		return err
	}
	if h.cgroups, err = cgroup.Read(); err != nil {
		return err
	}
	if h.claim, err = h.store.stake(h.cgroups); err != nil {
		return err
	}
	if err := h.cgroups.CreateParent(h.claim.Cgroup); err != nil {
		return err
	}
	if err := os.Mkdir(h.claim.disks(h.store.dir), 0o700); err != nil {
		return err
	}
	h.fabric, err = fabric.Open(ctx, h.claim.Name, external)
	return err
}

// Listen accepts TCP connections at the external network's service address, from servers and from
// this machine. The caller closes the listener.
func (h *Host) Listen(addr netip.AddrPort) (net.Listener, error) { return h.fabric.Listen(addr) }

// Connect makes the packet paths match the topology, and leaves alone those that do.
func (h *Host) Connect(ctx context.Context, topology compute.Topology) error {
	return h.fabric.Connect(ctx, topology)
}

// Healthy reports whether a load balancer's member is in use.
func (h *Host) Healthy(memberID string) bool { return h.fabric.Healthy(memberID) }

// Close destroys all servers, with their disks, and removes the network.
func (h *Host) Close() error {
	h.open.Lock()
	defer h.open.Unlock()
	if h.closed {
		return nil
	}
	h.closed = true
	h.mu.Lock()
	servers := maps.Clone(h.servers)
	h.mu.Unlock()
	for _, s := range servers {
		s.cutPower()
	}
	var errs []error
	for _, s := range servers {
		errs = append(errs, s.awaitOff(context.Background()))
	}
	return errors.Join(append(errs, h.fabric.Close(), h.store.sweep(), h.store.close())...)
}
