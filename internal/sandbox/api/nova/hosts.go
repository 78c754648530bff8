package nova

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"example.com/kcl/internal/sandbox/api/rest"
)

const longestScheduling = 200 * time.Millisecond

// host is a hypervisor in name only: one driver runs every server. The zero value is no host.
type host struct{ name, zone string }

func newHosts(zones []string, perZone int) []host {
	var hosts []host
	for _, zone := range zones {
		for i := range perZone {
			hosts = append(hosts, host{name: fmt.Sprintf("%s-host-%d", zone, i+1), zone: zone})
		}
	}
	return hosts
}

// idFor is all that a project learns of a host.
func (h host) idFor(projectID string) string {
	if h.name == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum224([]byte(projectID+h.name)))
}

// shownHost is no host at the start of a build, for Nova answers a create before it asks the scheduler.
func (s *serverService) shownHost(srv *server) host {
	if srv.state == stateBuilding && time.Since(srv.created) < min(s.state.config.BuildTime/4, longestScheduling) {
		return host{}
	}
	return srv.host
}

// scheduler places servers on hosts and lists the availability zones.
type scheduler struct {
	state *state
	hosts []host
}

// schedule gives a server a host, if one will do. It fills the first, so only a group spreads servers.
func (s *scheduler) schedule(srv *server) {
	candidates := slices.Clone(s.hosts)
	if srv.flavor.bareMetal {
		candidates = s.bareMetalHosts(srv)
	}
	candidates = slices.DeleteFunc(candidates, func(h host) bool {
		return srv.zone != "" && srv.zone != h.zone || slices.Contains(s.state.config.ReservedZones, h.zone)
	})
	if srv.group != nil {
		candidates = srv.group.rank(candidates, s.state.membersOf(srv.group))
	}
	if len(candidates) > 0 {
		srv.host, srv.zone = candidates[0], candidates[0].zone
	}
}

// rank drops the hosts that the group's policy forbids, and puts the best one first.
func (g *group) rank(hosts []host, members []*server) []host {
	load := map[host]int{}
	for _, member := range members {
		if member.host != (host{}) {
			load[member.host]++
		}
	}
	switch g.policy {
	case affinity:
		return slices.DeleteFunc(hosts, func(h host) bool { return len(load) > 0 && load[h] == 0 })
	case antiAffinity:
		return slices.DeleteFunc(hosts, func(h host) bool { return load[h] >= max(g.maxPerHost, 1) })
	case softAffinity:
		slices.SortStableFunc(hosts, func(a, b host) int { return cmp.Compare(load[b], load[a]) })
	case softAntiAffinity:
		slices.SortStableFunc(hosts, func(a, b host) int { return cmp.Compare(load[a], load[b]) })
	}
	return hosts
}

func (s *scheduler) listZones(*rest.Request) (rest.Reply, error) {
	return rest.OK(rest.Object{"availabilityZoneInfo": rest.Map(s.state.config.Zones, func(zone string) rest.Object {
		return rest.Object{"zoneName": zone, "zoneState": rest.Object{"available": true}, "hosts": nil}
	})})
}
