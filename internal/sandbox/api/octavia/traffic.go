package octavia

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"strings"
	"time"

	"example.com/kcl/internal/sandbox/compute"
)

// enforce makes packets flow as they must once the pending change is complete.
func (s *taskService) enforce(lb *balancer) error {
	if s.state.config.Health == nil {
		return nil
	}
	if err := s.handOver(lb); err != nil {
		return err
	}
	return s.state.config.Network.Connect(context.Background())
}

func (s *taskService) handOver(lb *balancer) error {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if lb.Status == pendingDelete {
		s.state.config.Network.RemoveBalancer(lb.ID)
		return nil
	}
	described := compute.Balancer{ID: lb.ID, NetworkID: lb.NetworkID, Address: lb.Address, Proxy: s.state.config.Provider == Amphora}
	for _, l := range partsOf[*listener](s.state, lb) {
		if inService(lb) && inService(l) && l.transport() == "TCP" {
			described.Listeners = append(described.Listeners, s.describeListener(l))
		}
	}
	return s.state.config.Network.SetBalancer(described, lb.SubnetID)
}

func inService(r row) bool { return r.labelled().AdminStateUp && r.base().Status != pendingDelete }

func (s *taskService) describeListener(l *listener) compute.Listener {
	idle := min(cmp.Or(l.ClientTimeout, l.MemberTimeout), cmp.Or(l.MemberTimeout, l.ClientTimeout))
	described := compute.Listener{
		Port: uint16(l.Port), Allowed: slices.Clone(l.AllowedCIDRs),
		ConnectTimeout: time.Duration(l.ConnectTimeout) * time.Millisecond, IdleTimeout: time.Duration(idle) * time.Millisecond,
	}
	described.Members, described.Monitor = s.state.describePool(*cmp.Or(l.DefaultPoolID, new("")))
	if l.Protocol == "HTTP" {
		described.Routes = s.state.routesOf(l)
	}
	return described
}

// describePool returns nothing for a pool that does not exist or is out of service.
func (s *state) describePool(id string) (members []compute.Member, probes compute.Monitor) {
	found, _ := s.rows.Get(id)
	p, ok := found.(*pool)
	if !ok || !inService(p) {
		return nil, probes
	}
	for _, m := range inPool[*member](s, p) {
		if inService(m) && m.Address.Is4() {
			members = append(members, m.describe())
		}
	}
	if m := s.monitorOf(p); m != nil {
		probes = m.describe()
	}
	return members, probes
}

// monitorOf is nil for a pool that nothing watches.
func (s *state) monitorOf(p *pool) *monitor {
	if all := inPool[*monitor](s, p); len(all) > 0 && inService(all[0]) {
		return all[0]
	}
	return nil
}

func (m *member) describe() compute.Member {
	return compute.Member{
		ID: m.ID, Weight: m.Weight, Backup: m.Backup, Address: netip.AddrPortFrom(m.Address, uint16(m.Port)),
		Probed: netip.AddrPortFrom(*cmp.Or(m.MonitorAddress, &m.Address), uint16(*cmp.Or(m.MonitorPort, &m.Port))),
	}
}

func (m *monitor) describe() compute.Monitor {
	described := compute.Monitor{
		Delay: time.Duration(max(m.Delay, 1)) * time.Second, Timeout: time.Duration(max(m.Timeout, 1)) * time.Second,
		Rise: m.Retries, Fall: m.RetriesDown,
	}
	if m.speaksHTTP() {
		described.Scheme, described.Method, described.Path, described.Codes = strings.ToLower(m.Type), *m.Method, *m.Path, *m.Codes
	}
	return described
}
