package provision

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servergroups"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
)

// A server group has nothing but its name to carry the mark, which this joins to the pool's name.
// Nova has no call that renames a server group, so the state need not record its ID.
const poolInName = " pool "

// serverGroupName is what kcl calls a pool's group.
func serverGroupName(cluster, pool string) string { return cluster + "-" + pool }

// serverGroupShelf is empty on a cloud that keeps groups from members, and sets isWithheld.
func serverGroupShelf(s *cloud.Session, isWithheld *atomic.Bool) *shelf[servergroups.ServerGroup] {
	return &shelf[servergroups.ServerGroup]{
		kind: KindServerGroup,
		list: func(ctx context.Context) ([]servergroups.ServerGroup, error) {
			all, err := listServerGroups(ctx, s)
			if isWithheld.Store(withheld(err)); withheld(err) {
				return nil, nil
			}
			return all, err
		},
		label: func(g servergroups.ServerGroup) label {
			l := label{id: g.ID, name: g.Name, inUse: len(g.Members) > 0}
			if at := strings.LastIndex(g.Name, poolInName); at > 0 {
				if l.owner = ownerOf(g.Name[:at]); l.owner.ID != "" {
					l.name = serverGroupName(l.owner.Name, g.Name[at+len(poolInName):])
				}
			}
			l.role = l.name
			return l
		},
		remove: func(ctx context.Context, id string) error { return servergroups.Delete(ctx, s.Compute, id).Err },
	}
}

// listServerGroups asks until nothing new comes, since Nova cuts this list
// short with no link to the rest.
func listServerGroups(ctx context.Context, s *cloud.Session) (all []servergroups.ServerGroup, err error) {
	for {
		page, err := listAll(ctx, servergroups.List(s.Compute, servergroups.ListOpts{Offset: len(all)}), servergroups.ExtractServerGroups)
		page = slices.DeleteFunc(page, func(g servergroups.ServerGroup) bool {
			return slices.ContainsFunc(all, func(seen servergroups.ServerGroup) bool { return seen.ID == g.ID })
		})
		if all = append(all, page...); err != nil || len(page) == 0 {
			return all, err
		}
	}
}

// canSpread reports whether this login can have soft anti-affinity groups.
func (p *Project) canSpread(ctx context.Context) (bool, error) {
	_, err := p.serverGroups.all(ctx)
	return p.session.SpreadsServers() && !p.groupsWithheld.Load(), err
}

// ServerGroup makes the group that spreads a pool over hosts, and gives its ID.
func (b Builder) ServerGroup(pool string) engine.Out[string] {
	name := serverGroupName(b.Owner.Name, pool)
	step := b.Graph.Add(engine.Step{ID: "server-group/" + pool, Title: "Server group " + name, Phase: PhaseServers})
	return engine.Output(step, func(ctx context.Context) (string, engine.Verdict, error) {
		group, verdict, err := b.serverGroups.one(ctx, b.Owner, name, func(ctx context.Context) (*servergroups.ServerGroup, error) {
			opts := servergroups.CreateOpts{Name: b.Owner.mark() + poolInName + pool, Policies: []string{"soft-anti-affinity"}}
			return servergroups.Create(ctx, b.session.Compute, opts).Extract()
		})
		return group.ID, verdict, err
	})
}
