package node

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"time"
)

// headStart is how long one way is tried alone.
const headStart = 400 * time.Millisecond

// Gateway leads to the nodes' network by whichever of its hosts answers.
type Gateway []*Client

func (g Gateway) open(ctx context.Context) (*Client, error) {
	for _, host := range g {
		if host.Connected() {
			return host, nil
		}
	}
	return race(ctx, g, func(host *Client) (*Client, error) { return host, host.Connect(ctx) }, func(*Client) {})
}

// Connect makes a connection now, if there is none.
func (g Gateway) Connect(ctx context.Context) error {
	_, err := g.open(ctx)
	return err
}

// Dial opens a TCP connection from one of the hosts.
func (g Gateway) Dial(ctx context.Context, address string) (net.Conn, error) {
	host, err := g.open(ctx)
	if err != nil {
		return nil, err
	}
	return host.Dial(ctx, address)
}

// Close ends the connections. A later call makes a fresh one.
func (g Gateway) Close() {
	for _, host := range g {
		host.Close()
	}
}

// Direct dials from this machine.
func Direct(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{}).DialContext(ctx, "tcp", address)
}

// Any connects to whichever of the addresses answers first.
func (dial DialFunc) Any(ctx context.Context, addresses []string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return race(ctx, addresses, func(address string) (net.Conn, error) { return dial(ctx, address) }, func(conn net.Conn) { conn.Close() })
}

// race returns the first success, or else the first error. Each way is tried
// when the one before it has failed or had its head start.
func race[W, T any](ctx context.Context, ways []W, try func(W) (T, error), discard func(T)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	outcomes, over := make(chan outcome), make(chan struct{})
	defer close(over)
	var first error
	for next, failed := 0, 0; failed < len(ways); {
		var later <-chan time.Time
		if next < len(ways) {
			go func(way W) {
				value, err := try(way)
				select {
				case outcomes <- outcome{value, err}:
				case <-over:
					if err == nil {
						discard(value)
					}
				}
			}(ways[next])
			if next++; ctx.Err() == nil {
				later = time.After(headStart)
			}
		}
		select {
		case o := <-outcomes:
			if o.err == nil {
				return o.value, nil
			}
			first, failed = cmp.Or(first, o.err), failed+1
		case <-later:
		}
	}
	var none T
	return none, first
}

// Caller is the address from which the gateway's host sees this connection come.
func (g Gateway) Caller(ctx context.Context) (netip.Addr, error) {
	host, err := g.open(ctx)
	if err != nil {
		return netip.Addr{}, err
	}
	address, err := host.word(ctx, "sh", "-c", `echo "${SSH_CONNECTION%% *}"`)
	if err != nil {
		return netip.Addr{}, err
	}
	return netip.ParseAddr(address)
}
