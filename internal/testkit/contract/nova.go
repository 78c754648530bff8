package contract

import (
	"encoding/base64"
	"strings"
)

func (w *world) debian() string {
	w.t.Helper()
	return w.glance.get("images?name=debian-12").is(200).text("images.0.id")
}

// small asks for an m1.small with no network, unless more says otherwise.
func (w *world) small(more object) object {
	w.t.Helper()
	return merged(object{"name": "a", "imageRef": w.debian(), "flavorRef": smallFlavor, "networks": "none"}, more)
}

// boot returns the path of a new server.
func (w *world) boot(fields object) string {
	w.t.Helper()
	return "servers/" + w.nova.create("server", fields).is(202).id()
}

// built waits for the end of a build.
func (w *world) built(server, status string) value {
	w.t.Helper()
	return w.nova.at("2.90").await(server, "server.status", "BUILD", status).at("server")
}

func (w *world) remove(server string) {
	w.t.Helper()
	w.nova.delete(server).is(204)
	w.nova.until(server, "the end", func(r reply) bool { return r.status == 404 })
}

func userData(size int) string {
	return base64.StdEncoding.EncodeToString([]byte(strings.Repeat("#", size)))
}

func computeOffer(w *world) {
	w.holds("the version document gives the microversions", func() {
		w.nova.get("").at("version").has(object{"id": "v2.1", "min_version": "2.1", "version": "2.93"})
		w.nova.at("2.94").get("servers").refused(406, "computeFault", "maximum is 2.93")
	})
	w.holds("flavors come in pages", func() {
		w.nova.get("flavors/detail").at("flavors").count(PageSize)
		all := w.nova.list("flavors/detail", "flavors")
		all.where("name", "m1.small").has([]object{{"id": smallFlavor, "vcpus": 1, "ram": 2048, "disk": 20, "swap": ""}})
		all.where("id", disklessFlavor).has([]object{{"disk": 0}})
	})
	w.holds("a member sees zones, and no hosts", func() {
		zones := w.nova.get("os-availability-zone").at("availabilityZoneInfo")
		zones.are("zoneName", "nova", "annex")
		zones.at("0").has(object{"hosts": nil, "zoneState": object{"available": true}})
	})
	w.holds("bad servers are refused", func() {
		good := w.small(nil)
		for text, more := range map[string]object{
			"Iw==' is too long":                  {"user_data": userData(49150)},
			"invalid 'name'":                     {"name": " a"},
			"printable characters":               {"name": "a🙂"},
			"Flavor m1.small could not be found": {"flavorRef": "m1.small"},
			"field/attribute imageRef":           {"imageRef": "debian-12"},
			"Can not find requested image":       {"imageRef": unknownID},
			"'networks' is a required property":  {"networks": absent},
			unknownID + " could not be found":    {"networks": []object{{"port": unknownID}}},
			"a/b":                                {"tags": []string{"a/b"}},
			"field/attribute metadata":           {"metadata": object{"a/b": "c"}},
			"field/attribute k.":                 {"metadata": object{"k": strings.Repeat("a", 256)}},
			"availability zone is not available": {"availability_zone": "moon"},
		} {
			w.nova.create("server", merged(good, more)).refused(400, "badRequest", text)
		}
		w.nova.at("2.51").create("server", merged(good, object{"tags": []string{"a"}})).refused(400, "badRequest", "'tags' was unexpected")
	})
	w.holds("a refusal echoes user-data", func() {
		w.nova.create("server", w.small(object{"user_data": "I3NlY3JldA==", "hostname": "early"})).refused(400, "badRequest", "I3NlY3JldA==")
	})
	w.holds("a flavor without a disk needs a volume", func() {
		w.nova.create("server", w.small(object{"flavorRef": disklessFlavor})).refused(403, "forbidden", "Only volume-backed servers are allowed")
	})
	w.holds("an image needs data, and a flavor that is large enough", func() {
		queued := w.queueImage(nil)
		w.nova.create("server", w.small(object{"imageRef": queued})).refused(400, "badRequest", "is not active")
		hungry := onRoot(newRoot(w.newImage(object{"min_ram": 8192})))
		w.nova.create("server", hungry).refused(400, "badRequest", "Flavor's memory is too small")
		for text, more := range map[string]object{"Flavor's disk is smaller": {"min_disk": 21}, "Flavor's memory is too small": {"min_ram": 4096}} {
			w.nova.create("server", w.small(object{"imageRef": w.newImage(more)})).refused(400, "badRequest", text)
		}
	})
}

func servers(w *world) {
	s := w.newSite()
	group := w.neutron.create("security_group", object{"name": "nodes"}).is(201).id()
	port := s.port(object{"security_groups": []string{group}}).is(201)
	spare := s.port(nil).is(201)
	tagged := object{"metadata": object{"kcl:id": "0a1b", "kcl.node": ownerTag}, "tags": []string{"kcl:id=0a1b"}}
	fields := w.small(merged(tagged, object{
		"name": "My_node a.b", "user_data": userData(49149), "availability_zone": "annex", "security_groups": []object{{"name": "default"}},
		"networks": []object{{"port": port.id()}, {"uuid": s.network}, {"port": spare.id()}},
	}))
	made := w.nova.create("server", fields).is(202)
	server, act := "servers/"+made.id(), func(action string) reply { return w.nova.post("servers/"+made.id()+"/action", object{action: nil}) }
	w.holds("a server is listed with its owner tags at once", func() {
		made.has(object{"name": absent, "status": absent, "metadata": absent})
		w.nova.list("servers/detail", "servers").has([]object{tagged})
	})
	w.holds("it builds, and hides its user-data and its host", func() {
		shown := w.built(server, "ACTIVE").has(object{
			"OS-EXT-SRV-ATTR:hostname": "my-node-a-b", "OS-EXT-SRV-ATTR:user_data": absent, "OS-EXT-SRV-ATTR:host": absent, "fault": absent,
			"OS-EXT-AZ:availability_zone": "annex", "OS-EXT-STS:task_state": nil, "image": object{"id": fields["imageRef"]},
			"flavor": object{"original_name": "m1.small", "id": absent},
		})
		shown.at("addresses.net").where("addr", port.text("fixed_ips.0.ip_address")).has([]object{{"OS-EXT-IPS:type": "fixed", "version": 4}})
		w.as(w.Other).nova.get(server).refused(404, "itemNotFound", "could not be found")
	})
	w.holds("it holds its port, and leaves the port's groups alone", func() {
		w.neutron.get("ports/" + port.id()).at("port").has(object{"device_id": made.id(), "device_owner": "compute:annex", "security_groups": []string{group}})
		w.nova.create("server", fields).refused(409, "conflictingRequest", "still in use")
	})
	w.holds("a port can be deleted under it", func() {
		w.neutron.list("ports?device_id="+made.id(), "ports").count(3)
		w.neutron.delete("ports/" + spare.id()).is(204)
	})
	w.holds("a port is created again with its addresses, attached and detached", func() {
		attach := func(id string) reply {
			return w.nova.post(server+"/os-interface", object{"interfaceAttachment": object{"port_id": id}})
		}
		attach(port.id()).refused(409, "conflictingRequest", "still in use")
		address, mac := spare.text("fixed_ips.0.ip_address"), spare.text("mac_address")
		again := s.port(object{"mac_address": mac, "fixed_ips": []object{{"ip_address": address}}, "security_groups": []string{group}}).is(201).id()
		attach(again).is(200).at("interfaceAttachment").has(object{"port_id": again, "mac_addr": mac, "fixed_ips": []object{{"ip_address": address}}})
		w.neutron.get("ports/" + again).at("port").has(object{"device_id": made.id(), "security_groups": []string{group}})
		w.nova.delete(server + "/os-interface/" + again).is(202)
		w.neutron.await("ports/"+again, "port.device_id", made.id(), "")
		w.neutron.delete("ports/" + again).is(204)
	})
	w.holds("a new name changes neither its metadata nor its host name", func() {
		w.nova.put(server, object{"server": object{"name": "renamed"}}).is(200)
		w.nova.at("2.90").get(server).at("server").has(object{"name": "renamed", "metadata": tagged["metadata"], "OS-EXT-SRV-ATTR:hostname": "my-node-a-b"})
	})
	w.holds("it has a console", func() {
		w.nova.post(server+"/action", object{"os-getConsoleOutput": object{}}).is(200).has(object{"output": ""})
	})
	w.holds("it stops and starts", func() {
		act("os-start").refused(409, "conflictingRequest", "vm_state active")
		act("os-stop").is(202)
		w.nova.await(server, "server.status", "ACTIVE", "SHUTOFF")
		act("os-start").is(202)
		w.nova.await(server, "server.status", "SHUTOFF", "ACTIVE")
	})
	w.holds("a lock keeps it", func() {
		act("lock").is(202)
		w.nova.delete(server).refused(409, "conflictingRequest", "is locked")
		act("unlock").is(202)
	})
	w.holds("its delete frees the port that it was given, and removes the other", func() {
		w.remove(server)
		w.nova.delete(server).refused(404, "itemNotFound", "could not be found")
		w.neutron.list("ports?network_id="+s.network, "ports").has([]object{{"id": port.id(), "device_id": "", "device_owner": ""}})
	})
}

func serverLists(w *world) {
	long := strings.Repeat("a", 62)
	paths := map[string]string{}
	for _, name := range []string{"k-0", "K-01é", "集群", long + "-1"} {
		paths[name] = w.boot(w.small(object{"name": name, "tags": []string{string([]rune(name)[:1])}}))
	}
	w.holds("host names are made of names", func() {
		for name, want := range map[string]string{"k-0": "k-0", "K-01é": "k-01é", "集群": "Server-" + strings.TrimPrefix(paths["集群"], "servers/"), long + "-1": long} {
			w.built(paths[name], "ACTIVE").has(object{"OS-EXT-SRV-ATTR:hostname": want})
		}
	})
	// The order is not checked, because Nova sorts by the second, and arbitrarily within one.
	w.holds("a full page links to the next", func() {
		first := w.nova.get("servers/detail")
		first.at("servers").count(PageSize)
		first.says("servers_links.0.href", w.nova.url+"/servers/detail?")
		w.nova.list("servers/detail", "servers").are("name", "k-0", "K-01é", "集群", long+"-1")
		w.nova.get("servers?marker=gone").refused(400, "badRequest", "marker [gone] not found")
	})
	w.holds("a name is a pattern, and filters may be ignored", func() {
		w.nova.list("servers?name=k-0", "servers").are("name", "k-0", "K-01é")
		w.nova.get("servers?name=%28").refused(400, "badRequest", "regex")
		w.nova.list("servers?metadata=%7B%22a%22:%22b%22%7D", "servers").count(4)
		w.nova.at("2.1").list("servers?tags=a", "servers").count(4)
		w.nova.at("2.26").list("servers?tags=a", "servers").are("name", long+"-1")
		w.nova.list("servers?colour=red", "servers").count(4)
		w.nova.at("2.75").get("servers?colour=red").refused(400, "badRequest", "'colour' does not match")
	})
	w.holds("a member reads the quota, and meets it", func() {
		w.nova.create("server", w.small(nil)).refused(403, "forbidden", "Quota exceeded for instances: Requested 1, but already used 4 of 4 instances")
		w.nova.get("limits").at("limits.absolute").has(object{
			"maxTotalInstances": 4, "totalInstancesUsed": 4, "maxTotalCores": 20, "totalCoresUsed": 4, "maxTotalRAMSize": 51200, "totalRAMUsed": 8192,
			"maxServerGroups": 10, "totalServerGroupsUsed": 0, "maxServerGroupMembers": 10,
		})
		w.nova.get("os-quota-sets/" + w.projectID + "/detail").at("quota_set.cores").has(object{"in_use": 4, "limit": 20})
	})
}
