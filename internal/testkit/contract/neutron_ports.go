package contract

func ports(w *world) {
	n, s := w.neutron, w.newSite()
	group := n.create("security_group", object{"name": "nodes"}).is(201).id()
	w.holds("a port keeps its owner tag, and gets an address and the default group", func() {
		port := s.port(object{"description": ownerTag, "fixed_ips": []object{{"subnet_id": s.subnet}}}).is(201)
		port.has(object{
			"description": ownerTag, "device_id": "", "device_owner": "", "status": "DOWN", "port_security_enabled": true,
			"security_groups": n.list("security-groups?name=default", "security_groups").each("id"), "fixed_ips": []object{{"subnet_id": s.subnet}},
		})
		port.says("fixed_ips.0.ip_address", "10.0.0.")
		s.port(object{"fixed_ips": []object{{"ip_address": port.text("fixed_ips.0.ip_address")}}}).refused(409, "IpAddressAlreadyAllocated", "already allocated")
		s.port(object{"security_groups": []string{unknownID}}).refused(404, "SecurityGroupNotFound", "does not exist")
		n.delete("ports/" + port.id()).is(204)
		n.delete("ports/"+port.id()).refused(404, "PortNotFound", "could not be found")
	})
	w.holds("a failed bulk of ports leaks an address", func() {
		bulk := func(addresses ...string) reply {
			var list []object
			for _, address := range addresses {
				list = append(list, object{"network_id": s.network, "fixed_ips": []object{{"ip_address": address}}})
			}
			return n.post("ports", object{"ports": list})
		}
		bulk("10.0.0.5", "10.9.9.9").refused(400, "InvalidIpForNetwork", "10.9.9.9")
		bulk("10.0.0.5").refused(409, "IpAddressAlreadyAllocated", "10.0.0.5")
		bulk("10.0.0.6", "10.0.0.7").is(201)
		n.list("ports?network_id="+s.network, "ports").count(2)
	})
	w.holds("an address pair may be a CIDR", func() {
		pairs := object{"allowed_address_pairs": []object{{"ip_address": "10.244.0.0/16"}}}
		s.port(pairs).is(201).has(pairs)
	})
	w.holds("without port security a port has no groups", func() {
		open := site{w: w, network: n.create("network", object{"port_security_enabled": false}).is(201).id()}
		n.create("subnet", object{"network_id": open.network, "cidr": "10.1.0.0/29", "ip_version": 4}).is(201)
		groups := object{"security_groups": []string{group}}
		open.port(nil).is(201).has(object{"port_security_enabled": false, "security_groups": none()})
		open.port(groups).refused(400, "PortSecurityAndIPRequiredForSecurityGroups", "Port security must be enabled")
		secure := open.port(merged(groups, object{"port_security_enabled": true})).is(201).has(groups).id()
		n.put("ports/"+secure, object{"port": object{"port_security_enabled": false}}).refused(409, "PortSecurityPortHasSecurityGroup", "security group")
	})
	w.holds("a subnet runs out of addresses", func() {
		tiny := site{w: w, network: n.create("network", object{}).is(201).id()}
		tiny.port(nil).is(201).has(object{"fixed_ips": none()})
		subnet := n.create("subnet", object{"network_id": tiny.network, "cidr": "10.2.0.0/30", "ip_version": 4}).is(201).id()
		tiny.port(nil).is(201)
		tiny.port(object{"fixed_ips": []object{{"subnet_id": subnet}}}).refused(409, "IpAddressGenerationFailure", "No more IP addresses")
	})
	w.holds("the external network takes no port, and hides its subnet", func() {
		public := w.networkNamed("public").has(object{"router:external": true, "shared": false, "mtu": 1500})
		public.at("subnets").count(1)
		n.list("subnets?network_id="+public.id(), "subnets").count(0)
		n.create("port", object{"network_id": public.id()}).refused(403, "HTTPForbidden", "not allowed to create port")
		n.create("subnet", object{"network_id": public.id(), "cidr": "10.3.0.0/24", "ip_version": 4}).refused(403, "HTTPForbidden", "not allowed to create subnet")
		n.delete("networks/"+public.id()).refused(403, "PolicyNotAuthorized", "rule:delete_network")
	})
	sharedNetwork(w, group)
	revisions(w, s)
}

func sharedNetwork(w *world, group string) {
	n, network := w.neutron, w.networkNamed(SharedNetwork)
	shared := site{w, network.id(), network.text("subnets.0")}
	w.holds("a shared network shows its subnet, and takes a port with a subnet and groups", func() {
		network.has(object{"shared": true, "router:external": false})
		n.list("subnets?network_id="+shared.network, "subnets").has([]object{{"cidr": SharedCIDR, "gateway_ip": nil}})
		asked := object{"fixed_ips": []object{{"subnet_id": shared.subnet}}, "security_groups": []string{group}, "description": ownerTag}
		port := shared.port(asked).is(201).has(asked).has(object{"project_id": w.projectID}).id()
		n.put("ports/"+port, object{"port": object{"port_security_enabled": false}}).refused(403, "PolicyNotAuthorized", "rule:update_port")
	})
	w.holds("some of a port's attributes are for the network's owner", func() {
		for name, field := range (object{
			"port_security_enabled": true, "allowed_address_pairs": []object{{"ip_address": "10.244.0.0/16"}},
			"mac_address": "fa:16:3e:00:00:01", "fixed_ips": []object{{"ip_address": "172.20.0.99"}},
		}) {
			shared.port(object{name: field}).refused(403, "PolicyNotAuthorized", "rule:create_port:"+name)
		}
	})
	w.holds("a member shares no network, and yet may add a subnet to a shared one", func() {
		n.create("network", object{"shared": true}).refused(403, "PolicyNotAuthorized", "rule:create_network:shared")
		n.create("subnet", object{"network_id": shared.network, "cidr": "10.3.0.0/24", "ip_version": 4}).is(201).has(object{"project_id": w.projectID})
	})
}

func securityGroups(w *world) {
	n := w.neutron
	made := n.create("security_group", object{"name": "nodes", "description": ownerTag}).is(201)
	tcp := func(port int, more object) object {
		return merged(object{
			"security_group_id": made.id(), "direction": "ingress", "ethertype": "IPv4", "protocol": "tcp", "port_range_min": port, "port_range_max": port,
		}, more)
	}
	add := func(rule object) reply { return n.create("security_group_rule", rule) }
	bulk := func(rules ...object) reply {
		return n.post("security-group-rules", object{"security_group_rules": rules})
	}
	peers := n.create("security_group", object{"name": "nodes"}).is(201).id()
	w.holds("a new group lets all out, and is not the default", func() {
		made.has(object{"description": ownerTag}).at("security_group_rules").where("direction", "egress").are("ethertype", "IPv4", "IPv6")
		made.at("security_group_rules").count(2)
		n.create("security_group", object{"name": "third"}).refused(409, "OverQuota", "['security_group']")
	})
	w.holds("a rule is the same however it is spelled", func() {
		first := add(tcp(22, object{"description": ownerTag})).is(201).has(object{"description": ownerTag, "remote_ip_prefix": nil, "remote_group_id": nil}).id()
		add(tcp(22, object{"protocol": "6", "remote_ip_prefix": "0.0.0.0/0"})).refused(409, "SecurityGroupRuleExists", first)
	})
	w.holds("bad rules are refused", func() {
		add(tcp(70000, nil)).refused(400, "SecurityGroupInvalidPortValue", "70000")
		add(tcp(22, object{"port_range_max": 21})).refused(400, "SecurityGroupInvalidPortRange", "port_range_min must be <= port_range_max")
		add(tcp(22, object{"remote_ip_prefix": "::/0"})).refused(400, "SecurityGroupRuleParameterConflict", "ethertype")
	})
	w.holds("a bulk of rules is all or nothing, for one group", func() {
		bulk(tcp(80, nil), tcp(22, nil)).refused(409, "SecurityGroupRuleExists", "already exists")
		bulk(tcp(80, nil), tcp(80, nil)).refused(409, "DuplicateSecurityGroupRuleInPost", "Duplicate")
		bulk(tcp(80, nil), tcp(81, object{"security_group_id": peers})).refused(400, "SecurityGroupNotSingleGroupRules", "one security profile")
		bulk(tcp(80, nil), tcp(81, nil), tcp(82, nil), tcp(83, nil)).refused(409, "OverQuota", "['security_group_rule']")
		bulk(tcp(80, object{"remote_ip_prefix": "192.0.2.7/24"}), tcp(443, object{"remote_group_id": peers})).is(201).
			at("security_group_rules").has([]object{{"remote_ip_prefix": "192.0.2.7/24"}, {"remote_group_id": peers}})
		n.get("security-groups/" + made.id()).at("security_group.security_group_rules").count(5)
		n.list("security-group-rules?security_group_id="+made.id(), "security_group_rules").count(5)
	})
	w.holds("a rule goes with the group that it names", func() {
		n.delete("security-groups/" + peers).is(204)
		n.get("security-groups/" + made.id()).at("security_group.security_group_rules").count(4)
	})
	w.holds("there is one group named default", func() {
		n.create("security_group", object{"name": "default"}).refused(409, "SecurityGroupDefaultAlreadyExists", "already exists")
	})
}
