//go:build linux

package fabric

import (
	"errors"
	"net"
	"net/netip"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"example.com/kcl/internal/sandbox/compute"
)

const dnsPort = 53

// serveDNS answers until conn is closed. It denies every name but the mirror's, so that nothing on a server waits for a resolver.
func serveDNS(conn net.PacketConn, mirror netip.Addr) {
	query := make([]byte, externalMTU)
	for {
		n, client, err := conn.ReadFrom(query)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if answer, err := answerTo(query[:n], mirror); err == nil {
			_, _ = conn.WriteTo(answer, client) // A client that misses it asks again.
		}
	}
}

func answerTo(packet []byte, mirror netip.Addr) ([]byte, error) {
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
	for _, question := range query.Questions {
		if !strings.EqualFold(question.Name.String(), compute.MirrorName+".") {
			continue
		}
		if answer.RCode = dnsmessage.RCodeSuccess; question.Type == dnsmessage.TypeA {
			answer.Answers = append(answer.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.AResource{A: mirror.As4()},
			})
		}
	}
	return answer.Pack()
}
