package octavia

import (
	"encoding/json"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
)

// populate adds the listeners and pools of a fully populated create.
func (s *balancerService) populate(caller rest.Caller, lb *balancer, in balancerInput) error {
	type nestedListener struct {
		listenerInput
		DefaultPool json.RawMessage `json:"default_pool"`
	}
	listeners, pools := make([]nestedListener, len(in.Listeners)), in.Pools
	poolNames := make([]string, len(in.Listeners))
	for i, raw := range in.Listeners {
		l := &listeners[i]
		l.listenerInput = newListenerInput()
		if err := decode(raw, l, "protocol", "protocol_port"); err != nil {
			return err
		}
		name, defined, err := peekPool(l.DefaultPool)
		if err != nil {
			return err
		}
		if poolNames[i] = name; defined {
			pools = append(pools, l.DefaultPool)
		}
	}
	for _, raw := range pools {
		if err := s.populatePool(caller, lb, raw); err != nil {
			return err
		}
	}
	for i, l := range listeners {
		if name := poolNames[i]; name != "" {
			p := s.state.poolNamed(lb, name)
			if p == nil {
				return invalid("Pool '%s' was referenced but no full definition was found.", name)
			}
			l.DefaultPoolID = new(p.ID)
		}
		if _, err := s.listeners.addListener(lb, l.listenerInput); err != nil {
			return err
		}
	}
	return nil
}

// peekPool tells a listener's definition of its default pool from a reference, which has only a name.
func peekPool(raw json.RawMessage) (name string, defined bool, err error) {
	if raw == nil {
		return "", false, nil
	}
	var given rest.Object
	if err := decode(raw, &given); err != nil || given == nil {
		return "", false, err
	}
	if name, _ = given["name"].(string); name == "" {
		return "", false, invalid("Pools must be named when creating a fully populated loadbalancer.")
	}
	return name, len(given) > 1, nil
}

func (s *state) poolNamed(lb *balancer, name string) *pool {
	pools := partsOf[*pool](s, lb)
	if at := slices.IndexFunc(pools, func(p *pool) bool { return p.Name == name }); at >= 0 {
		return pools[at]
	}
	return nil
}

func (s *balancerService) populatePool(caller rest.Caller, lb *balancer, raw json.RawMessage) error {
	in := struct {
		poolInput
		Members []json.RawMessage `json:"members"`
		Monitor *json.RawMessage  `json:"healthmonitor"`
	}{poolInput: newPoolInput()}
	switch err := decode(raw, &in); {
	case err != nil:
		return err
	case s.state.poolNamed(lb, in.Name) != nil:
		return invalid("Pool names must be unique when creating a fully populated loadbalancer.")
	case in.Protocol == "":
		return invalid("Pool definition for '%s' missing required attribute: protocol", in.Name)
	case in.Algorithm == "":
		return invalid("Pool definition for '%s' missing required attribute: lb_algorithm", in.Name)
	}
	p, err := s.pools.addPool(lb, in.poolInput)
	if err != nil {
		return err
	}
	for _, raw := range in.Members {
		if _, err := s.members.addMember(caller, p, raw); err != nil {
			return err
		}
	}
	if in.Monitor != nil {
		_, err = s.monitors.addMonitor(p, *in.Monitor)
	}
	return err
}

// expand shows a load balancer's parts in full, as only the answer to its create does.
func (s *viewService) expand(lb *balancer, view rest.Object) {
	view["listeners"] = rest.Map(partsOf[*listener](s.state, lb), func(l *listener) rest.Object { return s.view(l) })
	view["pools"] = rest.Map(partsOf[*pool](s.state, lb), func(p *pool) rest.Object {
		full := s.view(p)
		full["members"] = rest.Map(inPool[*member](s.state, p), func(m *member) rest.Object { return s.view(m) })
		// This repeats a fault of Octavia: the answer never shows the monitor that was made.
		full["healthmonitor"] = nil
		delete(full, "healthmonitor_id")
		delete(full, "loadbalancers")
		return full
	})
}
