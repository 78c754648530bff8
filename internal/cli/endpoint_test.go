package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/listeners"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/loadbalancers"
	"github.com/gophercloud/gophercloud/v2/openstack/loadbalancer/v2/monitors"

	"example.com/kcl/internal/sandbox/api"
)

const threeOnly = minimal + "controlPlane: {count: 3}\nworkers: []\n"

func quickProfile(t *testing.T, names string) api.Options {
	options := profile(t, strings.FieldsFunc(names, func(r rune) bool { return r == ',' })...)
	options.BuildTime, options.DeleteTime = time.Millisecond, time.Millisecond
	return options
}

func TestEachKindOfCloudGetsAnEndpointThatItCanHave(t *testing.T) {
	t.Parallel()
	type counts = map[string]int
	for _, c := range []struct {
		profiles, file, plan string
		counts               counts
	}{
		{"", "", "a load balancer (amphora)", counts{"loadbalancer": 1, "listener": 2, "member": 6, "healthmonitor": 2, "floatingip": 1}},
		{"ovn", "access: {allowedCIDRs: [192.0.2.0/24]}", "a load balancer (ovn)", counts{"loadbalancer": 1, "listener": 2, "member": 6}},
		{"provider-network", "", "a load balancer (amphora)", counts{"listener": 1, "floatingip": 0}},
		{"no-octavia", "", "keepalived moves between control-plane nodes, as this region has no Octavia", counts{"floatingip": 1}},
		{"no-octavia,no-port-security", "", "without port security", counts{"floatingip": 3}},
		{"no-port-security", "api: {endpoint: keepalived}", "keepalived moves", counts{"floatingip": 1}},
		{"ovn,provider-network", "", "without a floating IP", counts{"loadbalancer": 0}},
		{"no-octavia,provider-network", "", "only a network's owner may set", counts{"port": 3}},
		{"no-octavia", "os: flatcar", "flatcar cannot install keepalived", counts{"floatingip": 3}},
		{"", "api: {endpoint: nodes}", "a context for each", counts{"loadbalancer": 0, "floatingip": 3}},
		{"", "api: {endpoint: keepalived}", "keepalived", counts{"loadbalancer": 0}},
		{"", "engine: swarm", "Docker Swarm", counts{"loadbalancer": 0, "floatingip": 1}},
		{"", "engine: swarm\napi: {endpoint: keepalived}", "keepalived moves", counts{"floatingip": 1}},
	} {
		t.Run(c.profiles+" "+c.file, func(t *testing.T) {
			w := newWorld(t, quickProfile(t, c.profiles))
			w.comesAndGoes(threeOnly+c.file, func() { w.counts(c.counts) }, c.plan)
		})
	}
}

func TestAnEndpointThatCannotWorkIsRefusedBeforeAnythingIsMade(t *testing.T) {
	w := newWorld(t, profile(t, "no-octavia", "provider-network"))
	w.create(threeOnly+"api: {endpoint: octavia}").is(t, 3, "api.endpoint: this region has no Octavia")
	w.create(threeOnly+"api: {endpoint: keepalived}").is(t, 3, "api.endpoint: keepalived needs allowed address pairs")
	w.create(threeOnly+"engine: swarm\napi: {endpoint: octavia}").is(t, 2, "must reach the same manager")
	w.create(minimal+"controlPlane: {count: 2}").is(t, 2, "Write 1, 3 or 5")
	w.create(minimal+`api:
  extraSANs: [Not_A_Name]
  extraArgs: {--v: 2, etcd-servers: x, audit-policy-file: audit.yaml, anonymous-auth: false}`).
		is(t, 2, "5 problems", "without -- or =", "kcl sets this itself", "whole path", "/readyz")
	w.isUntouched()
}

func TestOctaviasRefusalDecidesTheEndpointAndItsTroubleDoesNot(t *testing.T) {
	w := newWorld(t, quickProfile(t, ""))
	w.create(threeOnly+"loadBalancer: {provider: amfora}").is(t, 3, `Did you mean "amphora"?`)
	w.answersWith("/load-balancer/v2.0/lbaas/", http.StatusBadRequest)
	w.create(threeOnly).is(t, 1, "query Octavia", "set api.endpoint to keepalived")
	w.isUntouched()
	w.answersWith("/load-balancer/v2.0/lbaas/", http.StatusForbidden)
	w.create(threeOnly).is(t, 0, "keepalived", "load-balancer_member")

	w.interceptWith(nil)
	w.create(threeOnly).is(t, 0, "keepalived", "Nothing to change")
	w.create(threeOnly+"api: {endpoint: octavia}").is(t, 3, "created with another endpoint")
}

func TestALoadBalancerIsGuardedKeepsQuietStreamsAndIsFixed(t *testing.T) {
	w := newWorld(t, quickProfile(t, ""))
	w.create(threeOnly+"access: {allowedCIDRs: [192.0.2.0/24]}").is(t, 0)
	octavia := w.session(api.MemberCloud).LoadBalancer
	all := get[listeners.Listener](w, octavia, "listeners", "lbaas", "listeners")
	for _, l := range all {
		if !slices.Equal(l.AllowedCIDRs, []string{"192.0.2.0/24"}) || min(l.TimeoutClientData, l.TimeoutMemberData) < 3600_000 {
			t.Errorf("listener %s allows %v, and waits %d and %d ms", l.Name, l.AllowedCIDRs, l.TimeoutClientData, l.TimeoutMemberData)
		}
	}
	w.check(monitors.Delete(t.Context(), octavia, w.added("healthmonitor")[0].ID).Err)
	w.create(threeOnly+"access: {allowedCIDRs: [198.51.100.0/24]}").is(t, 0, "add a health monitor", "set which CIDRs may reach SSH")
	w.counts(map[string]int{"listener": 2, "healthmonitor": 2})
	if got := get[listeners.Listener](w, octavia, "listeners", "lbaas", "listeners")[0].AllowedCIDRs; !slices.Equal(got, []string{"198.51.100.0/24"}) {
		t.Errorf("a listener allows %v", got)
	}
}

func TestAControlPlaneIsSpreadOverZonesUnlessTheFileNamesThem(t *testing.T) {
	t.Parallel()
	for file, want := range map[string][]string{"": {"az-1", "az-2", "az-3"}, "zones: [az-2]": {"az-2", "az-2", "az-2"}} {
		t.Run(file, func(t *testing.T) {
			w := newWorld(t, quickProfile(t, "split-zones,no-octavia"))
			w.create(threeOnly+file).is(t, 0, "in "+want[0])
			var zones []string
			for _, s := range w.servers() {
				zones = append(zones, s.Zone)
			}
			if !slices.Equal(zones, want) {
				t.Errorf("the servers are in %v", zones)
			}
		})
	}
}

func TestControlPlaneServersArePlacedOneAtATimeAndBuiltTogether(t *testing.T) {
	options := profile(t, "no-octavia")
	options.BuildTime = 4 * time.Second
	w := newWorld(t, options)
	session := w.session(api.MemberCloud)
	var seen [][]string
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		if r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/servers") {
			var others []string
			for _, s := range get[struct{ Status, HostID string }](w, session.Compute, "servers", "servers", "detail") {
				others = append(others, s.Status+map[bool]string{true: " nowhere"}[s.HostID == ""])
			}
			seen = append(seen, others)
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create(threeOnly).is(t, 0, "on 3 hosts")
	if len(seen) != 3 || !slices.Equal(seen[1], []string{"BUILD"}) || slices.Contains(seen[2], "BUILD nowhere") {
		t.Errorf("at each request, Nova had %q", seen)
	}
}

func TestACreateCutAtAnyOfOctaviasWritesEndsWithOneWholeLoadBalancer(t *testing.T) {
	t.Parallel()
	whole := startWorld(t, quickProfile(t, ""))
	whole.create(threeOnly).is(t, 0)
	cuts := slices.DeleteFunc(whole.cutsOf(), func(at cut) bool { return !strings.Contains(at.write, "/lbaas/") || !strings.HasSuffix(at.write, "#1") })
	if len(cuts) != 10 {
		t.Fatalf("the cuts are %v", cuts)
	}
	for _, at := range cuts {
		t.Run(fmt.Sprint(at), func(t *testing.T) {
			w := newWorld(t, quickProfile(t, ""))
			w.runUntil(at, threeOnly, "create", "-f", "-", "--yes", "--until", "servers")
			w.comesAndGoes(threeOnly, func() {
				w.counts(map[string]int{"loadbalancer": 1, "listener": 2, "pool": 2, "member": 6, "healthmonitor": 2})
			})
		})
	}
}

func TestAPartOfALoadBalancerThatFailedIsReplaced(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"listener", "pool", "member", "healthmonitor"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t, quickProfile(t, ""))
			w.create(threeOnly).is(t, 0)
			broken := w.added(kind)[0]
			w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
				reply := httptest.NewRecorder()
				cloud.ServeHTTP(reply, r)
				maps.Copy(rw.Header(), reply.Header())
				rw.Header().Del("Content-Length")
				rw.WriteHeader(reply.Code)
				var body any
				if json.Unmarshal(reply.Body.Bytes(), &body) == nil {
					_ = json.NewEncoder(rw).Encode(inError(body, broken.ID))
				}
			})
			w.create(threeOnly).is(t, 0, "it is in ERROR")
			w.counts(map[string]int{"listener": 2, "pool": 2, "member": 6, "healthmonitor": 2})
			if slices.Contains(w.added(kind), broken) {
				t.Errorf("%v is still there", broken)
			}
		})
	}
}

func inError(body any, id string) any {
	switch body := body.(type) {
	case []any:
		for _, item := range body {
			inError(item, id)
		}
	case map[string]any:
		if body["id"] == id {
			body["provisioning_status"] = "ERROR"
		}
		for _, value := range body {
			inError(value, id)
		}
	}
	return body
}

func TestANewLoadBalancerAsksForTheAddressThatUsersHave(t *testing.T) {
	t.Parallel()
	// The provider network's policy refuses that, and the cluster must get one all the same.
	for profile, file := range map[string]string{"existing-network": "network: {existing: office, floatingIP: false}", "provider-network": ""} {
		t.Run(profile, func(t *testing.T) {
			w := newWorld(t, quickProfile(t, profile))
			w.create(threeOnly+file).is(t, 0)
			before, old := w.state().Address(), w.added("loadbalancer")[0]
			w.check(loadbalancers.Delete(t.Context(), w.session(api.MemberCloud).LoadBalancer, old.ID, loadbalancers.DeleteOpts{Cascade: true}).Err)
			w.takeWrites()
			w.create(threeOnly+file).is(t, 0, "create load balancer")
			w.counts(map[string]int{"loadbalancer": 1, "member": 3})
			if asked := w.takeWrites()[0]; !strings.Contains(asked, `"vip_address":"`+before.String()) {
				t.Errorf("the address was %s, and kcl sent %s", before, asked)
			}
		})
	}
}

func TestAZoneThatKclChoseCanBeGivenUp(t *testing.T) {
	w := newWorld(t, quickProfile(t, "split-zones,no-octavia"))
	w.interceptWith(func(rw http.ResponseWriter, r *http.Request, cloud http.Handler) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte(`"availability_zone":"az-3"`)) {
			http.Error(rw, "The zone is not for you.", http.StatusBadRequest)
			return
		}
		cloud.ServeHTTP(rw, r)
	})
	w.create(threeOnly).is(t, 1, "server/node-2")
	w.create(threeOnly+"zones: [az-2, az-1]").is(t, 3, "created with another value")
	w.create(threeOnly+"zones: [az-1, az-2]").is(t, 0)
	w.counts(map[string]int{"server": 3})
}
