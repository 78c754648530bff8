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

func (s *Service) checkBalancer(in balancerInput) error {
	switch {
	case in.PortID+in.SubnetID+in.NetworkID == "":
		return invalid("VIP must contain one of: vip_port_id, vip_network_id, vip_subnet_id.")
	case in.Provider != "" && !slices.Contains(s.config.Provider.names(), in.Provider):
		return rest.BadRequest("Provider '%s' is not enabled.", in.Provider)
	case in.FlavorID != "":
		return invalid("Invalid flavor_id.")
	case in.Zone != "":
		return invalid("Invalid availability zone.")
	}
	return in.check()
}

func (s *Service) createBalancer(r *rest.Request, raw json.RawMessage) (row, error) {
	in := balancerInput{balancerSettings: balancerSettings{labels: newLabels()}}
	if err := decode(raw, &in); err != nil {
		return nil, err
	}
	project := cmp.Or(in.ProjectID, in.TenantID, r.Caller.ProjectID)
	if !r.Caller.Owns(project) {
		return nil, forbidden()
	}
	if err := cmp.Or(s.checkBalancer(in), s.checkQuota(kindBalancer, project, 1)); err != nil {
		return nil, err
	}
	lb := &balancer{
		common: newCommon(kindBalancer, project), balancerSettings: in.balancerSettings,
		Provider: cmp.Or(in.Provider, string(s.config.Provider)), madePort: in.PortID == "",
	}
	lb.lb = lb
	var err error
	if lb.VIP, err = s.config.Network.AllocateVIP(r.Caller, in.VIP, s.config.Provider.vipPort(lb)); err != nil {
		return nil, err
	}
	s.rows.Add(lb.ID, lb)
	if err := s.populate(r.Caller, lb, in); err != nil {
		s.undo(lb)
		return nil, err
	}
	return lb, nil
}

// undo takes back a load balancer when one of the parts that came with it is refused.
func (s *Service) undo(lb *balancer) {
	s.rows.DeleteWhere(func(r row) bool { return r.base().lb == lb })
	if lb.madePort {
		s.config.Network.ReleaseVIP(lb.PortID)
	}
}

func (lb *balancer) update(_ *Service, raw json.RawMessage) error {
	return patch(&lb.balancerSettings, raw, (*balancerSettings).check)
}

func (lb *balancer) related(s *Service) rest.Object {
	return rest.Object{
		"listeners": references(partsOf[*listener](s, lb)...), "pools": references(partsOf[*pool](s, lb)...),
		"flavor_id": nil, "availability_zone": nil, "vip_qos_policy_id": nil, "additional_vips": []string{},
	}
}

// mutableBalancer returns the load balancer that a new part is for.
func (s *Service) mutableBalancer(caller rest.Caller, id string) (*balancer, error) {
	lb, err := find[*balancer](s, caller, kindBalancer, id)
	if err != nil {
		return nil, err
	}
	return lb, lb.checkMutable()
}
