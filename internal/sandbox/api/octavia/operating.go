package octavia

// A row's operating_status, beside failed.
const (
	online    = "ONLINE"
	offline   = "OFFLINE"
	degraded  = "DEGRADED"
	noMonitor = "NO_MONITOR"
)

// viewService renders rows as the API shows them, with their operating status.
type viewService struct{ state *state }

func (s *viewService) operatingStatus(r row) string {
	if m, ok := r.(*member); ok {
		return s.memberStatus(m)
	}
	if r.base().Status == pendingCreate || !r.labelled().AdminStateUp {
		return offline
	}
	switch r := r.(type) {
	case *pool:
		return s.poolStatus(r)
	case *listener:
		return s.worstOf(where(s.state, func(p *pool) bool { return r.DefaultPoolID != nil && *r.DefaultPoolID == p.ID }))
	case *balancer:
		return s.worstOf(partsOf[*pool](s.state, r))
	}
	return online
}

func (s *viewService) memberStatus(m *member) string {
	switch {
	case !m.AdminStateUp:
		return offline
	case s.state.monitorOf(m.pool) == nil:
		return noMonitor
	case s.state.config.Health == nil, m.Status == pendingCreate, len(s.state.listenersOf(m.pool)) == 0:
		return offline // Nothing probes it.
	case s.state.config.Health.Healthy(m.ID):
		return online
	}
	return failed
}

func (s *viewService) poolStatus(p *pool) string {
	count := map[string]int{}
	for _, m := range inPool[*member](s.state, p) {
		count[s.memberStatus(m)]++
	}
	switch {
	case count[failed] == 0:
		return online
	case count[online] == 0:
		return failed
	}
	return degraded
}

func (s *viewService) worstOf(pools []*pool) string {
	worst := online
	for _, p := range pools {
		if status := s.poolStatus(p); status != online && worst != failed {
			worst = status
		}
	}
	return worst
}
