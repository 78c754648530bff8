//go:build linux

package fabric

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"example.com/kcl/internal/sandbox/compute"
)

func prefixes(texts ...string) []netip.Prefix {
	var list []netip.Prefix
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func egress() compute.Rule { return compute.Rule{Remotes: prefixes("0.0.0.0/0")} }

func ingress(protocol, port int, remotes ...string) compute.Rule {
	return compute.Rule{Ingress: true, Protocol: protocol, PortMin: port, PortMax: port, Remotes: prefixes(remotes...)}
}

func TestAddressSet(t *testing.T) {
	for want, cidrs := range map[string][]string{
		"":                             {"::/0"},
		"{ 0.0.0.0/0 }":                {"10.0.0.5/32", "0.0.0.0/0"},
		"{ 10.0.0.0/24 }":              {"10.0.0.0/32", "10.0.0.7/24", "10.0.0.9/32"},
		"{ 10.0.0.5/32, 10.0.0.6/32 }": {"10.0.0.6/32", "10.0.0.5/32", "10.0.0.6/32"},
	} {
		if got := addressSet(prefixes(cidrs...)); got != want {
			t.Errorf("%v: got %q, want %q", cidrs, got, want)
		}
	}
}

func TestService(t *testing.T) {
	for want, rule := range map[string]compute.Rule{
		"":                                 {},
		" meta l4proto 1":                  {Protocol: unix.IPPROTO_ICMP, PortMin: 8},
		" meta l4proto 6":                  {Protocol: unix.IPPROTO_TCP},
		" meta l4proto 17 th dport 8472":   {Protocol: unix.IPPROTO_UDP, PortMin: 8472, PortMax: 8472},
		" meta l4proto 132 th dport 10-20": {Protocol: unix.IPPROTO_SCTP, PortMin: 10, PortMax: 20},
	} {
		if got := service(rule, "dport"); got != want {
			t.Errorf("%+v: got %q, want %q", rule, got, want)
		}
	}
}

func TestSecurityGroups(t *testing.T) {
	ssh, toNobody := ingress(unix.IPPROTO_TCP, 22, "10.0.0.0/24"), ingress(unix.IPPROTO_TCP, 80)
	want := []string{
		"ct state related accept",
		"meta mark != 0x1 ip saddr { 0.0.0.0/0 } ct direction reply accept",
		"meta mark != 0x1 ip saddr { 10.0.0.0/24 } meta l4proto 6 th dport 22 accept",
		"meta mark 0x1 ip daddr { 0.0.0.0/0 } accept",
		"meta mark 0x1 ip daddr { 10.0.0.0/24 } meta l4proto 6 th sport 22 ct direction reply accept",
		"drop",
	}
	for _, rules := range [][]compute.Rule{{ssh, egress()}, {egress(), toNobody, ssh, ssh}} {
		if diff := cmp.Diff(want, securityGroups(rules)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestFloatingIPNeedsAGateway(t *testing.T) {
	subnet := compute.Subnet{CIDR: netip.MustParsePrefix("10.0.0.0/24"), Gateway: netip.MustParseAddr("10.0.0.1"), RouterID: "r"}
	port := compute.Port{ID: "p", NetworkID: "n", Address: netip.MustParseAddr("10.0.0.5"), FloatingIP: netip.MustParseAddr("203.0.113.20")}
	render := func() string {
		network := compute.Network{ID: "n", Subnets: []compute.Subnet{subnet}}
		return routerRuleset(newPlan(compute.Topology{Networks: []compute.Network{network}, Ports: []compute.Port{port}}, compute.External{}.CIDR()).routers["r"], compute.External{}.CIDR())
	}
	if got := render(); strings.Contains(got, "nat to") {
		t.Errorf("a router without a gateway translates:\n%s", got)
	}
	subnet.ExternalAddress = netip.MustParseAddr("203.0.113.10")
	for _, want := range []string{
		"ip daddr 203.0.113.20 dnat to 10.0.0.5",
		"ip saddr 10.0.0.5 snat to 203.0.113.20\n\t\tsnat to 203.0.113.10",
	} {
		if got := render(); !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}
