package api_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/availabilityzones"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/limits"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/quotasets"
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

func TestServerGroupsByMicroversion(t *testing.T) {
	s := newCloud(t, api.Options{}).as(api.MemberCloud)
	refused(t, errorOf(s.serverGroup("2.14", "soft-anti-affinity")), 400, "is not one of ['anti-affinity', 'affinity']")
	refused(t, errorOf(s.serverGroup("2.64", "affinity")), 400, "'policies' was unexpected")
	equal(t, "the project at 2.12", must(s.serverGroup("2.12", "affinity")).ProjectID, "")
	old := must(s.serverGroup("2.15", "soft-anti-affinity"))
	equal(t, "at 2.15", old, &servergroups.ServerGroup{
		ID: old.ID, Name: "g", Policies: []string{"soft-anti-affinity"}, Members: []string{}, Metadata: object{}, ProjectID: s.projectID, UserID: s.userID,
	})
	shown := must(servergroups.Get(s.ctx, s.at("2.64"), old.ID).Extract())
	equal(t, "at 2.64", []any{*shown.Policy, len(shown.Policies)}, []any{"soft-anti-affinity", 0})

	opts := servergroups.CreateOpts{Name: "g", Policy: "affinity"}
	refused(t, servergroups.Create(s.ctx, s.at("2.63"), opts).Err, 400, "'policy' was unexpected")
	opts.Rules = &servergroups.Rules{MaxServerPerHost: 2}
	refused(t, servergroups.Create(s.ctx, s.at("2.64"), opts).Err, 400, "Only anti-affinity")
	opts.Policy = "anti-affinity"
	roomy := must(servergroups.Create(s.ctx, s.at("2.64"), opts).Extract()).ID
	hostOfNext := func() string { return s.await(must(s.join(roomy, s.serverOpts("a"))), "ACTIVE").HostID }
	first, second, third := hostOfNext(), hostOfNext(), hostOfNext()
	equal(t, "who shares a host", []bool{first == second, first == third}, []bool{true, false})
}

func TestServerGroupListsAndQuota(t *testing.T) {
	c := newCloud(t, api.Options{PageSize: 2, Quota: map[string]int{"server_groups": 3, "server_group_members": 1}})
	s, other := c.as(api.MemberCloud), c.as(api.OtherCloud)
	var ids []string
	for range 3 {
		ids = append(ids, must(s.serverGroup("2.1", "affinity")).ID)
	}
	refused(t, errorOf(s.serverGroup("2.1", "affinity")), 403, "Quota exceeded, too many server groups.")
	listed := func(s *session, opts servergroups.ListOpts) (found []string) {
		for _, group := range all(s, servergroups.List(s.compute, opts), servergroups.ExtractServerGroups) {
			found = append(found, group.ID)
		}
		return found
	}
	equal(t, "all pages", listed(s, servergroups.ListOpts{Limit: 9}), ids[:2])
	equal(t, "by offset", listed(s, servergroups.ListOpts{Offset: 2}), ids[2:])
	equal(t, "by offset and limit", listed(s, servergroups.ListOpts{Offset: 1, Limit: 1}), ids[1:2])
	equal(t, "another project's", listed(other, servergroups.ListOpts{AllProjects: true}), nil)
	refused(t, errorOf(s.send(s.compute, http.MethodGet, "os-server-groups?offset=-1", nil)), 400, "offset")
	refused(t, servergroups.Delete(s.ctx, other.compute, ids[0]).Err, 404, "could not be found")
	refused(t, errorOf(other.join(ids[0], other.serverOpts("a"))), 400, "Instance group "+ids[0]+" could not be found")

	member := must(s.join(ids[0], s.serverOpts("a")))
	refused(t, errorOf(s.join(ids[0], s.serverOpts("b"))), 403, "Quota exceeded, too many servers in group")
	equal(t, "members", must(servergroups.Get(s.ctx, s.compute, ids[0]).Extract()).Members, []string{member})
	equal(t, "the server's groups", *s.server(member).ServerGroups, ids[:1])
	absolute := must(limits.Get(s.ctx, s.compute, nil).Extract()).Absolute
	equal(t, "limits", []int{absolute.MaxServerGroups, absolute.TotalServerGroupsUsed, absolute.MaxServerGroupMembers}, []int{3, 3, 1})
	equal(t, "quota", must(quotasets.GetDetail(s.ctx, s.compute, s.projectID).Extract()).ServerGroups, quotasets.QuotaDetail{InUse: 3, Limit: 3})
	check(t, servergroups.Delete(s.ctx, s.compute, ids[0]).Err)
	equal(t, "the groups of a deleted group's member", *s.await(member, "ACTIVE").ServerGroups, []string{})
	equal(t, "groups", c.countOf("server_group"), 2)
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
