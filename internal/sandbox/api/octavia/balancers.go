package octavia

import (
	"cmp"
	"encoding/json"
	"slices"

	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
)

type balancer struct {
	common
	balancerSettings
	neutron.VIP
	Provider string `json:"provider"`
	// madePort is false if the VIP's port is the user's, which outlives the load balancer.
	madePort bool
}

type balancerSettings struct {
	labels
	Description string `json:"description"`
}

func (b *balancerSettings) check() error {
	return cmp.Or(b.labels.check(), checkText("description", b.Description))
}

type balancerInput struct {
	owner
	balancerSettings
	neutron.VIP
	Provider  string            `json:"provider"`
	FlavorID  string            `json:"flavor_id"`
	Zone      string            `json:"availability_zone"`
	Listeners []json.RawMessage `json:"listeners"`
	Pools     []json.RawMessage `json:"pools"`
}

// balancerService creates load balancers, with any parts that the same request defines.
type balancerService struct {
	state     *state
	listeners *listenerService
	pools     *poolService
	members   *memberService
	monitors  *monitorService
}

func (s *balancerService) checkBalancer(in balancerInput) error {
	switch {
	case in.PortID+in.SubnetID+in.NetworkID == "":
		return invalid("VIP must contain one of: vip_port_id, vip_network_id, vip_subnet_id.")
	case in.Provider != "" && !slices.Contains(s.state.config.providerNames(), in.Provider):
		return rest.BadRequest("Provider '%s' is not enabled.", in.Provider)
	case in.FlavorID != "":
		return invalid("Invalid flavor_id.")
	case in.Zone != "":
		return invalid("Invalid availability zone.")
	}
	return in.check()
}

func (s *balancerService) createBalancer(r *rest.Request, raw json.RawMessage) (row, error) {
	in := balancerInput{balancerSettings: balancerSettings{labels: newLabels()}}
	if err := decode(raw, &in); err != nil {
		return nil, err
	}
	project := cmp.Or(in.ProjectID, in.TenantID, r.Caller.ProjectID)
	if !r.Caller.Owns(project) {
		return nil, forbidden()
	}
	if err := cmp.Or(s.checkBalancer(in), s.state.checkQuota(kindBalancer, project, 1)); err != nil {
		return nil, err
	}
	lb := &balancer{
		common: newCommon(kindBalancer, project), balancerSettings: in.balancerSettings,
		Provider: cmp.Or(in.Provider, string(s.state.config.Provider)), madePort: in.PortID == "",
	}
	lb.lb = lb
	var err error
	if lb.VIP, err = s.state.config.Network.AllocateVIP(r.Caller, in.VIP, s.state.config.Provider.vipPort(lb)); err != nil {
		return nil, err
	}
	s.state.rows.Add(lb.ID, lb)
	if err := s.populate(r.Caller, lb, in); err != nil {
		s.undo(lb)
		return nil, err
	}
	return lb, nil
}

// undo takes back a load balancer when one of the parts that came with it is refused.
func (s *balancerService) undo(lb *balancer) {
	s.state.rows.DeleteWhere(func(r row) bool { return r.base().lb == lb })
	if lb.madePort {
		s.state.config.Network.ReleaseVIP(lb.PortID)
	}
}

func (lb *balancer) update(_ *state, raw json.RawMessage) error {
	return patch(&lb.balancerSettings, raw, (*balancerSettings).check)
}

func (lb *balancer) related(s *state) rest.Object {
	return rest.Object{
		"listeners": references(partsOf[*listener](s, lb)...), "pools": references(partsOf[*pool](s, lb)...),
		"flavor_id": nil, "availability_zone": nil, "vip_qos_policy_id": nil, "additional_vips": []string{},
	}
}

// mutableBalancer returns the load balancer that a new part is for.
func (s *state) mutableBalancer(caller rest.Caller, id string) (*balancer, error) {
	lb, err := find[*balancer](s, caller, kindBalancer, id)
	if err != nil {
		return nil, err
	}
	return lb, lb.checkMutable()
}
