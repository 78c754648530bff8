package resource

import (
	"net/netip"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
)

func TestWhichRulesDefeatAllowedCIDRs(t *testing.T) {
	access := Access{SSHPort: 22, APIPort: 6443, Allowed: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/25"), netip.MustParsePrefix("192.0.2.128/25")}}
	port := ports.Port{FixedIPs: []ports.IP{{IPAddress: "10.0.0.2"}}}
	for name, c := range map[string]struct {
		rule                     rules.SecGroupRule
		onWorker, onControlPlane bool
	}{
		"everything":             {rules.SecGroupRule{}, true, true},
		"TCP by its number":      {rules.SecGroupRule{Protocol: "6", RemoteIPPrefix: "198.51.100.7/32"}, true, true},
		"the API's port":         {rules.SecGroupRule{Protocol: "tcp", PortRangeMin: 6000, PortRangeMax: 7000}, false, true},
		"another port":           {rules.SecGroupRule{Protocol: "tcp", PortRangeMin: 443, PortRangeMax: 443}, false, false},
		"UDP":                    {rules.SecGroupRule{Protocol: "udp"}, false, false},
		"two allowed CIDRs":      {rules.SecGroupRule{RemoteIPPrefix: "192.0.2.0/24"}, false, false},
		"more than is allowed":   {rules.SecGroupRule{RemoteIPPrefix: "192.0.2.0/23"}, true, true},
		"a group":                {rules.SecGroupRule{RemoteGroupID: "monitoring"}, false, false},
		"IPv6 to a port without": {rules.SecGroupRule{EtherType: "IPv6"}, false, false},
	} {
		c.rule.Direction = "ingress"
		if worker, controlPlane := access.defeatedBy(c.rule, port, false), access.defeatedBy(c.rule, port, true); worker != c.onWorker || controlPlane != c.onControlPlane {
			t.Errorf("%s: defeats it on a worker %v and on the control plane %v, want %v and %v", name, worker, controlPlane, c.onWorker, c.onControlPlane)
		}
		if (Access{SSHPort: 22}).defeatedBy(c.rule, port, true) {
			t.Errorf("%s: defeats an access that is open to everyone", name)
		}
	}
}
