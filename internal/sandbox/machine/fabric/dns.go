//go:build linux

package fabric

import (
	"errors"
	"net"

	"golang.org/x/net/dns/dnsmessage"
)

const dnsPort = 53

// serveDNS denies every name until conn is closed, so that nothing on a server waits for a resolver.
func serveDNS(conn net.PacketConn) {
	query := make([]byte, externalMTU)
	for {
		n, client, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if answer, err := noSuchName(query[:n]); err == nil {
			_, _ = conn.WriteTo(answer, client) // A client that misses it asks again.
		}
	}
}

func noSuchName(packet []byte) ([]byte, error) {
	var query dnsmessage.Message
	if err := query.Unpack(packet); err != nil {
		return nil, err
	}
	if query.Response {
		return nil, errors.New("not a question")
	}
	answer := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID:                 query.ID,
			Response:           true,
			OpCode:             query.OpCode,
			RecursionDesired:   query.RecursionDesired,
			RecursionAvailable: true,
			RCode:              dnsmessage.RCodeNameError,
		},
		Questions: query.Questions,
	}
	return answer.Pack()
}
