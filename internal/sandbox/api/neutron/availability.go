package neutron

import "example.com/kcl/internal/sandbox/api/rest"

// listAvailabilities leaves out, like any list, what the policy hides: from a member, everything.
func (s *addressService) listAvailabilities(r *rest.Request) (rest.Reply, error) {
	wanted := r.URL.Query().Get("network_id")
	shown := s.state.networks.Where(func(n *network) bool { return r.Caller.Admin && (wanted == "" || wanted == n.ID) })
	return rest.OK(rest.Object{"network_ip_availabilities": rest.Map(shown, s.availability)})
}

func (s *addressService) showAvailability(r *rest.Request) (rest.Reply, error) {
	n, err := s.state.networks.find(r.Caller, r.PathValue("id"))
	if err != nil {
		return rest.Reply{}, err
	}
	if !r.Caller.Admin {
		// Neutron answers a read that its policy forbids as if there were nothing to read.
		return rest.Reply{}, rest.NotFound("The resource could not be found.")
	}
	return rest.OK(rest.Object{"network_ip_availability": s.availability(n)})
}

func (s *addressService) availability(n *network) rest.Object {
	var total, used int
	subnets := rest.Map(s.state.subnetsOf(n.ID), func(sub *subnet) rest.Object {
		size, taken := 0, len(s.taken(sub))
		for _, p := range sub.Pools {
			size += p.size()
		}
		total, used = total+size, used+taken
		return rest.Object{
			"subnet_id": sub.ID, "subnet_name": sub.Name, "cidr": sub.CIDR, "ip_version": sub.IPVersion, "total_ips": size, "used_ips": taken,
		}
	})
	return rest.Object{
		"network_id": n.ID, "network_name": n.Name, "project_id": n.ProjectID, "tenant_id": n.ProjectID,
		"total_ips": total, "used_ips": used, "subnet_ip_availability": subnets,
	}
}
