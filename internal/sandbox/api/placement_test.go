package api_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"
	"github.com/gophercloud/gophercloud/v2/openstack/utils"

	"example.com/kcl/internal/sandbox/api"
)

func (s *session) serverGroup(microversion, policy string) (*servergroups.ServerGroup, error) {
	return servergroups.Create(s.ctx, s.at(microversion), servergroups.CreateOpts{Name: "g", Policies: []string{policy}}).Extract()
}

func (s *session) join(group string, opts servers.CreateOpts) (string, error) {
	server, err := servers.Create(s.ctx, s.compute, opts, servers.SchedulerHintOpts{Group: group}).Extract()
	return server.ID, err
}

// Which host the real scheduler fills first depends on its load.
func TestAntiAffinityWithRoomForTwo(t *testing.T) {
	s := newCloud(t, api.Options{}).as(api.MemberCloud)
	opts := servergroups.CreateOpts{Name: "g", Policy: "anti-affinity", Rules: &servergroups.Rules{MaxServerPerHost: 2}}
	roomy := must(servergroups.Create(s.ctx, s.at("2.64"), opts).Extract()).ID
	hostOfNext := func() string { return s.await(must(s.join(roomy, s.serverOpts("a"))), "ACTIVE").HostID }
	first, second, third := hostOfNext(), hostOfNext(), hostOfNext()
	equal(t, "who shares a host", []bool{first == second, first == third}, []bool{true, false})
}

func TestPoliciesChooseHosts(t *testing.T) {
	s := newSite(newCloud(t, api.Options{Services: api.Services{HostsPerZone: 2}}).as(api.MemberCloud))
	load := func(group string, count int) (loads []int) {
		byHost := map[string]int{}
		for range count {
			byHost[s.await(must(s.join(group, s.serverOpts("a"))), "ACTIVE").HostID]++
		}
		for _, servers := range byHost {
			loads = append(loads, servers)
		}
		return loads
	}
	equal(t, "without a group", load("", 2), []int{2})
	equal(t, "soft anti-affinity", load(must(s.serverGroup("2.15", "soft-anti-affinity")).ID, 4), []int{2, 2})
	hard := must(s.serverGroup("2.1", "anti-affinity")).ID
	equal(t, "anti-affinity", load(hard, 2), []int{1, 1})

	port, opts := s.newPort(), s.serverOpts("a")
	opts.Networks = []servers.Network{{Port: port}}
	extra := s.await(must(s.join(hard, opts)), "ERROR")
	if !strings.HasPrefix(extra.Fault.Message, "No valid host was found.") || extra.HostID != "" {
		t.Errorf("fault %q on host %q", extra.Fault.Message, extra.HostID)
	}
	equal(t, "the port's device", must(ports.Get(s.ctx, s.network, port).Extract()).DeviceID, "")
	refused(t, errorOf(s.console(extra.ID, 0)), 409, "is not ready")
	s.remove(must(servergroups.Get(s.ctx, s.compute, hard).Extract()).Members[0])
	equal(t, "once a host is free", load(hard, 1), []int{1})
}

func TestComputeZones(t *testing.T) {
	driver := newDriver()
	s := newCloud(t, api.Options{Driver: driver, Services: api.Services{Zones: []string{"east", "west"}}}).as(api.MemberCloud)
	zones := all(s, availabilityzones.List(s.compute), availabilityzones.ExtractAvailabilityZones)
	equal(t, "zones", []string{zones[0].ZoneName, zones[1].ZoneName}, []string{"east", "west"})
	together, opts := must(s.serverGroup("2.1", "affinity")).ID, s.serverOpts("a")
	equal(t, "the zone when none is asked for", s.await(must(s.boot(opts)), "ACTIVE").AvailabilityZone, "east")
	opts.AvailabilityZone = "nova"
	refused(t, errorOf(s.boot(opts)), 400, "availability zone is not available")
	opts.AvailabilityZone = "west"
	server := s.await(must(s.join(together, opts)), "ACTIVE")
	driver.locked(func() {
		equal(t, "the zone shown and run in", []string{server.AvailabilityZone, driver.running[server.ID].Zone}, []string{"west", "west"})
	})
	opts.AvailabilityZone = "east"
	s.await(must(s.join(together, opts)), "ERROR")
}

func TestOldNova(t *testing.T) {
	s := newCloud(t, api.Options{Services: api.Services{Microversion: "2.12"}}).as(api.MemberCloud)
	equal(t, "highest microversion", must(utils.GetSupportedMicroversions(s.ctx, s.compute)).MaxMinor, 12)
	refused(t, errorOf(s.serverGroup("2.15", "soft-anti-affinity")), 406, "maximum is 2.12")
	refused(t, errorOf(s.serverGroup("latest", "soft-anti-affinity")), 400, "is not one of")
	s.compute.Microversion = "latest"
	opts := s.serverOpts("a")
	refused(t, errorOf(s.boot(opts)), 400, "field/attribute networks")
	opts.Networks = nil
	id := must(s.boot(opts))
	server := must(s.send(s.compute, http.MethodGet, "servers/"+id, nil))["server"].(object)
	equal(t, "locked and tags", []any{server["locked"], server["tags"]}, []any{false, nil})
	refused(t, errorOf(s.send(s.compute, http.MethodGet, "servers/"+id+"/tags", nil)), 404, "could not be found")
}

func TestHostShowsOnceScheduled(t *testing.T) {
	staged(t, api.Options{}, func(t *testing.T, c stagedCloud) {
		s := c.as(api.MemberCloud)
		id := must(s.boot(s.serverOpts("a")))
		equal(t, "the server", statusesOf(func() string {
			server := must(servers.Get(s.ctx, s.compute, id).Extract())
			return fmt.Sprint(server.Status, " on a host: ", server.HostID != "")
		}), []string{"BUILD on a host: false", "BUILD on a host: true", "ACTIVE on a host: true"})
	})
}
