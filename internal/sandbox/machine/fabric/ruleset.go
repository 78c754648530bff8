//go:build linux

package fabric

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// chain is an nftables chain. One without a hook is only jumped to.
type chain struct {
	name  string
	hook  string
	rules []string
}

// table renders a script that replaces the rules of the sandbox's table in one
// family. The chains stay hooked throughout, so no packet slips by meanwhile.
func table(family string, chains ...chain) string {
	var b strings.Builder
	fmt.Fprintf(&b, "add table %[1]s sandbox\nflush table %[1]s sandbox\ntable %[1]s sandbox {\n", family)
	for _, c := range chains {
		fmt.Fprintf(&b, "\tchain %s {\n", c.name)
		if c.hook != "" {
			fmt.Fprintf(&b, "\t\ttype %s;\n", c.hook)
		}
		for _, rule := range c.rules {
			fmt.Fprintf(&b, "\t\t%s\n", rule)
		}
		b.WriteString("\t}\n")
	}
	b.WriteString("}\n")
	return b.String()
}

// addressSet renders the IPv4 CIDRs as a set, or as "" if there are none. A CIDR inside another is left out, since nft may refuse an
// overlap.
func addressSet(cidrs []netip.Prefix) string {
	var sorted []netip.Prefix
	for _, r := range cidrs {
		if r.IsValid() && r.Addr().Is4() {
			sorted = append(sorted, r.Masked())
		}
	}
	slices.SortFunc(sorted, func(a, b netip.Prefix) int {
		return cmp.Or(a.Addr().Compare(b.Addr()), cmp.Compare(a.Bits(), b.Bits()))
	})
	var elements []string
	var last netip.Prefix
	for _, r := range sorted {
		if !last.Overlaps(r) {
			elements, last = append(elements, r.String()), r
		}
	}
	if len(elements) == 0 {
		return ""
	}
	return "{ " + strings.Join(elements, ", ") + " }"
}

// refusals answers at once whatever has no route, where the kernel's own
// answer is limited to about one a second.
func refusals() []chain {
	return []chain{
		{name: "refuse", rules: []string{
			"meta l4proto tcp reject with tcp reset",
			"reject with icmp type admin-prohibited",
		}},
		{name: "seal", hook: "filter hook prerouting priority 0", rules: []string{
			"fib daddr type unicast fib daddr oif missing goto refuse",
		}},
	}
}
