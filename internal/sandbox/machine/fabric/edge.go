//go:build linux

package fabric

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"example.com/kcl/internal/sandbox/compute"
)

const (
	// hostSide is the edge's end of the host's link.
	hostSide    = "host"
	externalMTU = 1500
)

// edge is the external network. It routes each address to its router and
// answers ARP for all of them, so that no cache goes stale when one moves.
// It has no default route: the sandbox ends here.
type edge struct {
	compute.External
	ns  *namespace
	dns net.PacketConn
	// providers makes the edge the gateway of each provider network.
	providers legs
}

func newEdge(ctx context.Context, external compute.External) (*edge, error) {
	ns, err := newNamespace(routingSettings())
	if err != nil {
		return nil, err
	}
	e := &edge{External: external, ns: ns, providers: newLegs(ns)}
	if err := e.start(ctx); err != nil {
		ns.close()
		return nil, err
	}
	return e, nil
}

func (e *edge) start(ctx context.Context) error {
	if err := e.ns.load(ctx, edgeRuleset()); err != nil {
		return err
	}
	if err := (link{e.ns, "lo"}).upWith(single(e.ServiceAddress())); err != nil {
		return err
	}
	err := e.ns.do(func() (err error) {
		e.dns, err = net.ListenPacket("udp4", netip.AddrPortFrom(e.ServiceAddress(), dnsPort).String())
		return err
	})
	if err != nil {
		return fmt.Errorf("start the resolver: %w", err)
	}
	go serveDNS(e.dns, e.ServiceAddress())
	return nil
}

// edgeRuleset lets servers answer the host, and start nothing towards it.
func edgeRuleset() string {
	shield := chain{name: "shield", hook: "filter hook forward priority 0", rules: []string{
		fmt.Sprintf("oifname != %q accept", hostSide),
		"ct direction reply accept",
		"ct state invalid drop",
		"goto refuse",
	}}
	return table("ip", append(refusals(), shield)...)
}

// attach makes a router's uplink and returns the edge's end of it.
func (e *edge) attach(uplink link, address netip.Addr) (link, error) {
	downlink := e.ns.newLink("router")
	if err := pair(downlink, uplink, externalMTU, nil); err != nil {
		return link{}, err
	}
	err := errors.Join(
		downlink.upWith(single(e.ServiceAddress())),
		uplink.upWith(single(address)),
		downlink.route(single(address), netip.Addr{}),
		uplink.route(e.CIDR(), e.ServiceAddress()),
	)
	if err != nil {
		return link{}, errors.Join(err, downlink.remove())
	}
	return downlink, nil
}

// welcomeHost configures the edge's end of the host's link.
func (e *edge) welcomeHost() error {
	l := link{e.ns, hostSide}
	err := e.ns.do(func() error {
		return errors.Join(
			setSysctl("ipv4/conf/"+hostSide+"/proxy_arp", "1"),
			setSysctl("ipv4/neigh/"+hostSide+"/proxy_delay", "0"),
		)
	})
	return errors.Join(err, l.upWith(single(e.ServiceAddress())), l.route(single(e.HostAddress()), netip.Addr{}))
}

func (e *edge) listen(address netip.AddrPort) (listener net.Listener, err error) {
	if address.Addr() != e.ServiceAddress() {
		return nil, fmt.Errorf("cannot listen on %s: the sandbox's services have only the address %s", address, e.ServiceAddress())
	}
	err = e.ns.do(func() (err error) {
		listener, err = net.Listen("tcp4", address.String())
		return err
	})
	return listener, err
}

func (e *edge) close() error {
	defer e.ns.close()
	return e.dns.Close()
}
