package octavia

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
)

type member struct {
	common
	memberSettings
	backend
}

// backend is what a member cannot change.
type backend struct {
	Address  netip.Addr `json:"address"`
	Port     int        `json:"protocol_port"`
	SubnetID *string    `json:"subnet_id"`
}

type memberSettings struct {
	labels
	Weight         int         `json:"weight"`
	Backup         bool        `json:"backup"`
	MonitorAddress *netip.Addr `json:"monitor_address"`
	MonitorPort    *int        `json:"monitor_port"`
}

func (m *member) sameAs(other *member) bool {
	return m.Address == other.Address && m.Port == other.Port
}

func (m *member) duplicate() error {
	return rest.Conflict("Another member on this pool is already using ip %s on protocol_port %d", m.Address, m.Port)
}

// memberService creates and replaces a pool's members.
type memberService struct {
	state *state
	tasks *taskService
}

func (s *memberService) createMember(r *rest.Request, raw json.RawMessage) (row, error) {
	p, err := s.state.mutablePool(r.Caller, r.PathValue("pool"))
	if err != nil {
		return nil, err
	}
	return s.addMember(r.Caller, p, raw)
}

func (s *memberService) addMember(caller rest.Caller, p *pool, raw json.RawMessage) (*member, error) {
	m, err := s.newMember(caller, p, raw)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(inPool[*member](s.state, p), m.sameAs) {
		return nil, m.duplicate()
	}
	return m, s.state.add(m)
}

func (s *memberService) newMember(caller rest.Caller, p *pool, raw json.RawMessage) (*member, error) {
	in := struct {
		owner
		memberSettings
		backend
	}{memberSettings: memberSettings{labels: newLabels(), Weight: 1}}
	if err := decode(raw, &in, "address", "protocol_port"); err != nil {
		return nil, err
	}
	m := &member{common: p.lb.newPart(kindMember, p), memberSettings: in.memberSettings, backend: in.backend}
	return m, cmp.Or(checkRange("protocol_port", m.Port, 1, maxPort), s.checkAddress(caller, m), s.state.config.Provider.checkMember(&m.memberSettings))
}

func (s *memberService) checkAddress(caller rest.Caller, m *member) error {
	subnet, ok := s.state.config.Network.SubnetCIDR(caller, *cmp.Or(m.SubnetID, &m.lb.SubnetID))
	switch provider := s.state.config.Provider; {
	case !m.Address.IsValid():
		return invalidField("address", "", "Value should be IPv4 or IPv6 format")
	case m.SubnetID != nil && !ok:
		return rest.BadRequest("Subnet %s not found.", *m.SubnetID)
	case provider == OVN && m.Address.Is4() && m.SubnetID == nil && !subnet.Contains(m.Address):
		return provider.unsupported("Subnet is required for a member outside the VIP's subnet")
	default:
		return provider.refuseOnOVN(!m.Address.Is4(), "mixing IPv4/IPv6 configuration within the same Load Balancer.")
	}
}

func (p Provider) checkMember(in *memberSettings) error {
	return cmp.Or(
		in.check(), checkRange("weight", in.Weight, 0, 256), checkRange("monitor_port", *cmp.Or(in.MonitorPort, new(1)), 1, maxPort),
		p.refuseOnOVN(in.MonitorAddress != nil || in.MonitorPort != nil, "different member monitor address or port."),
	)
}

func (m *member) update(s *state, raw json.RawMessage) error {
	return patch(&m.memberSettings, raw, s.config.Provider.checkMember)
}

func (*member) related(*state) rest.Object { return nil }

// replaceMembers makes a pool's members those of the request, in one change. It knows them by address and port.
func (s *memberService) replaceMembers(r *rest.Request) (rest.Reply, error) {
	p, err := s.state.mutablePool(r.Caller, r.PathValue("pool"))
	if err != nil {
		return rest.Reply{}, err
	}
	wanted, err := s.decodeMembers(r, p)
	if err != nil {
		return rest.Reply{}, err
	}
	present := inPool[*member](s.state, p)
	if err := s.state.checkQuota(kindMember, p.ProjectID, len(wanted)-len(present)); err != nil {
		return rest.Reply{}, err
	}
	for _, m := range present {
		m.Status = pendingDelete
	}
	for _, m := range wanted {
		if at := slices.IndexFunc(present, m.sameAs); at >= 0 {
			present[at].memberSettings, present[at].Status = m.memberSettings, pendingUpdate
		} else {
			s.state.rows.Add(m.ID, m)
		}
	}
	s.tasks.begin(p.lb)
	return rest.Accepted(nil)
}

func (s *memberService) decodeMembers(r *rest.Request, p *pool) ([]*member, error) {
	var raws []json.RawMessage
	if err := r.Decode("members", &raws); err != nil {
		return nil, err
	}
	if r.URL.Query().Has("additive_only") {
		return nil, rest.BadRequest("The sandbox does not know additive_only.")
	}
	var members []*member
	for _, raw := range raws {
		m, err := s.newMember(r.Caller, p, raw)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(members, m.sameAs) {
			return nil, m.duplicate()
		}
		members = append(members, m)
	}
	return members, nil
}
