package cli

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/sandbox/api"
)

func TestAnUnregisteredLimitIsNoQuota(t *testing.T) {
	w := newWorld(t, profile(t, "unified-limits"))
	w.create(minimal+"workers: [{count: 10}]").is(t, 3, "the quota of servers has 10 left")
	w.create(minimal).is(t, 0)
}

func TestAProjectWithNoRouterLeftIsPointedToItsOwnNetwork(t *testing.T) {
	newWorld(t, api.Options{Quota: map[string]int{"router": 0}}).create(minimal).is(t, 3, "Set network.existing")
}

func (w *world) softDelete(name string) string {
	id, nova := w.serverNamed(name), w.session(api.MemberCloud).Compute
	w.check(servers.Delete(w.Context(), nova, id).Err)
	for deadline := time.Now().Add(time.Minute); !resource.IsSoftDeleted(*sure(servers.Get(w.Context(), nova, id).Extract())); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("server %s is not soft-deleted after a minute", name)
		}
	}
	return id
}

func TestSoftDeletedServersAreDeletedForGood(t *testing.T) {
	w := newWorld(t, quickProfile(t, "soft-delete,zero-disk"))
	w.create(minimal).is(t, 0)
	b, n := w.builder(), w.saved().Spec.Nodes()[2]
	b.RemoveNodeResources(n, true, b.RemoveServer(n, ""))
	w.check(w.runGraph(b.Graph))
	w.counts(map[string]int{"server": 2, "volume": 2})

	id := w.softDelete("demo-node-1")
	w.create(minimal).is(t, 3, "openstack server restore "+id, "openstack server delete --force "+id)
	w.env["KCL_HOME"] = t.TempDir()
	w.deleteLeaksNothing()
}

func TestDeleteSaysWhatItLeavesToNovasReclaim(t *testing.T) {
	w := newWorld(t, quickProfile(t, "soft-delete,zero-disk"))
	w.create(loneNode).is(t, 0)
	w.answersWith("/compute/v2.1/servers/"+w.serverNamed("demo-node-0")+"/action", http.StatusForbidden)
	w.kcl("delete", "demo", "--yes").is(t, 0, "until Nova reclaims it", "openstack volume delete "+w.added("volume")[0].ID)
	w.counts(map[string]int{"server": 1, "volume": 1, "network": 0, "router": 0, "port": 0})
}

func TestSecurityGroupsDoNotDependOnTheCloudsDefaults(t *testing.T) {
	w := newWorld(t, profile(t, "edited-groups"))
	w.comesAndGoes(minimal+"access: {allowedCIDRs: [192.0.2.0/24]}", func() {
		for _, g := range get[groups.SecGroup](w, w.session(api.MemberCloud).Network, "security_groups", "security-groups") {
			var others []string
			for _, rule := range g.Rules {
				if !resource.IsKclRule(rule) {
					others = append(others, resource.DescribeRule(rule))
				}
			}
			if g.Name != "default" && (!g.Stateful || !slices.Equal(others, []string{"all traffic to 0.0.0.0/0"})) {
				t.Errorf("group %s is stateful: %t, and has the other rules %q", g.Name, g.Stateful, others)
			}
		}
	})
}

func TestAZoneWithNoHostIsLeftOnlyIfKclChoseIt(t *testing.T) {
	w := newAddonWorld(t, quickProfile(t, "reserved-zone,no-octavia"))
	w.comesAndGoes(threeOnly, func() {
		var zones []string
		for _, s := range w.servers() {
			zones = append(zones, s.Zone)
		}
		if !slices.Equal(zones, []string{"az-3", "az-1", "az-2"}) {
			t.Errorf("the servers are in %v", zones)
		}
	}, "zone arm has no host", "Cinder has no zone arm")
	w.create(loneNode+"zones: [arm]").is(t, 1, "No valid host")
}

func TestNoTwoControlPlaneNodesMoveToTheSameSpareZone(t *testing.T) {
	options := quickProfile(t, "no-octavia")
	options.Zones, options.ReservedZones = []string{"a", "b", "c", "d", "e"}, []string{"a", "c"}
	w := newWorld(t, options)
	w.create(threeOnly).is(t, 0)
	var zones []string
	for _, s := range w.servers() {
		zones = append(zones, s.Zone)
	}
	if slices.Sort(zones); !slices.Equal(zones, []string{"b", "d", "e"}) {
		t.Errorf("the servers are in %v", zones)
	}
}

func TestALoadBalancerThatNeverWorkedCanBeExchanged(t *testing.T) {
	t.Parallel()
	for change, balancers := range map[string]int{"loadBalancer: {provider: ovn}": 1, "api: {endpoint: keepalived}": 0} {
		t.Run(change, func(t *testing.T) {
			w := newWorld(t, quickProfile(t, "dead-amphora"))
			w.create(threeOnly).is(t, 1, "failed to build 3 times", "set loadBalancer.provider to another provider", "api.endpoint to keepalived")
			w.comesAndGoes(threeOnly+change, func() {
				w.counts(map[string]int{"loadbalancer": balancers, "listener": 2 * balancers, "server": 3})
				w.create(threeOnly+"loadBalancer: {provider: amphora}\napi: {endpoint: octavia}").is(t, 3, "Restore the previous value")
			})
		})
	}
}

func TestDeleteKeepsTheRouterOfANetworkThatAnotherProjectUses(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal, "--until", "network").is(t, 0)
	theirs := sure(ports.Create(t.Context(), w.session(api.AdminCloud).Network, ports.CreateOpts{Name: "theirs", NetworkID: w.added("network")[0].ID}).Extract())
	w.kcl("delete", "demo", "--yes").is(t, 1, "port "+theirs.ID)
	// The router's interface is the other port.
	w.counts(map[string]int{"router": 1, "port": 2})
}

func TestLinksToTheNextPageAreFollowedAtTheServicesOwnAddress(t *testing.T) {
	w := newWorld(t, api.Options{PageSize: 1})
	w.create(minimal).is(t, 0)
	w.editReplies("", `"href":"`+w.server.URL+"/compute", `"href":"http://127.0.0.1:1`, `"href":"`+w.server.URL+"/network", `"href":"http://127.0.0.1:1`)
	w.create(minimal).is(t, 0, "Nothing to change")
}

func TestANetworkServiceWithoutDescriptionsIsRefused(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.editReplies("/extensions", "standard-attr-description", "another")
	w.create(minimal).is(t, 3, "keeps no descriptions")
	w.isUntouched()
}

func TestOneOfSeveralExternalNetworksIsTheDefault(t *testing.T) {
	w := newWorld(t, api.Options{})
	second := func(attributes string) {
		w.editReplies("/networks", `"networks":[{`, `"networks":[{"id":"second-id","name":"second","router:external":true`+attributes+`},{`)
	}
	second("")
	w.create(minimal, "--dry-run").is(t, 3, "several external networks")
	second(`,"is_default":true`)
	w.create(minimal, "--dry-run").is(t, 0, "floating IP from second")
	w.editClouds(func(s string) string {
		return strings.Replace(s, "  sandbox:\n", "  sandbox:\n    networks: [{name: second}, {name: public, nat_source: true}]\n", 1)
	})
	w.create(minimal, "--dry-run").is(t, 0, "floating IP from public")
}

func TestRemovingTheDNSServersTakesThemOffTheSubnet(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(loneNode+"network: {dns: [192.0.2.53]}").is(t, 0)
	w.create(loneNode).is(t, 0, "set the subnet's DNS servers to the cloud's own")
	if r := w.create(loneNode).is(t, 0); strings.Contains(r.stderr, "DNS servers") {
		t.Errorf("they were not taken off: %s", r)
	}
}

func TestDNSServersCanBeSetAfterTheServersExist(t *testing.T) {
	w := newWorld(t, api.Options{})
	w.create(minimal).is(t, 0)
	w.comesAndGoes(minimal+"network: {dns: [192.0.2.53]}", func() { w.counts(map[string]int{"server": 3}) }, "set the subnet's DNS servers to 192.0.2.53")
}
