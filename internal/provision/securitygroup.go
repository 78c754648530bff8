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
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/engine"
)

func groupShelf(s *cloud.Session) *shelf[groups.SecGroup] {
	return &shelf[groups.SecGroup]{
		kind: KindSecurityGroup,
		list: func(ctx context.Context) ([]groups.SecGroup, error) {
			return listAll(ctx, groups.List(s.Network, groups.ListOpts{ProjectID: s.Project.ID}), groups.ExtractGroups)
		},
		label:  groupLabel,
		remove: func(ctx context.Context, id string) error { return groups.Delete(ctx, s.Network, id).Err },
	}
}

// The roles of a cluster's security groups.
const (
	GroupNodes        = "nodes"
	GroupControlPlane = "control-plane"
)

func groupLabel(g groups.SecGroup) label {
	l := neutronLabel(g.ID, g.Name, g.Description, g.Tags, g.CreatedAt)
	if l.owner.ID != "" {
		l.role = groupRole(l.owner, g)
	}
	return l
}

// groupRole tells a cluster's groups apart by their rules, which cannot be edited. Only the nodes' group
// allows ICMP, and only the control plane's allows SSH from a CIDR. A group with neither rule goes by its name.
func groupRole(owner Owner, g groups.SecGroup) string {
	const sshPort = 22
	for _, rule := range g.Rules {
		switch {
		case isKclRule(rule) && protocolName(rule) == "icmp":
			return owner.groupName(GroupNodes)
		case isKclRule(rule) && rule.PortRangeMin == sshPort && rule.RemoteGroupID == "":
			return owner.groupName(GroupControlPlane)
		}
	}
	return g.Name
}

// Group is a security group that the graph makes.
type Group struct {
	engine.Out[string]
	role string
}

// SecurityGroup makes the group for a role, with Neutron's open egress.
func (b Builder) SecurityGroup(role string) Group {
	name := b.Owner.groupName(role)
	step := b.networkStep("security-group/"+role, "Security group "+name)
	return Group{role: role, Out: engine.Output(step, func(ctx context.Context) (string, engine.Verdict, error) {
		group, verdict, err := b.groups.one(ctx, b.Owner, name, func(ctx context.Context) (*groups.SecGroup, error) {
			return groups.Create(ctx, b.session.Network, groups.CreateOpts{Name: name, Description: b.Owner.mark()}).Extract()
		})
		if err == nil && verdict.IsDone() {
			err = b.tracker.save(purpose{kind: KindSecurityGroup, role: name}, group.ID)
		}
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
	step := b.networkStep("security-rules/"+group.role, "Rules of "+b.Owner.groupName(group.role))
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
		return b.reconcileRules(ctx, found[0].Rules, requests)
	}
	return step
}

func (b Builder) reconcileRules(ctx context.Context, have []rules.SecGroupRule, wanted []rules.CreateOpts) (engine.Verdict, error) {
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
		}), nil
	}
	return b.pruneRules(ctx, have, wanted)
}

// pruneRules removes kcl's rules that are no longer wanted. Its note lists the foreign rules, which stay.
func (b Builder) pruneRules(ctx context.Context, have []rules.SecGroupRule, wanted []rules.CreateOpts) (engine.Verdict, error) {
	var foreign []string
	for _, rule := range have {
		if isForeignRule(rule) {
			foreign = append(foreign, traffic(rule))
		}
		if !isKclRule(rule) || slices.ContainsFunc(wanted, func(opts rules.CreateOpts) bool { return sameRule(rule, opts) }) {
			continue
		}
		if needed, err := b.admitsStragglers(ctx, rule, wanted); err != nil {
			return engine.Verdict{}, err
		} else if needed {
			continue
		}
		summary := "stop allowing " + strings.TrimPrefix(rule.Description, rulePrefix) + " from " + cmp.Or(rule.RemoteGroupID, rule.RemoteIPPrefix, "anywhere")
		return engine.Change(summary, func(ctx context.Context) error {
			return b.groups.record(nil, rules.Delete(ctx, b.session.Network, rule.ID).Err)
		}), nil
	}
	if len(foreign) > 0 {
		return engine.Done("keeps foreign rules: " + strings.Join(foreign, "; ")), nil
	}
	return engine.Done(""), nil
}

// admitsStragglers reports whether a rule admits a port of the cluster that is not yet in the group of the rule's
// replacement. Removing the rule would cut that node off.
func (b Builder) admitsStragglers(ctx context.Context, rule rules.SecGroupRule, wanted []rules.CreateOpts) (bool, error) {
	at := slices.IndexFunc(wanted, func(opts rules.CreateOpts) bool {
		replaced := opts.RemoteGroupID != ""
		opts.RemoteGroupID = rule.RemoteGroupID
		return replaced && sameRule(rule, opts)
	})
	if rule.RemoteGroupID == "" || at < 0 {
		return false, nil
	}
	own, err := b.ports.owned(ctx, b.Owner)
	return slices.ContainsFunc(own, func(p ports.Port) bool {
		return slices.Contains(p.SecurityGroups, rule.RemoteGroupID) && !slices.Contains(p.SecurityGroups, wanted[at].RemoteGroupID)
	}), err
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
	return have.Direction == string(want.Direction) && have.EtherType == string(want.EtherType) &&
		protocolName(have) == string(want.Protocol) && have.PortRangeMin == want.PortRangeMin && have.PortRangeMax == want.PortRangeMax &&
		have.RemoteGroupID == want.RemoteGroupID && cmp.Or(have.RemoteIPPrefix, anywhere) == cmp.Or(want.RemoteIPPrefix, anywhere)
}
