//go:build linux

package fabric

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/compute"
)

// balancer is a load balancer: a namespace on a segment that holds the VIP and the source address.
type balancer struct {
	ns *namespace
	// socket is the segment's end of the balancer's wire.
	socket link
	subnet netip.Prefix
	// life ends when the balancer stops, and with it the tasks: its probes and its connections.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	// mu guards Listeners, the maps, and the namespace's rules.
	mu sync.Mutex
	compute.Balancer
	// fronts holds a proxy's sockets, by port.
	fronts  map[uint16]net.Listener
	watches map[string]*watch // by member ID
}

func newBalancer(s *segment, network compute.Network, spec compute.Balancer) (*balancer, error) {
	ns, err := newNamespace(routingSettings())
	if err != nil {
		return nil, err
	}
	subnet := subnetOf(network, spec.Address)
	b := &balancer{ns: ns, Balancer: spec, subnet: subnet.CIDR, fronts: map[uint16]net.Listener{}, watches: map[string]*watch{}}
	b.life, b.end = context.WithCancel(context.Background())
	own := link{ns, segmentSide}
	if b.socket, err = s.attach(own, network.MTU, macOf(spec.Address)); err == nil {
		err = errors.Join(own.upWith(netip.PrefixFrom(spec.Source, subnet.CIDR.Bits())), own.upWith(single(spec.Address)))
	}
	if err == nil && subnet.Gateway.IsValid() {
		err = own.route(netip.PrefixFrom(netip.IPv4Unspecified(), 0), subnet.Gateway)
	}
	if err != nil {
		return nil, errors.Join(err, b.close())
	}
	return b, nil
}

// update changes where new connections go. Those that are open stay as they are.
func (b *balancer) update(ctx context.Context, listeners []compute.Listener) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Listeners = listeners
	b.updateWatches()
	if err := b.loadRules(ctx); err != nil || !b.Proxy {
		return err
	}
	return b.updateFronts()
}

func (b *balancer) loadRules(ctx context.Context) error {
	if b.Proxy {
		return b.ns.load(ctx, proxyRuleset(b.Balancer))
	}
	return b.ns.load(ctx, b.translatorRuleset())
}

func (b *balancer) listener(port uint16) (compute.Listener, bool) {
	if at := slices.IndexFunc(b.Listeners, func(l compute.Listener) bool { return l.Port == port }); at >= 0 {
		return b.Listeners[at], true
	}
	return compute.Listener{}, false
}

// targets lists the members that take new connections, each as often as its weight says.
func (b *balancer) targets(members []compute.Member) []netip.AddrPort {
	byBackup := map[bool][]netip.AddrPort{}
	for _, m := range members {
		if w := b.watches[m.ID]; w == nil || w.healthy {
			byBackup[m.Backup] = append(byBackup[m.Backup], slices.Repeat([]netip.AddrPort{m.Address}, m.Weight)...)
		}
	}
	return byBackup[len(byBackup[false]) == 0]
}

// dial calls a member from the source address.
func (b *balancer) dial(ctx context.Context, address netip.AddrPort, timeout time.Duration) (conn net.Conn, err error) {
	dialer := net.Dialer{Timeout: timeout, KeepAlive: -1}
	err = b.ns.do(func() (err error) {
		conn, err = dialer.DialTCP(ctx, "tcp4", netip.AddrPortFrom(b.Source, 0), address)
		return err
	})
	return conn, err
}

// stop ends all that keeps the namespace alive.
func (b *balancer) stop() {
	b.end()
	for _, front := range b.fronts {
		_ = front.Close() // Nothing is written to a listener.
	}
	b.tasks.Wait()
	b.ns.close()
}

// close takes the balancer off its segment now, since its address may be given to another.
func (b *balancer) close() error {
	defer b.stop()
	if err := (link{b.ns, segmentSide}).remove(); err != nil {
		return fmt.Errorf("remove load balancer %s: %w", b.ID, err)
	}
	return nil
}
