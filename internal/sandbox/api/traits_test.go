package api_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/networks"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/subnets"

	"example.com/kcl/internal/sandbox/api"
)

func TestOVNTakesAnAddressInEachSubnetWithDHCP(t *testing.T) {
	c, driver := withDriver(t, "ovn")
	s := newSite(c.as(api.MemberCloud))
	equal(t, "MTU", driver.connected().Networks[0].MTU, 1442)
	taken := func() (addresses []string) {
		for _, p := range all(s.session, ports.List(s.network, ports.ListOpts{DeviceOwner: "network:distributed"}), ports.ExtractPorts) {
			addresses = append(addresses, p.FixedIPs[0].IPAddress)
		}
		return addresses
	}
	second := must(s.neutronPost("subnet", object{"network_id": s.net, "cidr": "10.0.1.0/24", "ip_version": 4, "enable_dhcp": false}))["id"].(string)
	equal(t, "addresses", taken(), []string{"10.0.0.2"})
	refused(t, errorOf(s.neutronPost("port", object{"network_id": s.net, "fixed_ips": []object{{"ip_address": "10.0.0.2"}}})), 409, "already allocated")
	check(t, subnets.Update(s.ctx, s.network, second, subnets.UpdateOpts{EnableDHCP: new(true)}).Err)
	check(t, subnets.Delete(s.ctx, s.network, s.subnet).Err)
	equal(t, "addresses of the second subnet alone", taken(), []string{"10.0.1.2"})
	check(t, networks.Delete(s.ctx, s.network, s.net).Err)
	equal(t, "addresses without the network", taken(), nil)
}

func TestNoPortSecurity(t *testing.T) {
	c, driver := withDriver(t, "no-port-security", "existing-network")
	s := c.as(api.MemberCloud)
	for _, path := range []string{
		"security-groups", "security-group-rules", "extensions/port-security", "extensions/security-group", "extensions/allowed-address-pairs",
	} {
		refused(t, errorOf(s.neutronGet(path)), 404, "")
	}
	refused(t, errorOf(s.neutronPost("network", object{"port_security_enabled": true})), 400, "Unrecognized attribute(s) 'port_security_enabled'")
	office := s.networkNamed("office").ID
	port := must(s.neutronPost("port", object{"network_id": office}))
	for name, value := range (object{"security_groups": []string{}, "port_security_enabled": false, "allowed_address_pairs": []string{}}) {
		refused(t, errorOf(s.neutronPost("port", object{"network_id": office, name: value})), 400, name)
		refused(t, errorOf(s.send(s.network, http.MethodPut, "ports/"+port["id"].(string), object{"port": object{name: value}})), 400, name)
		refused(t, errorOf(s.neutronGet("ports?"+name+"=x")), 400, name)
		equal(t, "the port's "+name, port[name], nil)
	}
	equal(t, "is filtered", driver.connected().Ports[0].Filtered, false)
}

func TestPortSecurityOff(t *testing.T) {
	s := newSite(newCloud(t, must(api.Profile("port-security-off"))).as(api.MemberCloud))
	port := object{"network_id": s.net, "security_groups": []string{s.group}}
	refused(t, errorOf(s.neutronPost("port", port)), 400, "Port security must be enabled")
	port["port_security_enabled"] = true
	must(s.neutronPost("port", port))
	secure := must(s.neutronPost("network", object{"port_security_enabled": true}))
	equal(t, "a port of a network that asked", must(s.neutronPost("port", object{"network_id": secure["id"]}))["port_security_enabled"], true)
}

func TestOwnerOfASharedNetworkChoosesItsPorts(t *testing.T) {
	admin := newCloud(t, must(api.Profile("existing-network"))).as(api.AdminCloud)
	port := must(admin.neutronPost("port", object{
		"network_id": admin.networkNamed("storage").ID, "port_security_enabled": true, "allowed_address_pairs": []object{{"ip_address": "10.244.0.0/16"}},
		"mac_address": "fa:16:3e:00:00:01", "fixed_ips": []object{{"ip_address": "172.20.0.99"}},
	}))
	equal(t, "the MAC", port["mac_address"], "fa:16:3e:00:00:01")
}

func TestIPAvailabilityIsForAdmins(t *testing.T) {
	c := newCloud(t, api.Options{})
	s := newSite(c.as(api.MemberCloud))
	s.newPort()
	const path = "network-ip-availabilities"
	equal(t, "a member's list", must(s.neutronGet(path)), object{"network_ip_availabilities": []any{}})
	shown := must(c.as(api.AdminCloud).neutronGet(path + "/" + s.net))["network_ip_availability"].(object)
	equal(t, "used and total", fmt.Sprintf("%v of %v", shown["used_ips"], shown["total_ips"]), "1 of 253")
}
