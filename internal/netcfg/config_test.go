package netcfg

import (
	"strings"
	"testing"

	"example.com/kcl/internal/failure"
)

func TestConfigIsHeldToFlannelsRules(t *testing.T) {
	for _, c := range []struct {
		network string
		length  int
		want    string
	}{
		{"10.5.0.0/16", 0, `"10.5.0.0/16","SubnetLen":24`},
		{"10.5.3.9/22", 0, `"10.5.0.0/22","SubnetLen":24`},
		{"10.5.0.0/23", 0, `"SubnetLen":25`},
		{"10.5.0.0/28", 0, `"SubnetLen":30`},
		{"10.5.0.0/29", 0, "the longest network is /28"},
		{"10.5.0.0/16", 18, `"SubnetLen":18`},
		{"10.5.0.0/16", 17, "does not hold four /17 subnets"},
		{"10.5.0.0/16", 30, `"SubnetLen":30`},
		{"10.5.0.0/16", 31, "the longest is /30"},
		{"10.5.0.0/16", -1, "below zero"},
		{"10.5.0.0", 0, "not an IPv4 CIDR"},
		{"0.0.0.0/0", 0, "not an IPv4 CIDR"},
		{"fd00::/16", 0, "not an IPv4 CIDR"},
	} {
		config, err := CheckedConfig(c.network, c.length, "vxlan")
		got := config.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || err != nil && !failure.Is(err, failure.BadInput) {
			t.Errorf("%s cut into /%d: %s", c.network, c.length, got)
		}
	}
}

func TestOnlyAConfigThatMeansTheSameAgrees(t *testing.T) {
	wanted, err := CheckedConfig("10.5.0.0/16", 0, "vxlan")
	if err != nil {
		t.Fatal(err)
	}
	const network, vxlan = `{"Network":"10.5.0.0/16",`, `"Backend":{"Type":"vxlan"`
	for text, difference := range map[string]string{
		network + vxlan + `}}`: "",
		`{"network":"10.5.1.1/16","backend":{"type":"VXLAN","vni":1,"Port":8472,"DirectRouting":false,"x":1},"x":1}`: "",
		network + `"SubnetMin":"10.5.1.0","SubnetMax":"10.5.255.0","EnableIPv4":true,` + vxlan + `}}`:                "",
		network + `"SubnetLen":24}`:                                             "differs in Backend)",
		network + `"SubnetLen":25,` + vxlan + `}}`:                              "differs in SubnetLen)",
		network + `"SubnetMax":"10.5.99.0",` + vxlan + `}}`:                     "differs in SubnetMax)",
		network + vxlan + `,"VNI":2,"MTU":1400}}`:                               "differs in Backend.MTU, Backend.VNI)",
		network + `"EnableNFTables":true,` + vxlan + `}}`:                       "differs in EnableNFTables)",
		network + `"EnableIPv6":true,"IPv6Network":"fd00::/48",` + vxlan + `}}`: "differs in IPv6Network)",
		network + `"Backend":{"Type":"wireguard","PSK":"s3\"cret"}}`:            "differs in Backend, Backend.PSK)",
		network + `"SubnetMin":"10.6.0.0",` + vxlan + `}}`:                      "SubnetMin 10.6.0.0 is outside",
		network + `"SubnetMin":"10.5.1.1",` + vxlan + `}}`:                      "does not start a /24 subnet",
		network + `"SubnetLen":"24",` + vxlan + `}}`:                            "flannel refuses",
		network + `"Backend":{}}`:                                               "no Type",
		"":                                                                      "flannel refuses",
	} {
		err := wanted.agrees("/key", []byte(text))
		if (err == nil) != (difference == "") || err != nil && !strings.Contains(err.Error(), difference) {
			t.Errorf("%s: want %q, got %v", text, difference, err)
		}
		if evidence := failure.Describe(err).Evidence; err != nil && (len(evidence) != 2 || strings.Contains(evidence[0], "cret")) {
			t.Errorf("%s: the diff is %q", text, evidence)
		}
	}
}
