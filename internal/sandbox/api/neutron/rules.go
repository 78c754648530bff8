package neutron

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"strconv"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

const (
	ingress = "ingress"
	egress  = "egress"
	ipv4    = "IPv4"
	ipv6    = "IPv6"
)

// IP protocol numbers.
const (
	protocolICMP   = 1
	protocolTCP    = 6
	protocolUDP    = 17
	protocolICMPv6 = 58
	protocolSCTP   = 132
)

// rule is a security group rule.
type rule struct {
	standard
	traffic
}

// traffic is what a rule allows, as the client wrote it.
type traffic struct {
	GroupID       string   `json:"security_group_id"`
	Direction     string   `json:"direction"`
	Family        string   `json:"ethertype"`
	Protocol      protocol `json:"protocol"`
	PortMin       *int     `json:"port_range_min"`
	PortMax       *int     `json:"port_range_max"`
	RemoteCIDR    nullable `json:"remote_ip_prefix"`
	RemoteGroupID nullable `json:"remote_group_id"`
}

// meaning is traffic without its spelling: two rules with the same meaning are duplicates.
type meaning struct {
	groupID, direction, family, remoteGroupID string
	protocol                                  int
	// portMin and portMax are -1 when left out.
	portMin, portMax int
	// remote is the zero value for any address.
	remote netip.Prefix
}

// protocol is a name or a number, which a client may send as a string or not.
type protocol string

func (p protocol) MarshalJSON() ([]byte, error) { return nullable(p).MarshalJSON() }

func (p *protocol) UnmarshalJSON(data []byte) error {
	if text := string(data); text != "null" {
		*p = protocol(strings.ToLower(strings.Trim(text, `"`)))
	}
	return nil
}

// number returns 0 for any protocol, and -1 for one that does not exist.
func (p protocol) number() int {
	names := map[protocol]int{
		"": 0, "icmp": protocolICMP, "igmp": 2, "ipip": 4, "tcp": protocolTCP, "udp": protocolUDP, "gre": 47,
		"esp": 50, "ah": 51, "ipv6-icmp": protocolICMPv6, "icmpv6": protocolICMPv6, "ospf": 89, "vrrp": 112, "sctp": protocolSCTP,
	}
	if number, ok := names[p]; ok {
		return number
	}
	if number, err := strconv.ParseUint(string(p), 10, 8); err == nil {
		return int(number)
	}
	return -1
}

func hasPorts(number int) bool {
	return number == protocolTCP || number == protocolUDP || number == protocolSCTP
}

func (t traffic) meaning() meaning {
	m := meaning{
		groupID: t.GroupID, direction: t.Direction, family: t.Family, remoteGroupID: string(t.RemoteGroupID),
		protocol: t.Protocol.number(), portMin: -1, portMax: -1,
	}
	assign(&m.portMin, t.PortMin)
	assign(&m.portMax, t.PortMax)
	if remote, err := parseCIDR(string(t.RemoteCIDR)); err == nil && remote.Bits() > 0 {
		m.remote = remote
	}
	return m
}

func (s *groupService) ruleCollection() collection[*rule] {
	return collection[*rule]{
		name: "security_group_rule", title: "SecurityGroupRule", limit: s.state.limit("security_group_rule", 100),
		notFound: "Security group rule %s does not exist",
		create:   s.createRule, checkBulk: checkRules,
		undo: func(r *rule) { s.state.rules.Delete(r.ID) },
		remove: func(r *rule) error {
			s.state.rules.Delete(r.ID)
			return nil
		},
	}
}

func decodeTraffic(raw json.RawMessage) (traffic, error) {
	var in struct {
		creation
		traffic
	}
	if err := decode(raw, &in); err != nil {
		return traffic{}, err
	}
	in.Family = cmp.Or(in.Family, ipv4)
	switch {
	case in.Name != nil:
		return traffic{}, rest.BadRequest("Unrecognized attribute(s) 'name'")
	case in.Direction != ingress && in.Direction != egress:
		return traffic{}, invalid("direction '%s' is not in ['ingress', 'egress']", in.Direction)
	case in.Family != ipv4 && in.Family != ipv6:
		return traffic{}, invalid("ethertype '%s' is not in ['IPv4', 'IPv6']", in.Family)
	}
	return in.traffic, cmp.Or(in.checkPorts(), in.checkRemote())
}

func (t traffic) checkPorts() error {
	m := t.meaning()
	switch {
	case m.protocol < 0:
		return refuse(http.StatusBadRequest, "SecurityGroupRuleInvalidProtocol", "Security group rule protocol %s not supported.", t.Protocol)
	case t.PortMin == nil && t.PortMax == nil:
		return nil
	case max(m.portMin, m.portMax) > 65535:
		return refuse(http.StatusBadRequest, "SecurityGroupInvalidPortValue", "Invalid value for port %d", max(m.portMin, m.portMax))
	case m.protocol == protocolICMP || m.protocol == protocolICMPv6:
		if m.portMin < 0 || m.portMin > 255 || m.portMax > 255 {
			return refuse(http.StatusBadRequest, "SecurityGroupInvalidIcmpValue", "ICMP type and code must be 0 to 255.")
		}
	case !hasPorts(m.protocol):
		return refuse(http.StatusBadRequest, "SecurityGroupProtocolRequiredWithPorts",
			"Must also specify a protocol that has ports if port range is given.")
	case m.portMin < 1 || m.portMin > m.portMax:
		return refuse(http.StatusBadRequest, "SecurityGroupInvalidPortRange",
			"For TCP/UDP protocols, port_range_min must be <= port_range_max, and both must be 1 to 65535")
	}
	return nil
}

func (t traffic) checkRemote() error {
	if t.RemoteCIDR == "" {
		return nil
	}
	if t.RemoteGroupID != "" {
		return refuse(http.StatusBadRequest, "SecurityGroupMultipleRemoteEntites", "Only one of remote_ip_prefix or remote_group_id may be provided.")
	}
	remote, err := parseCIDR(string(t.RemoteCIDR))
	if err == nil && remote.Addr().Is4() != (t.Family == ipv4) {
		err = refuse(http.StatusBadRequest, "SecurityGroupRuleParameterConflict", "Conflicting value ethertype %s for CIDR %s", t.Family, remote)
	}
	return err
}

func checkRules(raws []json.RawMessage) error {
	seen := map[meaning]bool{}
	groups := map[string]bool{}
	for _, raw := range raws {
		t, err := decodeTraffic(raw)
		if err != nil {
			return err
		}
		if groups[t.GroupID] = true; len(groups) > 1 {
			return refuse(http.StatusBadRequest, "SecurityGroupNotSingleGroupRules", "Only allowed to update rules for one security profile at a time")
		}
		if seen[t.meaning()] {
			return conflict("DuplicateSecurityGroupRuleInPost", "Duplicate Security Group Rule in POST.")
		}
		seen[t.meaning()] = true
	}
	return nil
}

func (s *groupService) createRule(caller rest.Caller, base standard, raw json.RawMessage) (*rule, error) {
	t, err := decodeTraffic(raw)
	if err != nil {
		return nil, err
	}
	for _, id := range []string{t.GroupID, cmp.Or(string(t.RemoteGroupID), t.GroupID)} {
		if _, err := s.state.groups.find(caller, id); err != nil {
			return nil, err
		}
	}
	wanted := t.meaning()
	if twin, ok := s.state.rules.First(func(r *rule) bool { return r.GroupID == t.GroupID && r.meaning() == wanted }); ok {
		return nil, conflict("SecurityGroupRuleExists", "Security group rule already exists. Rule id is %s.", twin.ID)
	}
	return s.state.rules.store(&rule{standard: base, traffic: t}), nil
}
