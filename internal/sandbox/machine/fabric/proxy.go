//go:build linux

package fabric

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"example.com/kcl/internal/sandbox/compute"
)

const (
	// connectAttempts is a first try and the three retries that Octavia gives HAProxy.
	connectAttempts = 4
	acceptPause     = 50 * time.Millisecond
)

// proxyRuleset stands for the security group that Octavia gives an amphora.
func proxyRuleset(spec compute.Balancer) string {
	admit := chain{name: "admit", hook: "filter hook input priority 0", rules: []string{
		fmt.Sprintf("ip daddr != %s accept", spec.Address),
		"ip protocol icmp icmp type destination-unreachable accept",
	}}
	for _, l := range spec.Listeners {
		admit.rules = append(admit.rules, fmt.Sprintf("ip saddr %s tcp dport %d accept", cmp.Or(addressSet(l.Allowed), "0.0.0.0/0"), l.Port))
	}
	admit.rules = append(admit.rules, "drop")
	return table("ip", admit)
}

func (b *balancer) updateFronts() error {
	for port, front := range b.fronts {
		if _, kept := b.listener(port); !kept {
			_ = front.Close() // Nothing is written to a listener.
			delete(b.fronts, port)
		}
	}
	for _, l := range b.Listeners {
		if b.fronts[l.Port] != nil {
			continue
		}
		var front net.Listener
		err := b.ns.do(func() (err error) {
			front, err = (&net.ListenConfig{KeepAlive: -1}).Listen(b.life, "tcp4", netip.AddrPortFrom(b.Address, l.Port).String())
			return err
		})
		if err != nil {
			return fmt.Errorf("listen on port %d: %w", l.Port, err)
		}
		b.fronts[l.Port] = front
		b.tasks.Go(func() { b.accept(front, l.Port) })
	}
	return nil
}

func (b *balancer) accept(front net.Listener, port uint16) {
	for turn := 0; ; turn++ {
		client, err := front.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause) // Descriptors have run out.
			continue
		}
		b.mu.Lock()
		l, _ := b.listener(port)
		targets := b.targets(l.Members)
		b.mu.Unlock()
		if len(l.Routes) > 0 {
			b.tasks.Go(func() { b.routeRequests(client, l, turn) })
		} else {
			b.tasks.Go(func() { b.relay(client, l, roundRobin(targets, turn)) })
		}
	}
}

// roundRobin returns the members to try, in order.
func roundRobin(targets []netip.AddrPort, turn int) []netip.AddrPort {
	if len(targets) == 0 {
		return nil
	}
	first := turn % len(targets)
	order := slices.Compact(slices.Concat(targets[first:], targets[:first]))
	return order[:min(len(order), connectAttempts)]
}

// relay hangs up on a client that no member takes, as HAProxy does.
func (b *balancer) relay(client net.Conn, l compute.Listener, targets []netip.AddrPort) {
	defer client.Close()
	if member := b.dialAny(targets, l.ConnectTimeout); member != nil {
		splice(b.life, client, member, l.IdleTimeout)
	}
}

// dialAny connects to the first of the members that answers. It returns nil if none does.
func (b *balancer) dialAny(targets []netip.AddrPort, timeout time.Duration) net.Conn {
	for _, target := range targets {
		if member, err := b.dial(b.life, target, timeout); err == nil {
			return member
		}
	}
	return nil
}

// splice copies both ways until both have ended, either fails, or neither has sent anything for too long.
func splice(ctx context.Context, client, member net.Conn, idle time.Duration) {
	cut := func() { _, _ = client.Close(), member.Close() }
	defer cut()
	defer context.AfterFunc(ctx, cut)()
	idle = cmp.Or(idle, math.MaxInt64)
	timer := time.AfterFunc(idle, cut)
	defer timer.Stop()
	var both sync.WaitGroup
	for from, to := range map[net.Conn]net.Conn{client: member, member: client} {
		both.Go(func() {
			_, err := io.Copy(to, io.TeeReader(from, postponer{timer, idle}))
			if err != nil || to.(*net.TCPConn).CloseWrite() != nil {
				cut()
			}
		})
	}
	both.Wait()
}

// postponer restarts a timer whenever it is written to.
type postponer struct {
	timer *time.Timer
	by    time.Duration
}

func (p postponer) Write(data []byte) (int, error) {
	p.timer.Reset(p.by)
	return len(data), nil
}
