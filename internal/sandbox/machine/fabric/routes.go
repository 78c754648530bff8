//go:build linux

package fabric

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"regexp"
	"slices"
	"time"

	"example.com/kcl/internal/sandbox/compute"
)

const noMemberReply = "HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

// routeRequests serves a client of a listener that has routes. Each request of the connection may go to another pool.
func (b *balancer) routeRequests(client net.Conn, l compute.Listener, turn int) {
	defer client.Close()
	defer context.AfterFunc(b.life, func() { _ = client.Close() })()
	requests := bufio.NewReader(client)
	for ; ; turn++ {
		deadline := time.Now().Add(cmp.Or(l.IdleTimeout, time.Hour))
		_ = client.SetDeadline(deadline) // It fails only on a closed connection, as the next read then does.
		request, err := http.ReadRequest(requests)
		if err != nil {
			return
		}
		member := b.dialForRequest(l, request, turn)
		if member == nil {
			_, _ = io.WriteString(client, noMemberReply) // The connection ends either way.
			return
		}
		_ = member.SetDeadline(deadline)
		if reusable := exchange(b.life, client, member, request); !reusable {
			return
		}
	}
}

// dialForRequest returns nil if no member of the request's pool answers.
func (b *balancer) dialForRequest(l compute.Listener, request *http.Request, turn int) net.Conn {
	members := l.Members
	if at := slices.IndexFunc(l.Routes, func(route compute.Route) bool { return matches(route, request) }); at >= 0 {
		members = l.Routes[at].Members
	}
	b.mu.Lock()
	targets := b.targets(members)
	b.mu.Unlock()
	return b.dialAny(roundRobin(targets, turn), l.ConnectTimeout)
}

func matches(route compute.Route, request *http.Request) bool {
	for _, rule := range route.Rules {
		text := request.URL.EscapedPath()
		if rule.OfHost {
			text = request.Host
		}
		if matched, _ := regexp.MatchString(rule.Pattern, text); matched == rule.Invert { // The API has checked the pattern.
			return false
		}
	}
	return true
}

// exchange passes on one request and its response, and reports whether the client's connection can carry another.
func exchange(ctx context.Context, client, member net.Conn, request *http.Request) bool {
	defer member.Close()
	defer context.AfterFunc(ctx, func() { _ = member.Close() })()
	if request.Write(member) != nil {
		return false
	}
	response, err := http.ReadResponse(bufio.NewReader(member), request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.Write(client) == nil && !response.Close && !request.Close
}
