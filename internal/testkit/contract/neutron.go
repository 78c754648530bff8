package contract

import "strings"

// site is a network with an owner tag and the subnet 10.0.0.0/24.
type site struct {
	w               *world
	network, subnet string
}

func (w *world) newSite() site {
	w.t.Helper()
	network := w.neutron.create("network", object{"name": "net", "description": ownerTag}).is(201).id()
	subnet := w.neutron.create("subnet", object{"network_id": network, "cidr": "10.0.0.0/24", "ip_version": 4, "description": ownerTag})
	return site{w, network, subnet.is(201).id()}
}

func (s site) port(more object) reply {
	s.w.t.Helper()
	return s.w.neutron.create("port", merged(object{"network_id": s.network}, more))
}

func (w *world) networkNamed(name string) value {
	w.t.Helper()
	return w.neutron.get("networks?name=" + name).is(200).at("networks.0")
}

func routing(w *world) {
	n, s, public := w.neutron, w.newSite(), w.networkNamed("public").id()
	made := n.create("router", object{"description": ownerTag, "external_gateway_info": object{"network_id": public}}).is(201)
	router, subnet := "routers/"+made.id(), object{"subnet_id": s.subnet}
	group := n.create("security_group", object{"name": "nodes"}).is(201).id()
	port := s.port(object{"security_groups": []string{group}}).is(201)
	float := func() reply {
		return n.create("floatingip", object{"floating_network_id": public, "port_id": port.id(), "description": ownerTag})
	}
	var address string
	w.holds("a router shows its owner tag and its gateway", func() {
		made.has(object{"description": ownerTag, "status": "ACTIVE", "external_gateway_info": object{"network_id": public, "enable_snat": true}})
		made.says("external_gateway_info.external_fixed_ips.0.ip_address", "203.0.113.")
		n.create("router", object{}).refused(409, "OverQuota", "['router']")
	})
	w.holds("a floating IP needs a router interface", func() {
		float().refused(404, "ExternalGatewayForFloatingIPNotFound", "is not reachable from subnet")
		n.create("floatingip", object{"floating_network_id": s.network}).refused(400, "BadRequest", "is not a valid external network")
	})
	w.holds("an interface is added once, and is the one port of the router that shows", func() {
		n.put(router+"/add_router_interface", subnet).is(200).has(subnet)
		n.put(router+"/add_router_interface", subnet).refused(400, "BadRequest", "Router already has a port on subnet")
		own := n.list("ports?device_id="+made.id(), "ports").has([]object{{
			"device_owner": "network:router_interface", "description": "", "project_id": w.projectID,
			"fixed_ips": []object{{"subnet_id": s.subnet, "ip_address": "10.0.0.1"}},
		}})
		n.delete("ports/"+own.text("0.id")).refused(409, "ServicePortInUse", "cannot be deleted directly")
	})
	w.holds("a port has one floating IP", func() {
		address = "floatingips/" + float().is(201).has(object{
			"description": ownerTag, "port_id": port.id(), "router_id": made.id(), "fixed_ip_address": port.text("fixed_ips.0.ip_address"),
		}).id()
		float().refused(409, "FloatingIPPortAlreadyAssociated", "already has a floating IP")
	})
	w.holds("one update moves a floating IP to another port", func() {
		other := s.port(object{}).is(201)
		for _, to := range []reply{other, port} {
			n.put(address, object{"floatingip": object{"port_id": to.id()}}).is(200).at("floatingip").
				has(object{"port_id": to.id(), "fixed_ip_address": to.text("fixed_ips.0.ip_address")})
		}
		n.delete("ports/" + other.id()).is(204)
	})
	w.holds("floating IPs have a quota, and a member chooses no address", func() {
		spare := object{"floating_network_id": public}
		n.create("floatingip", merged(spare, object{"floating_ip_address": "203.0.113.250"})).refused(403, "PolicyNotAuthorized", "floating_ip_address")
		id := n.create("floatingip", spare).is(201).has(object{"port_id": nil, "status": "DOWN"}).id()
		n.create("floatingip", spare).refused(409, "OverQuota", "['floatingip']")
		n.delete("floatingips/" + id).is(204)
	})
	w.holds("what is in use stays", func() {
		n.delete("networks/"+s.network).refused(409, "NetworkInUse", "one or more ports")
		n.delete("subnets/"+s.subnet).refused(409, "SubnetInUse", "One or more ports")
		n.delete(router).refused(409, "RouterInUse", "has ports still attached")
		n.delete("security-groups/"+group).refused(409, "SecurityGroupInUse", "in use")
		n.put(router+"/remove_router_interface", subnet).refused(409, "RouterInterfaceInUseByFloatingIP", "floating IPs")
	})
	w.holds("a floating IP outlives its port", func() {
		n.delete("ports/" + port.id()).is(204)
		n.get(address).at("floatingip").has(object{"port_id": nil, "fixed_ip_address": nil, "router_id": nil})
		n.delete(address).is(204)
		n.delete(address).refused(404, "FloatingIPNotFound", "could not be found")
	})
	w.holds("a router goes with its gateway, and a network with its subnet", func() {
		n.put(router+"/remove_router_interface", subnet).is(200)
		n.put(router+"/remove_router_interface", subnet).refused(404, "RouterInterfaceNotFoundForSubnet", "has no interface")
		for _, path := range []string{router, "security-groups/" + group, "networks/" + s.network} {
			n.delete(path).is(204)
		}
		n.get("subnets/"+s.subnet).refused(404, "SubnetNotFound", "could not be found")
	})
}

func networkLists(w *world) {
	n, s := w.neutron, w.newSite()
	w.holds("a network and a subnet have defaults", func() {
		n.get("networks/" + s.network).at("network").has(object{
			"description": ownerTag, "mtu": 1450, "shared": false, "router:external": false, "port_security_enabled": true,
			"project_id": w.projectID, "subnets": []string{s.subnet}, "status": "ACTIVE", "provider:network_type": absent,
		})
		n.get("subnets/" + s.subnet).at("subnet").has(object{
			"description": ownerTag, "gateway_ip": "10.0.0.1", "enable_dhcp": true, "dns_nameservers": none(), "host_routes": none(),
			"allocation_pools": []object{{"start": "10.0.0.2", "end": "10.0.0.254"}},
		})
		n.create("subnet", object{"network_id": s.network, "cidr": "10.0.0.0/25", "ip_version": 4}).refused(400, "InvalidInput", "overlaps")
	})
	w.holds("a description is matched whole, in any case, and has 255 characters", func() {
		n.create("network", object{"name": "net", "description": "Mine"}).is(201)
		n.list("networks?description=mine", "networks").count(1)
		n.list("networks?description=min", "networks").count(0)
		n.list("networks?name=net", "networks").count(2)
		n.create("network", object{"description": strings.Repeat("a", 256)}).refused(400, "HTTPBadRequest", "exceeds maximum length of 255")
	})
	w.holds("unknown filters and attributes are refused", func() {
		n.get("networks?colour=red").refused(400, "HTTPBadRequest", "invalid attribute for filtering")
		n.create("network", object{"colour": "red"}).refused(400, "HTTPBadRequest", "Unrecognized attribute(s) 'colour'")
	})
	w.holds("tags cannot be set at create", func() {
		n.create("network", object{"tags": []string{"a"}}).refused(400, "HTTPBadRequest", "'tags' not allowed in POST")
		s.port(object{"tags": []string{"a"}}).is(201).has(object{"tags": none()})
		n.put("networks/"+s.network+"/tags", object{"tags": []string{"a/b", "c"}}).is(200)
		n.list("networks?tags=a/b,d", "networks").count(0)
		n.list("networks?tags-any=a/b,d", "networks").count(1)
	})
	w.holds("pages link to the next, and keep their filter", func() {
		s.port(nil).is(201)
		s.port(nil).is(201)
		first := n.get("ports?project_id=" + w.projectID)
		first.at("ports").count(PageSize)
		first.at("ports_links").where("rel", "next").says("0.href", n.url+"/ports?")
		n.list("ports?project_id="+w.projectID, "ports").count(3)
	})
	w.holds("a member reads the quota, and meets it", func() {
		s.port(nil).refused(409, "OverQuota", "Quota exceeded for resources: ['port']")
		n.get("quotas/" + w.projectID + "/details.json").at("quota").has(object{
			"port": object{"used": 3, "reserved": 0, "limit": 3}, "network": object{"used": 2, "limit": 100}, "subnet": object{"used": 1, "limit": 100},
			"router": object{"used": 0, "limit": 10}, "floatingip": object{"used": 0, "limit": 50},
			"security_group": object{"used": 1, "limit": 10}, "security_group_rule": object{"used": 4, "limit": 100},
		})
	})
	w.holds("another project sees none of it", func() {
		other := w.as(w.Other).neutron
		other.list("networks", "networks").are("name", "public")
		other.delete("networks/"+s.network).refused(404, "NetworkNotFound", "could not be found")
		other.create("port", object{"network_id": s.network}).refused(404, "NetworkNotFound", "could not be found")
		other.get("quotas/"+w.projectID+"/details.json").refused(403, "AdminRequired", "Only admin")
	})
	w.holds("extensions are listed whole", func() {
		all := n.get("extensions").at("extensions")
		for _, alias := range []string{"router", "security-group", "port-security", "allowed-address-pairs", "quota_details"} {
			all.where("alias", alias).count(1)
		}
		n.get("extensions/port-security").at("extension.alias").has("port-security")
		n.get("extensions/nope").is(404)
	})
	w.holds("free addresses are kept from a member", func() {
		n.get("network-ip-availabilities/" + s.network).is(404)
	})
}
