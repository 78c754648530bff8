package cli

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/state"
)

// detachEverything breaks every connection that a project member can break.
func (e editor) detachEverything() {
	worker, router := e.ids["server demo-node-3"], e.ids["router demo"]
	for _, ip := range e.added("floatingip") {
		e.set(ip.Kind, ip.ID, fields{"port_id": nil})
	}
	e.call(e.login.Network, http.MethodPut, fields{"subnet_id": e.ids["subnet demo"]}, "routers", router, "remove_router_interface")
	e.set("router", router, fields{"external_gateway_info": fields{}})

	e.remove("port", e.ids["port demo-node-0"])
	e.remove("port", e.ids["port demo-node-3"])
	e.call(e.login.Compute, http.MethodDelete, nil, "servers", worker, "os-interface", e.ids["port demo-node-3.1"])
	e.call(e.login.Compute, http.MethodDelete, nil, "servers", e.ids["server demo-node-1"], "os-interface", e.ids["port demo-node-1"])
	e.set("port", e.ids["port demo-node-1"], fields{"admin_state_up": false, "security_groups": []string{e.ids["security_group demo-nodes"]}})
	e.set("port", e.ids["port demo-node-2"], fields{"security_groups": []string{}, "allowed_address_pairs": []string{}, "port_security_enabled": false})
	if shared, found := e.ids["port demo-api"]; found {
		e.set("port", shared, fields{"security_groups": []string{}})
	}
	e.remove("security_group", e.ids["security_group demo-control-plane"])
	for _, listener := range e.added("listener") {
		e.set(listener.Kind, listener.ID, fields{"default_pool_id": nil})
	}
}

// detachWhatLeavesEvidence is for a cluster with no recorded IDs, whose relabelled resources are known by their connections alone.
func (e editor) detachWhatLeavesEvidence() {
	e.remove("port", e.ids["port demo-node-3"])
	e.call(e.login.Compute, http.MethodDelete, nil, "servers", e.ids["server demo-node-1"], "os-interface", e.ids["port demo-node-1"])
	e.set("port", e.ids["port demo-node-2"], fields{"security_groups": []string{}})
	e.set("floatingip", e.added("floatingip")[0].ID, fields{"port_id": nil})
}

func TestRenamedRedescribedAndDetachedResourcesCauseNoDuplicateAndNoLeak(t *testing.T) {
	t.Parallel()
	for i, command := range []string{"create", "apply", "repair", "delete"} {
		for j, ids := range []string{"recorded IDs", "no recorded IDs"} {
			endpoint := []string{"octavia", "keepalived", "nodes"}[(2*i+j)%3]
			t.Run(fmt.Sprint(command, " with ", ids, " and endpoint ", endpoint), func(t *testing.T) {
				t.Parallel()
				sweepEdits(t, command, endpoint, j == 0)
			})
		}
	}
}

func sweepEdits(t *testing.T, command, endpoint string, recorded bool) {
	w := startWorld(t, quickProfile(t, ""))
	w.addNetwork("extra", "192.168.7.0/24")
	file := minimal + "controlPlane: {count: 3}\nworkers: [{count: 1}]\nbootVolume: {size: 10}\nnetwork: {additional: [extra]}\ndeletionProtection: true\n" +
		"api: {endpoint: " + endpoint + "}\naccess: {bastion: " + w.deadEndBastion() + "}\n"
	w.create(file).is(t, 0)
	w.editRecord(func(c *state.Cluster) { c.Milestones[state.CreateFinished] = true })
	w.create(file).is(t, 0) // A finished cluster gets its lock.
	e := w.editor()
	counts, wiring, nodes := w.census(), e.wiring(), w.state().NodeRecords()

	if e.relabelEverything(); recorded {
		e.detachEverything()
	} else {
		w.forgetResourceIDs()
		e.detachWhatLeavesEvidence()
	}
	switch command {
	case "create":
		w.create(file).is(t, 0)
	case "apply":
		w.throughNetworkStage(file, "apply", "-f", "-")
	case "repair":
		w.throughNetworkStage("", "repair")
	case "delete":
		// With recorded IDs, the port that held the protection is among what was deleted.
		if !recorded {
			w.kcl("delete", "demo", "--yes").is(t, 3, "is protected")
			w.kcl("unprotect", "demo", "--yes").is(t, 0)
		}
		w.kcl("delete", "demo", "--yes").is(t, 0)
		w.hasOnly(w.empty)
		return
	}

	if diff := cmp.Diff(counts, w.census()); diff != "" {
		t.Errorf("the number of resources has changed:\n%s", diff)
	}
	if diff := cmp.Diff(wiring, e.wiring()); diff != "" {
		t.Errorf("the resources are not connected as before:\n%s", diff)
	}
	for name, node := range w.state().NodeRecords() {
		was, now := nodes[name].Resources.Ports[0], node.Resources.Ports[0]
		if node.Address != was.Address || now.Address != was.Address || recorded && e.show("port", now.ID)["mac_address"] != was.MAC {
			t.Errorf("%s had the port %+v, and now has %+v and the address %s", name, was, now, node.Address)
		}
	}
	for _, key := range []string{"network demo", "router demo", "security_group demo-nodes", "port demo-node-2", "volume demo-node-2"} {
		kind, _, _ := strings.Cut(key, " ")
		if shown := e.show(kind, e.ids[key]); shown["name"] != theirName || shown["description"] != theirDescription {
			t.Errorf("%s lost the name or the description that it was given: %v", key, shown)
		}
	}

	// The owner tags are back, so even a machine with no state finds everything but the trustee.
	trustee := w.added("user")[0].ID
	w.loseState()
	w.kcl("delete", "demo", "--yes").is(t, 3, "is protected")
	w.kcl("unprotect", "demo", "--yes").is(t, 0)
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.leaves(w.empty, trustee)
}

func TestDeleteWithNoStateSaysWhatItLeavesForWantOfAnOwnerTag(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	w.create(minimal+plainCluster+"deletionProtection: true").is(t, 0)
	e := w.editor()
	left := []string{w.added("floatingip")[0].ID, e.ids["security_group demo-nodes"], e.ids["network demo"]}
	for i, kind := range []string{"floatingip", "security_group", "network"} {
		e.set(kind, left[i], fields{"description": theirDescription})
	}
	port, tag := e.ids["port demo-node-0"], e.show("port", e.ids["port demo-node-0"])["description"]
	e.set("port", port, fields{"description": theirDescription})
	w.loseState()
	w.kcl("delete", "demo", "--yes").is(t, 3, "is protected")
	w.kcl("unprotect", "demo", "--yes").is(t, 0)
	e.set("port", port, fields{"description": tag, "name": theirName})

	w.kcl("delete", "demo", "--dry-run").is(t, 0, append(left, "has no owner tag")...)
	if r := w.kcl("delete", "demo", "--yes").is(t, 0); !strings.Contains(r.stdout, left[0]) {
		t.Errorf("the closing message does not name the floating IP that is left: %s", r)
	}
	w.counts(map[string]int{"floatingip": 1, "security_group": 1, "network": 1, "subnet": 0, "router": 0, "server": 0, "port": 0})
}

func TestDeleteNamesTheForeignPortThatHoldsItsSecurityGroup(t *testing.T) {
	t.Parallel()
	w := roomyWorld(t)
	w.addNetwork("theirs", "192.168.7.0/24")
	network := w.empty[slices.IndexFunc(w.empty, func(r api.Resource) bool { return r.Name == "theirs" })].ID
	w.create(minimal+plainCluster).is(t, 0)
	e := w.editor()
	port := e.add("port", fields{"network_id": network, "security_groups": []string{e.ids["security_group demo-nodes"]}})
	w.kcl("delete", "demo", "--yes").is(t, 1, "resources that kcl did not create", port)
	e.remove("port", port)
	w.kcl("delete", "demo", "--yes").is(t, 0)
	w.hasOnly(w.empty)
}

// An earlier release answered a renamed port with a second one, and moved the floating IP and the saved address to that.
func TestDuplicateThatTookThePlaceOfARenamedPortIsUndone(t *testing.T) {
	t.Parallel()
	w, file := roomyWorld(t), minimal+plainCluster
	w.create(file).is(t, 0)
	e := w.editor()
	wiring, port := e.wiring(), e.ids["port demo-node-0"]
	w.forgetResourceIDs()
	e.set("port", port, fields{"name": theirName})
	duplicate := e.add("port", fields{"name": "demo-node-0", "description": e.show("port", port)["description"], "network_id": e.ids["network demo"]})
	e.set("floatingip", w.added("floatingip")[0].ID, fields{"port_id": duplicate})

	// The duplicate is no provable spare until the floating IP has left it.
	w.create(file).is(t, 0, "attach floating IP")
	w.create(file).is(t, 0, "remove the duplicate port "+duplicate)
	if diff := cmp.Diff(wiring, e.wiring()); diff != "" {
		t.Errorf("the resources are not connected as before:\n%s", diff)
	}
}

func TestDuplicatesThatAreInUseOrRenamedAreKept(t *testing.T) {
	t.Parallel()
	w, file := roomyWorld(t), minimal+plainCluster
	w.create(file).is(t, 0)
	e := w.editor()
	tag := e.show("network", e.ids["network demo"])["description"]
	group := e.add("security_group", fields{"name": "demo-nodes", "description": tag})
	e.add("port", fields{"network_id": e.ids["network demo"], "security_groups": []string{group}})
	e.add("router", fields{"name": theirName, "description": tag})
	before := w.cloud.Resources()
	spare := e.add("network", fields{"name": "demo", "description": tag})
	w.create(file).is(t, 0, "remove the duplicate network "+spare)
	w.hasOnly(before)
}

func TestRuleForAFormerGroupStaysWhileANodeDependsOnIt(t *testing.T) {
	t.Parallel()
	w, file := roomyWorld(t), minimal+plainCluster
	w.create(file).is(t, 0)
	e := w.editor()
	former := e.add("security_group", fields{"name": "former"})
	rule := e.add("security_group_rule", fields{
		"security_group_id": e.ids["security_group demo-control-plane"], "description": "kcl: etcd", "direction": "ingress",
		"protocol": "tcp", "port_range_min": 2379, "port_range_max": 2379, "remote_group_id": former,
	})
	worker := e.ids["port demo-node-1"]
	e.set("port", worker, fields{"security_groups": []string{former}})
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if isWrite(r) && strings.HasSuffix(r.URL.Path, worker) {
			rw.WriteHeader(http.StatusForbidden)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create(file).is(t, 1, "put the cluster's security groups on port demo-node-1")
	if slices.ContainsFunc(w.takeWrites(), func(write string) bool { return strings.Contains(write, rule) }) {
		t.Fatal("the rule was removed while the worker had only the former group")
	}
	w.interceptWith(nil)
	w.create(file).is(t, 0)
	w.create(file).is(t, 0)
	if slices.ContainsFunc(w.added("security_group_rule"), func(r api.Resource) bool { return r.ID == rule }) {
		t.Error("the rule was kept after the worker got the cluster's group")
	}
}

func TestLostPortWhoseAddressIsTakenIsReportedAndNotReplacedByAnother(t *testing.T) {
	t.Parallel()
	w, file := roomyWorld(t), minimal+plainCluster
	w.create(file).is(t, 0)
	e, address := w.editor(), w.state().Node("node-1").Address.String()
	e.remove("port", e.ids["port demo-node-1"])
	squatter := e.add("port", fields{"network_id": e.ids["network demo"], "fixed_ips": []fields{{"ip_address": address}}})
	before := w.cloud.Resources()
	w.create(file).is(t, 1, "If another port has "+address, "kcl replace node-1")
	w.hasOnly(before)
	e.remove("port", squatter)
	w.create(file).is(t, 0, "attach port demo-node-1 to its server")
	if store := w.state(); !store.Node("node-1").NewNIC || store.Node("node-0").NewNIC {
		t.Error("the state does not say that node-1, and no other node, has services to restart for its new NIC")
	}
}

func TestRunThatChangesNothingLeavesTheStateAsItIs(t *testing.T) {
	t.Parallel()
	w, file := roomyWorld(t), minimal+plainCluster+"bootVolume: {size: 10}"
	read := func() map[string]string {
		files := map[string]string{}
		for _, path := range append(sure(filepath.Glob(filepath.Join(w.state().Dir(), "nodes", "*"))), filepath.Join(w.state().Dir(), "cluster.json")) {
			files[path] = string(sure(os.ReadFile(path)))
		}
		return files
	}
	w.create(file).is(t, 0)
	first := read()
	for range 2 {
		w.create(file).is(t, 0, "Nothing to change")
		if diff := cmp.Diff(first, read()); diff != "" {
			t.Fatalf("the state differs:\n%s", diff)
		}
		// The second round shows that the same IDs are recorded for a cluster that had none.
		w.forgetResourceIDs()
	}
}
