//go:build linux

package fabric

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// routerRuleset renders a router's address translation.
func routerRuleset(p routerPlan, external netip.Prefix) string {
	inward := chain{name: "inward", hook: "nat hook prerouting priority -100"}
	source := chain{name: "source"}
	for _, floating := range slices.SortedFunc(maps.Keys(p.floating), netip.Addr.Compare) {
		fixed := p.floating[floating]
		inward.rules = append(inward.rules, fmt.Sprintf("ip daddr %s dnat to %s", floating, fixed))
		source.rules = append(source.rules, fmt.Sprintf("ip saddr %s snat to %s", fixed, floating))
	}
	if p.external.IsValid() {
		source.rules = append(source.rules, "snat to "+p.external.String())
	}
	outward := chain{name: "outward", hook: "nat hook postrouting priority 100", rules: []string{
		fmt.Sprintf("oifname %q goto source", uplinkName),
		// A server that calls a floating IP next door must get its answer by way of the router.
		fmt.Sprintf("ip saddr != %s ct status dnat goto source", external),
	}}
	return table("ip", append(refusals(), inward, source, outward)...)
}

// forget ends the connections that were translated to or from an external address.
func (n *namespace) forget(address netip.Addr) error {
	var filters []netlink.CustomConntrackFilter
	for _, field := range []netlink.ConntrackFilterType{netlink.ConntrackOrigDstIP, netlink.ConntrackReplyDstIP} {
		filter := &netlink.ConntrackFilter{}
		if err := filter.AddIP(field, address.AsSlice()); err != nil {
			return err
		}
		filters = append(filters, filter)
	}
	if _, err := n.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, filters...); err != nil {
		return fmt.Errorf("end the connections of %s: %w", address, err)
	}
	return nil
}
