//go:build linux

package fabric

import (
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"example.com/kcl/internal/sandbox/compute"
)

// fromServer marks frames that the server sent. Connections can be tracked
// only in the ip family, which does not know a frame's bridge port.
const fromServer = "0x1"

// guardRuleset renders what a port's guard enforces.
func guardRuleset(port compute.Port, mtu int) string {
	frames := chain{
		name: "frames",
		// This is ahead of br_netfilter, which puts fragments back together.
		hook: "filter hook prerouting priority -500",
		// A veth lets four bytes more than its MTU through.
		rules: []string{fmt.Sprintf("iifname %q ip length > %d drop", serverSide, mtu)},
	}
	groups := chain{name: "groups", hook: "filter hook forward priority 0"}
	if port.Filtered {
		frames.rules = append(frames.rules, antiSpoofing(port)...)
		groups.rules = securityGroups(port.Rules)
	}
	return table("bridge", frames) + table("ip", groups)
}

func antiSpoofing(port compute.Port) []string {
	own := append([]netip.Prefix{single(port.Address)}, port.AddressPairs...)
	probe := single(netip.IPv4Unspecified()) // The sender of an ARP probe has no address yet.
	sent := fmt.Sprintf("iifname %q ether saddr %s", serverSide, port.MAC)
	rules := []string{
		fmt.Sprintf("iifname %q ether type { ip, arp } accept", segmentSide),
		fmt.Sprintf("%s arp saddr ether %s arp saddr ip %s accept", sent, port.MAC, addressSet(append(own, probe))),
	}
	if sources := addressSet(own); sources != "" {
		rules = append(rules, fmt.Sprintf("%s ip saddr %s meta mark set %s accept", sent, sources, fromServer))
	}
	return append(rules, "drop")
}

// securityGroups checks every packet against the rules, not just a
// connection's first. A rule that is removed so takes its traffic with it at
// once, as in Neutron, and no other connection notices.
func securityGroups(rules []compute.Rule) []string {
	const (
		sent     = "meta mark " + fromServer + " ip daddr"
		received = "meta mark != " + fromServer + " ip saddr"
	)
	var accepted []string
	for _, rule := range rules {
		remotes := addressSet(rule.Remotes)
		if remotes == "" {
			continue
		}
		request, reply := sent, received
		if rule.Ingress {
			request, reply = received, sent
		}
		accepted = append(accepted,
			fmt.Sprintf("%s %s%s accept", request, remotes, service(rule, "dport")),
			fmt.Sprintf("%s %s%s ct direction reply accept", reply, remotes, service(rule, "sport")))
	}
	slices.Sort(accepted) // The same rules in another order need no reload.
	return slices.Concat([]string{"ct state related accept"}, slices.Compact(accepted), []string{"drop"})
}

// service matches a rule's protocol, and its ports in the given header field.
func service(rule compute.Rule, field string) string {
	if rule.Protocol == 0 {
		return ""
	}
	match := fmt.Sprintf(" meta l4proto %d", rule.Protocol)
	hasPorts := slices.Contains([]int{unix.IPPROTO_TCP, unix.IPPROTO_UDP, unix.IPPROTO_SCTP}, rule.Protocol)
	switch {
	case !hasPorts, rule.PortMin == 0 && rule.PortMax == 0:
		return match
	case rule.PortMax <= rule.PortMin:
		return fmt.Sprintf("%s th %s %d", match, field, rule.PortMin)
	default:
		return fmt.Sprintf("%s th %s %d-%d", match, field, rule.PortMin, rule.PortMax)
	}
}
