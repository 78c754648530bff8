package neutron

import "example.com/kcl/internal/sandbox/compute"

// SetBalancer puts a load balancer in the topology. A new one gets its Source here, from a port
// of the cloud's own on the VIP's subnet. Connect must follow.
func (s *Service) SetBalancer(b compute.Balancer, subnetID string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if present, ok := s.balancers.Get(b.ID); ok {
		b.Source = present.Source
		*present = b
		return nil
	}
	name, owner := "ovn-lb-hm-"+subnetID, "ovn-lb-hm:distributed"
	if b.Proxy {
		name, owner = "octavia-lb-vrrp-"+b.ID, "compute:nova"
	}
	p, err := s.addServicePort(s.config.AdminProject, b.NetworkID, fixedIP{SubnetID: subnetID}, owner, b.ID)
	if err != nil {
		return err
	}
	p.Name, b.Source = name, p.fixed().Address
	s.balancers.Add(b.ID, &b)
	return nil
}

// RemoveBalancer undoes SetBalancer. Connect must follow.
func (s *Service) RemoveBalancer(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.balancers.Delete(id)
	s.ports.DeleteWhere(func(p *port) bool { return p.DeviceID == id && p.ProjectID == s.config.AdminProject })
}
