package provision

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/groups"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/extensions/security/rules"
	"github.com/gophercloud/gophercloud/v2/openstack/networking/v2/ports"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/provision/resource"
)

// SecurityRulesKind is the kind of the steps that check the rules of a security group.
const SecurityRulesKind = "security-rules"

// rulesStep converges on the wanted rules in one security group.
type rulesStep struct {
	inv   *resource.Inventory
	owner resource.Owner
}

// Group is a security group that the graph creates.
type Group struct {
	engine.Out[string]
	role string
}

// FormerFirewallsRemoved deletes the security groups of the pools that are not named, once no port has them.
func (b Builder) FormerFirewallsRemoved(keepPools []string) *engine.Step {
	step := b.networkStep("former-firewalls", "Firewalls that are no longer in the file")
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		all, err := b.Inventory.Ports.All(ctx)
		if err != nil {
			return engine.Verdict{}, err
		}
		return b.Inventory.SecurityGroups.Deleted(func(l resource.Label) bool {
			return l.Owner == b.Owner && b.Owner.IsFirewallGroup(l.Role) &&
				!slices.ContainsFunc(keepPools, func(pool string) bool { return l.Role == b.Owner.GroupName(resource.FirewallGroup(pool)) }) &&
				!slices.ContainsFunc(all, func(p ports.Port) bool { return slices.Contains(p.SecurityGroups, l.ID) })
		})(ctx)
	}
	return step
}

// SecurityGroup creates the group for a role.
func (b Builder) SecurityGroup(role string) Group {
	name := b.Owner.GroupName(role)
	step := b.networkStep("security-group/"+role, "Security group "+name)
	return Group{role: role, Out: engine.Output(step, func(ctx context.Context) (string, engine.Verdict, error) {
		group, verdict, err := b.Inventory.SecurityGroups.EnsureOne(ctx, b.Owner, name, func(ctx context.Context) (*groups.SecGroup, error) {
			aliases, err := b.Inventory.Extensions.All(ctx)
			if err != nil {
				return nil, err
			}
			opts := groups.CreateOpts{Name: name, Description: b.Owner.Tag()}
			if slices.Contains(aliases, resource.ExtensionStateful) {
				// A cloud's operator can make new groups stateless, which would drop every reply.
				opts.Stateful = new(true)
			}
			return groups.Create(ctx, b.Inventory.Session.Network, opts).Extract()
		})
		return group.ID, verdict, b.saveID(resource.KindSecurityGroup, name, group.ID, verdict, err)
	})}
}

// Rule allows ingress from a CIDR or, if FromGroup is set, from a security group.
type Rule struct {
	// Purpose names the traffic, for people.
	Purpose string
	// Protocol is empty for all traffic.
	Protocol string
	// Port is 0 for all but TCP and UDP. LastPort is 0 for a single port.
	Port, LastPort int
	FromCIDR       netip.Prefix
	FromGroup      *Group
}

// SecurityRules adds the rules that the group lacks, then deletes kcl's own that are no longer wanted. It keeps foreign rules.
func (b Builder) SecurityRules(group Group, wanted []Rule) *engine.Step {
	step := b.networkStep(SecurityRulesKind+"/"+group.role, "Rules of "+b.Owner.GroupName(group.role))
	groupID := engine.Input(step, group.Out)
	remoteIDs := make([]func() string, len(wanted))
	for i, rule := range wanted {
		remoteIDs[i] = func() string { return "" }
		if rule.FromGroup != nil {
			remoteIDs[i] = engine.Input(step, rule.FromGroup.Out)
		}
	}
	step.Check = func(ctx context.Context) (engine.Verdict, error) {
		found, err := b.Inventory.SecurityGroups.Find(ctx, func(g groups.SecGroup) bool { return g.ID == groupID() })
		if err != nil || len(found) == 0 {
			return engine.Verdict{}, cmp.Or(err, fmt.Errorf("security group %s no longer exists", groupID()))
		}
		requests := make([]rules.CreateOpts, len(wanted))
		for i, rule := range wanted {
			requests[i] = rule.request(groupID(), remoteIDs[i]())
		}
		s := rulesStep{b.Inventory, b.Owner}
		if verdict := s.defaultsCorrected(found[0]); !verdict.IsDone() {
			return verdict, nil
		}
		return s.reconcileRules(ctx, found[0], requests)
	}
	return step
}

// defaultsCorrected gives a new group Neutron's usual rules, which a cloud's operator can change: all egress, and no ingress.
// It does nothing once the group has kcl's rules, since any other rule may be the user's from then on.
func (s rulesStep) defaultsCorrected(group groups.SecGroup) engine.Verdict {
	if resource.HasKclRules(group) {
		return engine.Done("")
	}
	for _, rule := range group.Rules {
		cameWithGroup := !group.CreatedAt.IsZero() && rule.CreatedAt.Sub(group.CreatedAt).Abs() <= time.Second
		if rule.Direction == string(rules.DirIngress) && cameWithGroup {
			return engine.Change("remove the cloud's default rule for "+resource.DescribeRule(rule), func(ctx context.Context) error {
				return s.inv.SecurityGroups.Record(nil, rules.Delete(ctx, s.inv.Session.Network, rule.ID).Err)
			})
		}
	}
	egress := rules.CreateOpts{SecGroupID: group.ID, Direction: rules.DirEgress, EtherType: rules.EtherType4}
	isEgress := func(r rules.SecGroupRule) bool {
		return resource.IsDefaultEgress(r) && r.EtherType == string(rules.EtherType4)
	}
	if slices.ContainsFunc(group.Rules, isEgress) {
		return engine.Done("")
	}
	return engine.Change("allow outgoing traffic", func(ctx context.Context) error {
		return s.inv.SecurityGroups.Record(nil, rules.Create(ctx, s.inv.Session.Network, egress).Err)
	})
}

func (s rulesStep) reconcileRules(ctx context.Context, group groups.SecGroup, wanted []rules.CreateOpts) (engine.Verdict, error) {
	var missing []rules.CreateOpts
	var purposes []string
	for _, opts := range wanted {
		if !slices.ContainsFunc(group.Rules, func(r rules.SecGroupRule) bool { return sameRule(r, opts) }) && !slices.Contains(missing, opts) {
			missing, purposes = append(missing, opts), append(purposes, strings.TrimPrefix(opts.Description, resource.RulePrefix))
		}
	}
	if len(missing) > 0 {
		return engine.Change("allow "+strings.Join(slices.Compact(purposes), ", "), func(ctx context.Context) error {
			// The reply holds the new rules, which saves a listing for which every server would wait.
			added, err := rules.CreateBulk(ctx, s.inv.Session.Network, missing).Extract()
			group.Rules = slices.Concat(group.Rules, added)
			return s.inv.SecurityGroups.Record(&group, err)
		}), nil
	}
	return s.pruneRules(ctx, group.Rules, wanted)
}

// pruneRules removes kcl's rules that are no longer wanted. Its note lists the foreign rules, which stay.
func (s rulesStep) pruneRules(ctx context.Context, have []rules.SecGroupRule, wanted []rules.CreateOpts) (engine.Verdict, error) {
	var foreign []string
	for _, rule := range have {
		if resource.IsForeignRule(rule) {
			foreign = append(foreign, resource.DescribeRule(rule))
		}
		if !resource.IsKclRule(rule) || slices.ContainsFunc(wanted, func(opts rules.CreateOpts) bool { return sameRule(rule, opts) }) {
			continue
		}
		if needed, err := s.admitsStragglers(ctx, rule, wanted); err != nil {
			return engine.Verdict{}, err
		} else if needed {
			continue
		}
		summary := "stop allowing " + strings.TrimPrefix(rule.Description, resource.RulePrefix) + " from " + cmp.Or(rule.RemoteGroupID, rule.RemoteIPPrefix, "anywhere")
		return engine.Change(summary, func(ctx context.Context) error {
			return s.inv.SecurityGroups.Record(nil, rules.Delete(ctx, s.inv.Session.Network, rule.ID).Err)
		}), nil
	}
	if len(foreign) > 0 {
		return engine.Done("keeps foreign rules: " + strings.Join(foreign, "; ")), nil
	}
	return engine.Done(""), nil
}

// admitsStragglers reports whether a rule admits a port of the cluster that is not yet in the group of the rule's
// replacement. Removing the rule would cut that node off.
func (s rulesStep) admitsStragglers(ctx context.Context, rule rules.SecGroupRule, wanted []rules.CreateOpts) (bool, error) {
	at := slices.IndexFunc(wanted, func(opts rules.CreateOpts) bool {
		replaced := opts.RemoteGroupID != ""
		opts.RemoteGroupID = rule.RemoteGroupID
		return replaced && sameRule(rule, opts)
	})
	if rule.RemoteGroupID == "" || at < 0 {
		return false, nil
	}
	own, err := s.inv.Ports.Owned(ctx, s.owner)
	return slices.ContainsFunc(own, func(p ports.Port) bool {
		return slices.Contains(p.SecurityGroups, rule.RemoteGroupID) && !slices.Contains(p.SecurityGroups, wanted[at].RemoteGroupID)
	}), err
}

func (r Rule) request(groupID, remoteGroupID string) rules.CreateOpts {
	opts := rules.CreateOpts{
		SecGroupID: groupID, Description: resource.RulePrefix + r.Purpose, Direction: rules.DirIngress, EtherType: rules.EtherType4,
		Protocol: rules.RuleProtocol(r.Protocol), PortRangeMin: r.Port, PortRangeMax: cmp.Or(r.LastPort, r.Port),
		RemoteGroupID: remoteGroupID,
	}
	if remoteGroupID == "" {
		opts.RemoteIPPrefix = r.FromCIDR.String()
	}
	return opts
}

// sameRule compares rules as Neutron does when it refuses a duplicate.
func sameRule(have rules.SecGroupRule, want rules.CreateOpts) bool {
	const anywhere = "0.0.0.0/0"
	return have.Direction == string(want.Direction) && have.EtherType == string(want.EtherType) &&
		resource.ProtocolName(have) == string(want.Protocol) && have.PortRangeMin == want.PortRangeMin && have.PortRangeMax == want.PortRangeMax &&
		have.RemoteGroupID == want.RemoteGroupID && cmp.Or(have.RemoteIPPrefix, anywhere) == cmp.Or(want.RemoteIPPrefix, anywhere)
}
