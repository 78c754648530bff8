//go:build linux

package fabric

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"

	"github.com/vishvananda/netns"

	"example.com/kcl/internal/sandbox/compute"
)

var errClosed = errors.New("the sandbox's network is closed")

// Fabric is the sandbox's whole network. It is safe for concurrent use.
type Fabric struct {
	mu sync.Mutex
	// edge is nil once the fabric is closed.
	edge      *edge
	plan      plan
	segments  map[string]*segment  // by network ID
	routers   map[string]*router   // by router ID
	guards    map[string]*guard    // by port ID, while the port is plugged in
	balancers map[string]*balancer // by load balancer ID
}

// NIC is what a server must be told to use a port.
type NIC struct {
	Port compute.Port
	// Subnet is the zero value for a port without an address.
	Subnet compute.Subnet
	MTU    int
}

// Open makes the external network and links the caller's network namespace
// to it. The link is labelled with owner, for RemoveHostLink.
func Open(ctx context.Context, owner string, external compute.External) (*Fabric, error) {
	e, err := newEdge(ctx, external)
	if err != nil {
		return nil, fmt.Errorf("create the external network: %w", err)
	}
	if err := connectHost(e, owner); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return &Fabric{
		edge: e, segments: map[string]*segment{}, routers: map[string]*router{}, guards: map[string]*guard{}, balancers: map[string]*balancer{},
	}, nil
}

// Listen accepts TCP connections on the service address, from servers and from the host.
func (f *Fabric) Listen(address netip.AddrPort) (net.Listener, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.edge == nil {
		return nil, errClosed
	}
	return f.edge.listen(address)
}

// NIC describes a port, if the topology has it.
func (f *Fabric) NIC(portID string) (NIC, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	port, known := f.plan.ports[portID]
	network := f.plan.networks[port.NetworkID]
	return NIC{Port: port, Subnet: subnetOf(network, port.Address), MTU: network.MTU}, known
}

// Plug gives the network namespace of a process an interface on a port. The
// interface is down and has no address, like that of a server at power-on.
func (f *Fabric) Plug(ctx context.Context, portID string, pid int, name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	port, known := f.plan.ports[portID]
	s := f.segments[port.NetworkID]
	switch {
	case !known || s == nil:
		return fmt.Errorf("port %s is not in the topology", portID)
	case f.guards[portID] != nil:
		return fmt.Errorf("port %s is plugged into another server", portID)
	}
	server, err := openNamespace(netns.GetFromPid(pid))
	if err != nil {
		return err
	}
	defer server.close()
	g, err := newGuard(ctx, s, link{server, name}, port, f.plan.networks[port.NetworkID].MTU)
	if err != nil {
		return fmt.Errorf("plug in port %s: %w", portID, err)
	}
	f.guards[portID] = g
	return nil
}

// Unplug takes a port off its network. One that is not plugged in is no error.
func (f *Fabric) Unplug(portID string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.unplug(portID)
}

func (f *Fabric) unplug(portID string) error {
	g := f.guards[portID]
	if g == nil {
		return nil
	}
	delete(f.guards, portID)
	if err := g.close(); err != nil {
		return fmt.Errorf("unplug port %s: %w", portID, err)
	}
	return nil
}

// Close removes the network and the host's link.
func (f *Fabric) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.edge == nil {
		return nil
	}
	for _, b := range f.balancers {
		b.stop()
	}
	for _, g := range f.guards {
		g.ns.close()
	}
	for _, r := range f.routers {
		r.ns.close()
	}
	for _, s := range f.segments {
		s.ns.close()
	}
	// A listener that is still open would keep the edge, and so this link, alive.
	err := errors.Join(link{f.edge.ns, hostSide}.remove(), f.edge.close())
	f.edge, f.plan, f.guards, f.routers, f.segments, f.balancers = nil, plan{}, nil, nil, nil, nil
	return err
}
