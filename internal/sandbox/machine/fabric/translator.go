//go:build linux

package fabric

import (
	"fmt"
	"strings"
)

// translatorRuleset renders a load balancer that rewrites only the destination, as OVN does.
func (b *balancer) translatorRuleset() string {
	spread := chain{name: "spread", hook: "nat hook prerouting priority -100"}
	source := chain{name: "source", hook: "nat hook postrouting priority 100", rules: []string{
		// No reply from another subnet would pass this segment.
		fmt.Sprintf("ct status dnat ip daddr != %s snat to %s", b.subnet, b.Source),
	}}
	for _, l := range b.Listeners {
		targets := b.targets(l.Members)
		for i, target := range targets {
			spread.rules = append(spread.rules, fmt.Sprintf("ip daddr %s tcp dport %d jhash ip saddr . tcp sport mod %d seed 1 == %d dnat to %s",
				b.Address, l.Port, len(targets), i, target))
		}
		for _, m := range l.Members {
			// A member that is sent to itself sees the VIP as its client.
			source.rules = append(source.rules, fmt.Sprintf("ip saddr %[1]s ip daddr %[1]s snat to %[2]s", m.Address.Addr(), b.Address))
		}
	}
	return table("ip", spread, source)
}

// steeringRuleset renders a segment's part in that. A member answers straight to the client, so
// the segment notes the connections that come out of each translator, and turns their replies to it.
func steeringRuleset(translators []*balancer) string {
	const (
		request = "{ ip saddr . tcp sport . ip daddr . tcp dport }"
		reply   = "ip daddr . tcp dport . ip saddr . tcp sport"
		layout  = "{ type ipv4_addr . inet_service . ipv4_addr . inet_service; flags dynamic, timeout; timeout 1d; size 1000000; }"
	)
	var sets strings.Builder
	sets.WriteString("add table bridge sandbox\n")
	steer := chain{name: "steer", hook: "filter hook prerouting priority -500"}
	for _, b := range translators {
		name := b.socket.name
		fmt.Fprintf(&sets, "add set bridge sandbox %s %s\n", name, layout)
		steer.rules = append(steer.rules,
			fmt.Sprintf("iifname %q ip saddr != %s update @%s %s accept", name, b.Source, name, request),
			// The client has since used the same port for a connection of its own.
			fmt.Sprintf("iifname != %q tcp flags & (syn | ack) == syn delete @%s %s", name, name, request),
			fmt.Sprintf("iifname != %q %s @%s ether daddr set %s accept", name, reply, name, macOf(b.Address)))
	}
	return sets.String() + table("bridge", steer)
}
