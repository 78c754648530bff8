package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
)

func groupShelf(s *cloud.Session) *shelf[groups.SecGroup] {
	return &shelf[groups.SecGroup]{
		kind: KindSecurityGroup,
		list: func(ctx context.Context) ([]groups.SecGroup, error) {
			return listAll(ctx, groups.List(s.Network, groups.ListOpts{ProjectID: s.Project.ID}), groups.ExtractGroups)
		},
		label: func(g groups.SecGroup) label {
			return label{id: g.ID, name: g.Name, owner: ownerOf(g.Description), created: g.CreatedAt}
		},
		remove: func(ctx context.Context, id string) error { return groups.Delete(ctx, s.Network, id).Err },
	}
}

// Group is a security group that the graph makes.
type Group struct {
	engine.Out[string]
	role string
}

// SecurityGroup makes the group for a role, with Neutron's open egress.
func (b Builder) SecurityGroup(role string) Group {
	name := b.Owner.Name + "-" + role
	step := b.networkStep("security-group/"+role, "Security group "+name)
	return Group{role: role, Out: engine.Output(step, func(ctx context.Context) (string, engine.Verdict, error) {
		group, verdict, err := b.groups.one(ctx, b.Owner, name, func(ctx context.Context) (*groups.SecGroup, error) {
			return groups.Create(ctx, b.session.Network, groups.CreateOpts{Name: name, Description: b.Owner.mark()}).Extract()
		})
		return group.ID, verdict, err
	})}
}

// Rule lets traffic in from a range or, if FromGroup is set, from a group.
type Rule struct {
	// Purpose names the traffic, for people.
	Purpose string
	// Protocol is empty for all traffic.
	Protocol string
	// Port is 0 for all but TCP and UDP. LastPort is 0 for a single port.
	Port, LastPort int
	FromRange      netip.Prefix
	FromGroup      *Group
}

// rulePrefix starts the description of kcl's rules in a group of the cluster's.
const rulePrefix = "kcl: "

// SecurityRules adds the rules that the group lacks, then removes kcl's own that
// are no longer wanted. It leaves other people's alone.
func (b Builder) SecurityRules(group Group, wanted []Rule) *engine.Step {
	step := b.networkStep("security-rules/"+group.role, "Rules of "+b.Owner.Name+"-"+group.role)
	groupID := engine.Input(step, group.Out)
	remoteIDs := make([]func() string, len(wanted))
	for i, rule := range wanted {
		remoteIDs[i] = func() string { return "" }
		if rule.FromGroup != nil {
			remoteIDs[i] = engine.Input(step, rule.FromGroup.Out)
		}
	}
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		found, err := b.groups.find(ctx, func(g groups.SecGroup) bool { return g.ID == groupID() })
		if err != nil || len(found) == 0 {
			return engine.Verdict{}, cmp.Or(err, fmt.Errorf("security group %s has gone", groupID()))
		}
		requests := make([]rules.CreateOpts, len(wanted))
		for i, rule := range wanted {
			requests[i] = rule.request(groupID(), remoteIDs[i]())
		}
		return b.reconcileRules(found[0].Rules, requests), nil
	}
	return step
}

func (b Builder) reconcileRules(have []rules.SecGroupRule, wanted []rules.CreateOpts) engine.Verdict {
	var missing []rules.CreateOpts
	var purposes []string
	for _, opts := range wanted {
		if !slices.ContainsFunc(have, func(r rules.SecGroupRule) bool { return sameRule(r, opts) }) && !slices.Contains(missing, opts) {
			missing, purposes = append(missing, opts), append(purposes, strings.TrimPrefix(opts.Description, rulePrefix))
		}
	}
	if len(missing) > 0 {
		return engine.Change("allow "+strings.Join(slices.Compact(purposes), ", "), func(ctx context.Context) error {
			return b.groups.record(nil, rules.CreateBulk(ctx, b.session.Network, missing).Err)
		})
	}
	for _, rule := range have {
		purpose, ours := strings.CutPrefix(rule.Description, rulePrefix)
		if ours && !slices.ContainsFunc(wanted, func(opts rules.CreateOpts) bool { return sameRule(rule, opts) }) {
			return engine.Change("stop allowing "+purpose+" from "+cmp.Or(rule.RemoteGroupID, rule.RemoteIPPrefix, "anywhere"), func(ctx context.Context) error {
				return b.groups.record(nil, rules.Delete(ctx, b.session.Network, rule.ID).Err)
			})
		}
	}
	return engine.Done("")
}

func (r Rule) request(groupID, remoteGroupID string) rules.CreateOpts {
	opts := rules.CreateOpts{
		SecGroupID: groupID, Description: rulePrefix + r.Purpose, Direction: rules.DirIngress, EtherType: rules.EtherType4,
		Protocol: rules.RuleProtocol(r.Protocol), PortRangeMin: r.Port, PortRangeMax: cmp.Or(r.LastPort, r.Port),
		RemoteGroupID: remoteGroupID,
	}
	if remoteGroupID == "" {
		opts.RemoteIPPrefix = r.FromRange.String()
	}
	return opts
}

// sameRule follows Neutron, which would refuse the second of two such rules.
func sameRule(have rules.SecGroupRule, want rules.CreateOpts) bool {
	const anywhere = "0.0.0.0/0"
	protocol := cmp.Or(map[string]string{"1": "icmp", "6": "tcp", "17": "udp"}[have.Protocol], have.Protocol)
	return have.Direction == string(want.Direction) && have.EtherType == string(want.EtherType) &&
		protocol == string(want.Protocol) && have.PortRangeMin == want.PortRangeMin && have.PortRangeMax == want.PortRangeMax &&
		have.RemoteGroupID == want.RemoteGroupID && cmp.Or(have.RemoteIPPrefix, anywhere) == cmp.Or(want.RemoteIPPrefix, anywhere)
}
