package neutron

import "example.com/kcl/internal/sandbox/compute"

// SetBalancer puts a load balancer in the topology. A new one gets its Source here, from a port
// of the cloud's own on the VIP's subnet. Connect must follow.
func (s *Service) SetBalancer(b compute.Balancer, subnetID string) error {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if present, ok := s.state.balancers.Get(b.ID); ok {
		b.Source = present.Source
		*present = b
		return nil
	}
	name, owner := "ovn-lb-hm-"+subnetID, "ovn-lb-hm:distributed"
	if b.Proxy {
		name, owner = "octavia-lb-vrrp-"+b.ID, "compute:nova"
	}
	p, err := s.ports.addServicePort(s.state.config.AdminProject, b.NetworkID, fixedIP{SubnetID: subnetID}, owner, b.ID)
	if err != nil {
		return err
	}
	p.Name, b.Source = name, p.fixed().Address
	s.state.balancers.Add(b.ID, &b)
	return nil
}

// RemoveBalancer undoes SetBalancer. Connect must follow.
func (s *Service) RemoveBalancer(id string) {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	s.state.balancers.Delete(id)
	s.state.ports.DeleteWhere(func(p *port) bool { return p.DeviceID == id && p.ProjectID == s.state.config.AdminProject })
}
