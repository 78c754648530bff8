// Package compute is the boundary between the sandbox's emulated APIs and the
// machines that stand behind them.
package compute

import (
	"context"
	"net/netip"
)

// Driver runs servers and carries their packets. Its methods may be called
// from several goroutines, but never twice at once for one server.
type Driver interface {
	// Connect makes the packet paths match the topology, whatever they were before.
	Connect(ctx context.Context, topology Topology) error
	// Start boots a server, on the disk that it had before if it had one.
	// The server's ports are in the topology by then.
	Start(ctx context.Context, server Server) error
	// SetPorts plugs and unplugs NICs until a running server has just those ports, which are in the topology.
	// It does nothing to a server that is not running.
	SetPorts(ctx context.Context, id string, portIDs []string) error
	// Stop cuts a server's power and keeps its disk.
	Stop(ctx context.Context, id string) error
	// Destroy stops a server and removes its disk. An unknown ID is no error.
	Destroy(ctx context.Context, id string) error
	// Running is false once a server is stopped or has powered itself off.
	// A server that reboots itself stays running.
	Running(id string) bool
	// Console returns what a server has written to its console.
	Console(id string) ([]byte, error)
}

// Server is what a hypervisor is told about a server.
type Server struct {
	ID       string
	Name     string
	Hostname string
	Zone     string
	// Image is the name of the image to boot.
	Image    string
	UserData []byte
	Metadata map[string]string
	// PortIDs lists the server's NICs in order.
	PortIDs []string
	// ConfigDrive holds the files of a drive that is made already, by path.
	// Without it, one is made from the other fields.
	ConfigDrive map[string][]byte
}

// Topology is everything Neutron knows that decides where a packet goes.
type Topology struct {
	Networks  []Network
	Ports     []Port
	Balancers []Balancer
}

// Network is one tenant L2 segment.
type Network struct {
	ID      string
	MTU     int
	Subnets []Subnet
}

// Subnet is an IPv4 CIDR on a network.
type Subnet struct {
	CIDR    netip.Prefix
	Gateway netip.Addr
	DNS     []netip.Addr
	// RouterID is empty when no router has an interface on the subnet.
	RouterID string
	// ExternalAddress is that router's own address on the external network.
	// It is the zero value when the router has no gateway.
	ExternalAddress netip.Addr
	// Provider marks a subnet that is a part of the external CIDR. Its gateway is
	// no router of Neutron's, and its ports are reached at their own addresses.
	Provider bool
}

// Port is a NIC, attached to a server or not.
type Port struct {
	ID        string
	NetworkID string
	MAC       string
	Address   netip.Addr
	// FloatingIP is the zero value when the port has none.
	FloatingIP netip.Addr
	// Filtered is Neutron's port security: without it every packet passes.
	Filtered bool
	// AddressPairs are further CIDRs that the port may send from.
	AddressPairs []netip.Prefix
	// Rules is the union of the port's security groups.
	Rules []Rule
}

// Rule allows new IPv4 connections in one direction.
type Rule struct {
	Ingress bool
	// Protocol is an IP protocol number, or 0 for any.
	Protocol int
	// PortMin and PortMax bound the TCP, UDP or SCTP port. Both are 0 for any.
	PortMin, PortMax int
	// Remotes holds the peers, with remote groups resolved to their members.
	// A rule with no remotes matches nothing.
	Remotes []netip.Prefix
}
