package neutron

import (
	"encoding/json"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

const defaultGroupName = "default"

// group is a security group.
type group struct {
	standard
	Stateful bool    `json:"stateful"`
	Rules    []*rule `json:"security_group_rules"`
}

// groupService serves security groups and their rules.
type groupService struct{ state *state }

func (s *groupService) groupCollection() collection[*group] {
	return collection[*group]{
		name: "security_group", title: "SecurityGroup", limit: s.state.limit("security_group", 10), notFound: "Security group %s does not exist",
		create: s.createGroup, update: updateGroup, remove: s.removeGroup,
		refresh: func(g *group) { g.Rules = s.state.rulesOf(g.ID) },
	}
}

func (s *state) rulesOf(groupID string) []*rule {
	return s.rules.Where(func(r *rule) bool { return r.GroupID == groupID })
}

// addGroup stores a group that lets everything out.
func (s *groupService) addGroup(base standard) *group {
	g := s.state.groups.store(&group{standard: base, Stateful: true})
	s.addRulePair(g, egress, "")
	return g
}

// addDefaultGroup stores the group that also lets in whatever its own members send.
func (s *groupService) addDefaultGroup(projectID string) {
	g := s.addGroup(newStandard(projectID, defaultGroupName))
	g.Description = "Default security group"
	s.addRulePair(g, ingress, g.ID)
}

func (s *groupService) addRulePair(g *group, direction, remoteGroupID string) {
	for _, family := range []string{ipv4, ipv6} {
		s.state.rules.store(&rule{
			standard: newStandard(g.ProjectID, ""),
			traffic:  traffic{GroupID: g.ID, Direction: direction, Family: family, RemoteGroupID: nullable(remoteGroupID)},
		})
	}
}

func (s *state) defaultGroups(projectID string) []string {
	found := s.groups.Where(func(g *group) bool { return g.ProjectID == projectID && g.Name == defaultGroupName })
	return rest.Map(found, func(g *group) string { return g.ID })
}

func (s *groupService) createGroup(_ rest.Caller, base standard, raw json.RawMessage) (*group, error) {
	var in struct {
		creation
		Stateful *bool `json:"stateful"`
	}
	if err := decode(raw, &in); err != nil {
		return nil, err
	}
	if in.Stateful != nil && !*in.Stateful {
		return nil, invalid("the sandbox's security groups are all stateful")
	}
	if strings.EqualFold(base.Name, defaultGroupName) {
		return nil, defaultGroupExists()
	}
	if err := s.state.rules.checkQuota(base.ProjectID, 2); err != nil {
		return nil, err
	}
	if s.state.config.EditedGroups {
		return s.addEditedGroup(base, in.Stateful != nil)
	}
	return s.addGroup(base), nil
}

// addEditedGroup stores a group with the rules of a cloud whose operator has changed the defaults.
func (s *groupService) addEditedGroup(base standard, stateful bool) (*group, error) {
	g := s.state.groups.store(&group{standard: base, Stateful: stateful})
	ssh := &rule{standard: newStandard(g.ProjectID, "")}
	err := json.Unmarshal([]byte(`{"direction": "ingress", "ethertype": "IPv4", "protocol": "tcp", "port_range_min": 22, "port_range_max": 22}`), &ssh.traffic)
	ssh.GroupID = g.ID
	s.state.rules.store(ssh)
	return g, err
}

func defaultGroupExists() error {
	return conflict("SecurityGroupDefaultAlreadyExists", "Default security group already exists.")
}

func updateGroup(_ rest.Caller, g *group, raw json.RawMessage) error {
	var in labels
	if err := decode(raw, &in); err != nil {
		return err
	}
	switch {
	case in.Name == nil:
		return nil
	case g.Name == defaultGroupName:
		return conflict("SecurityGroupCannotUpdateDefault", "Updating default security group not allowed.")
	case strings.EqualFold(*in.Name, defaultGroupName):
		return defaultGroupExists()
	}
	return nil
}

func (s *groupService) removeGroup(g *group) error {
	if g.Name == defaultGroupName {
		return conflict("SecurityGroupCannotRemoveDefault", "Insufficient rights for removing default security group.")
	}
	if len(s.state.membersOf(g.ID)) > 0 {
		return conflict("SecurityGroupInUse", "Security Group %s in use.", g.ID)
	}
	s.state.rules.DeleteWhere(func(r *rule) bool { return r.GroupID == g.ID || string(r.RemoteGroupID) == g.ID })
	s.state.groups.Delete(g.ID)
	return nil
}
