package contract

func (w *world) serverGroup(microversion string, fields object) reply {
	w.t.Helper()
	r := w.nova.at(microversion).post("os-server-groups", object{"server_group": merged(object{"name": ownerTag + " pool a"}, fields)})
	r.value = r.at("server_group")
	return r
}

func policies(policy string) object { return object{"policies": []string{policy}} }

func (s session) join(group string, fields object) reply {
	s.nova.w.t.Helper()
	r := s.nova.post("servers", object{"server": fields, "os:scheduler_hints": object{"group": group}})
	r.value = r.at("server")
	return r
}

func serverGroups(w *world) {
	const all = "os-server-groups"
	var ids, members []string
	w.holds("a group's form follows the microversion", func() {
		soft := policies("soft-anti-affinity")
		w.serverGroup("2.14", soft).refused(400, "badRequest", "is not one of ['anti-affinity', 'affinity']")
		w.serverGroup("2.64", soft).refused(400, "badRequest", "'policy' is a required property")
		w.serverGroup("2.63", merged(soft, object{"policy": "affinity"})).refused(400, "badRequest", "'policy' was unexpected")
		w.serverGroup("2.64", object{"policy": "affinity", "rules": object{"max_server_per_host": 2}}).refused(400, "badRequest", "Only anti-affinity")
		ids = append(ids,
			w.serverGroup("2.15", soft).is(200).has(merged(soft, object{"name": ownerTag + " pool a", "members": none(), "project_id": w.projectID})).id(),
			w.serverGroup("2.12", policies("affinity")).is(200).has(object{"project_id": absent, "metadata": object{}}).id(),
			w.serverGroup("2.64", object{"policy": "anti-affinity"}).is(200).has(object{"policies": absent, "rules": object{}}).id())
	})
	w.holds("the list is cut with no link, and an offset gives the rest", func() {
		first := w.nova.get(all + "?limit=9").has(object{"server_groups_links": absent}).at("server_groups")
		first.count(PageSize)
		rest := w.nova.get(all + "?offset=2").at("server_groups")
		value{w, "both pages", append(first.data.([]any), rest.data.([]any)...)}.are("id", ids...)
		w.nova.get(all+"?offset=1&limit=1").at("server_groups").are("id", first.text("1.id"))
		w.nova.get(all + "?offset=3").at("server_groups").count(0)
		w.nova.get(all+"?offset=-1").refused(400, "badRequest", "offset")
	})
	w.holds("another project sees no group", func() {
		other := w.as(w.Other)
		other.nova.get(all + "?all_projects=true").at("server_groups").count(0)
		other.nova.delete(all+"/"+ids[0]).refused(404, "itemNotFound", "could not be found")
		other.join(ids[0], w.small(nil)).refused(400, "badRequest", "Instance group "+ids[0]+" could not be found")
	})
	w.holds("soft anti-affinity spreads servers", func() {
		hosts := map[string]bool{}
		for range 2 {
			id := w.join(ids[0], w.small(object{"availability_zone": "nova"})).is(202).id()
			hosts[w.built("servers/"+id, "ACTIVE").has(object{"server_groups": ids[:1]}).text("hostId")] = true
			members = append(members, id)
		}
		if len(hosts) != 2 {
			w.t.Errorf("two servers are on the hosts %v", hosts)
		}
		w.nova.get(all + "/" + ids[0]).at("server_group.members").count(2)
	})
	w.holds("groups and their members have quotas", func() {
		w.serverGroup("2.1", policies("affinity")).refused(403, "forbidden", "Quota exceeded, too many server groups.")
		w.join(ids[0], w.small(nil)).refused(403, "forbidden", "Quota exceeded, too many servers in group")
		w.nova.get("limits").at("limits.absolute").has(object{"maxServerGroups": 3, "totalServerGroupsUsed": 3, "maxServerGroupMembers": 2})
	})
	w.holds("a deleted server leaves its group, and a group with members can go", func() {
		w.remove("servers/" + members[0])
		w.nova.get(all + "/" + ids[0]).at("server_group.members").has(members[1:])
		w.nova.delete(all + "/" + ids[0]).is(204)
		w.built("servers/"+members[1], "ACTIVE").has(object{"server_groups": none()})
	})
}

// inAnnex selects the zone for a server that is meant to fail. Nova's scheduler avoids a host on which a build has failed, even
// against a server group's policy, and other tests spread servers in the zone nova.
func inAnnex() object { return object{"availability_zone": "annex"} }

func failedServers(w *world) {
	port := w.newSite().port(nil).is(201).id()
	root := w.bootable()
	tagged := object{"metadata": object{"k": "v"}, "tags": []string{"mine"}}
	fields := merged(merged(onRoot(givenRoot(root)), inAnnex()), merged(tagged, object{"networks": []object{{"port": port}}}))
	portIsFree := func() { w.neutron.get("ports/" + port).at("port").has(object{"device_id": "", "device_owner": ""}) }

	apart := w.serverGroup("2.1", policies("anti-affinity")).is(200).id()
	var server string
	var members int
	w.holds("anti-affinity runs out of hosts", func() {
		const mostHosts = 3
		for status := ""; status != "ERROR"; members++ {
			if members > mostHosts {
				w.t.Fatalf("%d servers of the group found hosts", members)
			}
			next := "servers/" + w.join(apart, w.small(inAnnex())).is(202).id()
			status = w.nova.until(next, "the build", func(r reply) bool { return r.text("server.status") != "BUILD" }).text("server.status")
		}
	})
	w.holds("a server with no host keeps its owner tags and its volume, and not its port", func() {
		server = "servers/" + w.join(apart, fields).is(202).id()
		failed := w.built(server, "ERROR").has(merged(tagged, object{"hostId": "", "addresses": object{}, "fault": object{"code": 500}}))
		failed.says("fault.message", "No valid host was found.")
		w.nova.post(server+"/action", object{"os-getConsoleOutput": object{}}).refused(409, "conflictingRequest", "is not ready")
		w.volume(root).has(object{"status": "reserved", "attachments": none()})
		w.nova.get("limits").at("limits.absolute.totalInstancesUsed").has(members + 1)
		portIsFree()
	})
	w.holds("its delete frees the volume", func() {
		w.remove(server)
		w.awaitVolume(root, "reserved", "available")
	})
	w.holds("a server that fails to start gives its port and its volume back", func() {
		server = w.boot(merged(fields, object{"name": DoomedServer, "flavorRef": w.DoomedFlavor}))
		failed := w.built(server, "ERROR").has(merged(tagged, object{"hostId": "", "addresses": object{}, "fault": object{"code": 500}}))
		failed.says("fault.message", "Exceeded maximum number of retries.")
		w.neutron.until("ports/"+port, "the release", func(r reply) bool { return r.text("port.device_id") == "" })
		w.volume(root).has(object{"status": "available"})
	})
	w.holds("after its delete both serve another server", func() {
		w.remove(server)
		portIsFree()
		w.awaitVolume(root, "reserved", "available")
		w.built(w.boot(fields), "ACTIVE")
	})
}
