package resource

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
)

// RulePrefix starts the description of each security group rule that kcl creates.
const RulePrefix = "kcl: "

// FirewallPurpose follows RulePrefix in the rules that the cluster file's firewall asks for.
const FirewallPurpose = "firewall"

// Access says who is meant to reach SSH and the API.
type Access struct {
	// Allowed holds access.allowedCIDRs and the cluster's own CIDRs. It is nil if everyone is allowed.
	Allowed          []netip.Prefix
	SSHPort, APIPort int
}

// ForeignRule is a security group rule that applies to a cluster's ports, and that kcl did not create.
type ForeignRule struct {
	ID, GroupID, GroupName string
	// Traffic says what the rule allows.
	Traffic string
	// PortIDs is set if the whole group is foreign, and lists the cluster's ports that have it.
	PortIDs []string
	// DefeatsAccess is set if the rule lets a source outside Access.Allowed reach SSH or the API.
	DefeatsAccess bool
}

func (r ForeignRule) String() string {
	kind := "security group"
	if r.PortIDs != nil {
		kind = "the foreign security group"
	}
	return fmt.Sprintf("rule %s in %s %s allows %s", r.ID, kind, r.GroupName, r.Traffic)
}

// ForeignRules lists the foreign rules in the cluster's security groups, and the rules of the foreign groups on its
// ports. It leaves out the groups that the cluster's own add-ons manage.
func (inv *Inventory) ForeignRules(ctx context.Context, owner Owner, access Access) (found []ForeignRule, err error) {
	var own []ports.Port
	var all []groups.SecGroup
	ownPorts := func(ctx context.Context) ([]ports.Port, error) { return inv.Ports.Owned(ctx, owner) }
	if err := Concurrently(ctx, Into(&own, ownPorts), Into(&all, inv.SecurityGroups.All)); err != nil {
		return nil, err
	}
	members, controlPlaneID := map[string][]ports.Port{}, ""
	for _, port := range own {
		// The lock has no address, and Neutron gives it the project's default group.
		for _, id := range port.SecurityGroups {
			if len(port.FixedIPs) > 0 {
				members[id] = append(members[id], port)
			}
		}
	}
	for _, g := range all {
		if InRole(owner, owner.GroupName(GroupControlPlane))(inv.SecurityGroups.Label(g)) {
			controlPlaneID = cmp.Or(controlPlaneID, g.ID)
		}
	}
	for _, g := range all {
		ours := inv.SecurityGroups.Label(g).Owner == owner
		if ours || len(members[g.ID]) > 0 && GroupUser(g) != owner {
			found = append(found, foreignRulesOf(g, ours, members[g.ID], access, controlPlaneID)...)
		}
	}
	return found, nil
}

func foreignRulesOf(g groups.SecGroup, ours bool, members []ports.Port, access Access, controlPlaneID string) (found []ForeignRule) {
	var portIDs []string
	for _, port := range members {
		if !ours {
			portIDs = append(portIDs, port.ID)
		}
	}
	for _, rule := range g.Rules {
		if IsDefaultEgress(rule) || ours && IsKclRule(rule) {
			continue
		}
		defeats := slices.ContainsFunc(members, func(port ports.Port) bool {
			return access.defeatedBy(rule, port, slices.Contains(port.SecurityGroups, controlPlaneID))
		})
		found = append(found, ForeignRule{ID: rule.ID, GroupID: g.ID, GroupName: g.Name, Traffic: DescribeRule(rule), PortIDs: portIDs, DefeatsAccess: defeats})
	}
	return found
}

// IsKclRule reports whether kcl created the rule.
func IsKclRule(r rules.SecGroupRule) bool { return strings.HasPrefix(r.Description, RulePrefix) }

// HasKclRules reports whether kcl created any of the group's rules.
func HasKclRules(g groups.SecGroup) bool { return slices.ContainsFunc(g.Rules, IsKclRule) }

// IsForeignRule reports whether neither kcl nor Neutron created the rule.
func IsForeignRule(r rules.SecGroupRule) bool { return !IsKclRule(r) && !IsDefaultEgress(r) }

// IsDefaultEgress is true of the two rules that Neutron puts in every new group.
func IsDefaultEgress(r rules.SecGroupRule) bool {
	remote, isCIDR := remoteCIDR(r)
	return r.Direction == string(rules.DirEgress) && r.Protocol == "" && isCIDR && remote.Bits() == 0
}

// remoteCIDR is false for a rule whose peers are a security group or an address group.
func remoteCIDR(r rules.SecGroupRule) (netip.Prefix, bool) {
	anywhere := "0.0.0.0/0"
	if r.EtherType == string(rules.EtherType6) {
		anywhere = "::/0"
	}
	remote, err := netip.ParsePrefix(cmp.Or(r.RemoteIPPrefix, anywhere))
	return remote.Masked(), err == nil && r.RemoteGroupID == "" && r.RemoteAddressGroupID == ""
}

// ProtocolName returns the name of a rule's protocol, which Neutron may show as a number.
func ProtocolName(r rules.SecGroupRule) string {
	return cmp.Or(map[string]string{"1": "icmp", "6": "tcp", "17": "udp"}[r.Protocol], r.Protocol)
}

// DescribeRule says which traffic a rule allows.
func DescribeRule(r rules.SecGroupRule) string {
	text := cmp.Or(ProtocolName(r), "all traffic")
	if r.PortRangeMin > 0 {
		if text += fmt.Sprintf(" %d", r.PortRangeMin); r.PortRangeMax > r.PortRangeMin {
			text += fmt.Sprintf("-%d", r.PortRangeMax)
		}
	}
	peer := "group " + cmp.Or(r.RemoteGroupID, r.RemoteAddressGroupID)
	if remote, isCIDR := remoteCIDR(r); isCIDR {
		peer = remote.String()
	}
	if r.Direction == string(rules.DirEgress) {
		return text + " to " + peer
	}
	return text + " from " + peer
}

// defeatedBy reports whether a rule opens a port's SSH, or its API if it serves that, to a source that is not allowed.
func (a Access) defeatedBy(r rules.SecGroupRule, port ports.Port, servesAPI bool) bool {
	source, isCIDR := remoteCIDR(r)
	if a.Allowed == nil || !isCIDR || r.Direction != string(rules.DirIngress) || !slices.Contains([]string{"", "0", "any", "tcp"}, ProtocolName(r)) {
		return false
	}
	opens := func(number int) bool {
		return r.PortRangeMax == 0 || r.PortRangeMin <= number && number <= r.PortRangeMax
	}
	reachable := slices.ContainsFunc(port.FixedIPs, func(ip ports.IP) bool { return strings.Contains(ip.IPAddress, ":") == source.Addr().Is6() })
	return reachable && (opens(a.SSHPort) || servesAPI && opens(a.APIPort)) && !covered(source, a.Allowed)
}

// covered reports whether every address of a CIDR is in one of the others.
func covered(cidr netip.Prefix, others []netip.Prefix) bool {
	overlapping := slices.DeleteFunc(slices.Clone(others), func(other netip.Prefix) bool { return !other.Overlaps(cidr) })
	if len(overlapping) == 0 || slices.ContainsFunc(overlapping, func(other netip.Prefix) bool { return other.Bits() <= cidr.Bits() }) {
		return len(overlapping) > 0
	}
	upper := cidr.Addr().AsSlice()
	upper[cidr.Bits()/8] |= 0x80 >> (cidr.Bits() % 8)
	upperStart, _ := netip.AddrFromSlice(upper)
	return covered(netip.PrefixFrom(cidr.Addr(), cidr.Bits()+1), overlapping) && covered(netip.PrefixFrom(upperStart, cidr.Bits()+1), overlapping)
}
