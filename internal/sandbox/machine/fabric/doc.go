// Package fabric carries the packets of the sandbox's servers.
//
// Every part is a network namespace of its own, joined to the next by a veth pair:
//
//	host ── edge ── router ── segment ── guard ── server
//
// The edge is the external network, a segment is one tenant network, and a
// guard enforces one port's security groups. A provider network's segment is
// joined to the edge with no router between, and a load balancer to its segment
// with no guard. The namespaces have no names and
// are held open only by this process, so the kernel removes them, and the
// host's link with them, however the process ends.
package fabric
