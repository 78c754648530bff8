package contract

import "strings"

// The real Octavia of the tests has a network driver that does nothing, so no
// case here looks at a load balancer's address, port or subnets. Nor has it
// amphorae, whose heartbeats would set an operating_status.

func nodePool(more object) object {
	return merged(object{
		"name": "nodes", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN",
		"members":       []object{{"address": "10.0.0.9", "protocol_port": 6443}},
		"healthmonitor": object{"type": "TCP", "delay": 5, "timeout": 3, "max_retries": 2},
	}, more)
}

func listenersOf(pool object) object {
	return object{"listeners": []object{{"protocol": "TCP", "protocol_port": 6443, "default_pool": pool}}}
}

func (s site) balancer(more object) reply {
	s.w.t.Helper()
	return s.w.octavia.create("loadbalancer", merged(object{"vip_subnet_id": s.subnet}, more))
}

func (w *world) awaitBalancer(id string, statuses ...string) value {
	w.t.Helper()
	return w.octavia.await("loadbalancers/"+id, "loadbalancer.provisioning_status", statuses...).at("loadbalancer")
}

func loadBalancers(w *world) {
	o := w.octavia
	lb := w.newSite().balancer(nil).is(201).has(object{"provisioning_status": "PENDING_CREATE", "operating_status": "OFFLINE"}).id()
	w.awaitBalancer(lb, "PENDING_CREATE", "ACTIVE")
	settle := func() { w.t.Helper(); w.awaitBalancer(lb, "PENDING_UPDATE", "ACTIVE") }
	var listener, pool, member string
	w.holds("a port has one listener", func() {
		fields := object{"loadbalancer_id": lb, "protocol": "TCP", "protocol_port": 443, "allowed_cidrs": []string{"192.0.2.0/24"}}
		listener = o.create("listener", fields).is(201).has(object{
			"provisioning_status": "PENDING_CREATE", "timeout_client_data": 50000, "connection_limit": -1, "default_pool_id": nil,
		}).id()
		settle()
		o.create("listener", fields).refused(409, "Client", "already using protocol TCP and protocol_port 443")
	})
	w.holds("a listener has one pool", func() {
		fields := object{"listener_id": listener, "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"}
		o.create("pool", merged(fields, object{"lb_algorithm": "SOURCE_IP_PORT"})).refused(501, "Server", "does not support SOURCE_IP_PORT")
		pool = o.create("pool", fields).is(201).has(object{"loadbalancers": []object{{"id": lb}}, "healthmonitor_id": absent}).id()
		settle()
		o.create("pool", fields).refused(409, "Client", "already has a default pool")
	})
	members := "pools/" + pool + "/members"
	w.holds("a pool has a member once", func() {
		node := object{"member": object{"address": "10.0.0.9", "protocol_port": 443}}
		member = o.post(members, node).is(201).at("member").has(object{"weight": 1, "operating_status": "NO_MONITOR", "subnet_id": nil}).id()
		settle()
		o.post(members, node).refused(409, "Client", "already using ip 10.0.0.9")
	})
	w.holds("a pool has one monitor", func() {
		fields := object{"pool_id": pool, "type": "HTTPS", "delay": 5, "timeout": 3, "max_retries": 2}
		o.create("healthmonitor", fields).is(201).has(object{"url_path": "/", "http_method": "GET", "expected_codes": "200", "max_retries_down": 3})
		settle()
		o.create("healthmonitor", fields).refused(409, "Client", "already has a health monitor")
	})
	w.holds("members are replaced in one change, within the quota", func() {
		replace := func(addresses ...string) reply {
			var wanted []object
			for _, address := range addresses {
				wanted = append(wanted, object{"address": address, "protocol_port": 443})
			}
			return o.put(members, object{"members": wanted})
		}
		replace("10.0.0.7", "10.0.0.8", "10.0.0.9").refused(403, "Client", "Quota has been met for resources: Member")
		replace("10.0.0.8", "10.0.0.9").is(202)
		settle()
		o.list(members, "members").where("address", "10.0.0.9").are("id", member)
		replace("10.0.0.8").is(202)
		settle()
		o.list(members, "members").are("address", "10.0.0.8")
	})
	w.holds("a listener changes, but for its port", func() {
		change := func(fields object) reply { return o.put("listeners/"+listener, object{"listener": fields}) }
		change(object{"allowed_cidrs": []string{"2001:db8::/32"}}).refused(400, "Client", "IP version")
		change(object{"protocol_port": 1}).refused(400, "Client", "Unknown attribute")
		change(object{"timeout_client_data": 9}).is(200).at("listener.provisioning_status").has("PENDING_UPDATE")
		settle()
		o.get("listeners/" + listener).at("listener").has(object{"timeout_client_data": 9, "allowed_cidrs": []string{"192.0.2.0/24"}})
	})
	w.holds("a pool takes its parts along, and a load balancer does not", func() {
		o.delete("loadbalancers/"+lb).refused(400, "Client", "it has children")
		o.delete("pools/" + pool).is(204)
		settle()
		o.list("healthmonitors", "healthmonitors").count(0)
		o.get("listeners/" + listener).at("listener.default_pool_id").has(nil)
		o.delete("listeners/" + listener).is(204)
		settle()
		o.delete("loadbalancers/" + lb).is(204)
		w.awaitBalancer(lb, "PENDING_DELETE", gone)
	})
}

// l7Policies makes the calls of the ingress controller.
func l7Policies(w *world) {
	o := w.octavia
	made := w.newSite().balancer(object{
		"listeners": []object{{"protocol": "HTTP", "protocol_port": 80}}, "pools": []object{{"name": "web", "protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN"}},
	}).is(201)
	lb, listener, pool := made.id(), made.text("listeners.0.id"), made.text("pools.0.id")
	w.awaitBalancer(lb, "PENDING_CREATE", "ACTIVE")
	settle := func() { w.t.Helper(); w.awaitBalancer(lb, "PENDING_UPDATE", "ACTIVE") }
	var policy string
	w.holds("a policy sends requests to a pool by its rules", func() {
		fields := object{"listener_id": listener, "action": "REDIRECT_TO_POOL", "redirect_pool_id": pool}
		policy = o.post("l7policies", object{"l7policy": fields}).is(201).at("l7policy").has(fields).has(object{"position": 1}).id()
		settle()
		rules := "l7policies/" + policy + "/rules"
		o.post(rules, object{"rule": object{"type": "HOST_NAME", "compare_type": "REGEX", "value": "("}}).refused(400, "Client", "Unable to parse regular expression")
		o.post(rules, object{"rule": object{"type": "PATH", "compare_type": "STARTS_WITH", "value": "/shop"}}).is(201)
		settle()
		o.list("l7policies?listener_id="+listener, "l7policies").are("id", policy)
		o.list(rules, "rules").has([]object{{"type": "PATH", "compare_type": "STARTS_WITH", "value": "/shop", "invert": false}})
	})
	w.holds("a pool outlives its policy, which goes with its listener", func() {
		o.delete("pools/"+pool).refused(409, "Client", "is in use by L7 policy "+policy)
		o.delete("listeners/" + listener).is(204)
		settle()
		o.list("l7policies", "l7policies").count(0)
		o.delete("pools/" + pool).is(204)
		settle()
	})
}

func loadBalancerLists(w *world) {
	o, s := w.octavia, w.newSite()
	var whole string
	w.holds("providers and versions are listed", func() {
		o.get("providers").at("providers").where("name", "amphora").count(1)
		o.above("/v2.0").get("").at("versions").where("status", "CURRENT").are("id", "v2.26")
	})
	w.holds("a refused load balancer leaves nothing", func() {
		for text, more := range map[string]object{
			"VIP must contain one of":        {"vip_subnet_id": absent},
			"Provider 'ovn' is not enabled":  {"provider": "ovn"},
			"field/attribute tags":           {"tags": []string{strings.Repeat("a", 256)}},
			"field/attribute protocol_port":  {"listeners": []object{{"protocol": "TCP", "protocol_port": 65536}}},
			"Pool names must be unique":      merged(listenersOf(nodePool(nil)), object{"pools": []object{nodePool(nil)}}),
			"Pools must be named":            listenersOf(nodePool(object{"name": absent})),
			"no full definition was found":   listenersOf(object{"name": "p"}),
			"pool protocol 'UDP' is":         listenersOf(nodePool(object{"protocol": "UDP"})),
			"url_path is not a valid option": listenersOf(nodePool(object{"healthmonitor": object{"type": "TCP", "delay": 5, "timeout": 3, "max_retries": 2, "url_path": "/"}})),
		} {
			s.balancer(more).refused(400, "Client", text)
		}
		o.list("loadbalancers", "loadbalancers").count(0)
	})
	w.holds("one call makes a load balancer with its owner tags and all its parts", func() {
		tagged := object{"name": "k", "description": ownerTag, "tags": []string{"a/b"}}
		// This call alone lets through an algorithm that the provider lacks.
		byName := merged(listenersOf(object{"name": "nodes"}), object{"pools": []object{nodePool(object{"lb_algorithm": "SOURCE_IP_PORT"})}})
		made := s.balancer(merged(tagged, byName)).is(201)
		whole = made.has(tagged).has(object{
			"provider": "amphora", "listeners": []object{{"default_pool_id": made.text("pools.0.id")}},
			"pools": []object{{"members": []object{{"address": "10.0.0.9"}}, "healthmonitor": nil, "healthmonitor_id": absent, "loadbalancers": absent}},
		}).id()
		w.awaitBalancer(whole, "PENDING_CREATE", "ACTIVE").has(object{"pools": []object{{"id": made.text("pools.0.id"), "members": absent}}})
		o.list("healthmonitors", "healthmonitors").has([]object{{"type": "TCP", "pools": []object{{"id": made.text("pools.0.id")}}}})
	})
	w.holds("pages link to the next, and forget their filter", func() {
		s.balancer(merged(listenersOf(nodePool(nil)), object{"name": "k-2", "tags": []string{"a/b"}})).is(201).says("listeners.0.default_pool_id", "-")
		s.balancer(object{"name": "x", "tags": []string{"x"}}).is(201)
		o.get("loadbalancers").at("loadbalancers").count(PageSize)
		o.list("loadbalancers?project_id="+w.projectID, "loadbalancers").are("name", "k", "k-2", "x")
		o.list("loadbalancers?name=k", "loadbalancers").are("name", "k")
		o.list("loadbalancers?tags=x", "loadbalancers").are("name", "x")
		o.get("loadbalancers?tags=a/b").at("loadbalancers").are("name", "k", "k-2")
		if next := o.get("loadbalancers?tags=a/b").at("loadbalancers_links").where("rel", "next").text("0.href"); next == "" || strings.Contains(next, "tags") {
			w.t.Errorf("the next page is %q", next)
		}
		o.list("listeners?load_balancer_id="+whole, "listeners").count(1)
		o.get("pools?colour=red").refused(400, "Client", "duplicate or invalid")
		o.get("pools?marker=gone").refused(400, "Client", "'gone' is not valid")
	})
	w.holds("a member reads the quota, and meets it", func() {
		s.balancer(nil).refused(403, "Client", "Quota has been met for resources: Load Balancer")
		o.get("quotas/" + w.projectID).at("quota").has(object{"load_balancer": 3, "member": -1})
		o.get("quotas/defaults").refused(403, "Client", "Policy does not allow")
	})
	w.holds("another project is refused, and not told that nothing is there", func() {
		other := w.as(w.Other)
		other.octavia.list("loadbalancers", "loadbalancers").count(0)
		for _, path := range []string{"loadbalancers/" + whole, "pools?project_id=" + w.projectID, "quotas/" + w.projectID} {
			other.octavia.get(path).refused(403, "Client", "Policy does not allow")
		}
	})
	w.holds("a cascade deletes every part, and none of another's", func() {
		o.delete("loadbalancers/" + whole + "?cascade=true").is(204)
		w.awaitBalancer(whole, "PENDING_DELETE", gone)
		for _, kind := range []string{"listeners", "pools", "healthmonitors"} {
			o.list(kind, kind).count(1)
		}
	})
}
