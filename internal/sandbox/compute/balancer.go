package compute

import (
	"net/netip"
	"time"
)

// HealthReporter is a Driver that runs the monitors of load balancers.
type HealthReporter interface {
	// Healthy is false for a member that its monitor has taken out, or that no listener uses.
	Healthy(memberID string) bool
}

// Balancer spreads TCP connections over members.
type Balancer struct {
	ID        string
	NetworkID string
	// Address is the VIP. Source is a second address of its subnet, from which the balancer calls members.
	Address, Source netip.Addr
	// Proxy ends each connection and opens another, as an amphora does.
	// Otherwise only the destination is rewritten, as by OVN.
	Proxy     bool
	Listeners []Listener
}

// Listener is one TCP port of a Balancer.
type Listener struct {
	Port    uint16
	Members []Member
	// Monitor is the zero value if there is none.
	Monitor Monitor
	// The rest is for a proxy. With no Allowed CIDRs, every client is allowed; a timeout of 0 is none.
	Allowed                     []netip.Prefix
	ConnectTimeout, IdleTimeout time.Duration
	// Routes, if there are any, make the listener speak HTTP. A request takes the first that matches, or else goes to Members.
	Routes []Route
}

// Route sends the requests that match all its rules to its own members, which no monitor probes.
type Route struct {
	Rules   []RouteRule
	Members []Member
}

// RouteRule compares a request's path, or its Host header, with a regular expression.
type RouteRule struct {
	OfHost, Invert bool
	Pattern        string
}

// Member takes a share of a Listener's connections.
type Member struct {
	ID string
	// Probed is where the monitor calls.
	Address, Probed netip.AddrPort
	Weight          int
	// Backup members are used only while no other is healthy.
	Backup bool
}

// Monitor says how members are probed.
type Monitor struct {
	Delay, Timeout time.Duration
	// Rise probes in a row bring a member back, and Fall take it out.
	Rise, Fall int
	// Scheme is "http" or "https", or empty if a connection is enough.
	Scheme, Method, Path string
	// Codes lists the healthy statuses, as in "200", "200,202" or "200-204".
	Codes string
}
