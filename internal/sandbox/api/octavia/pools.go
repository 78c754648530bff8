package octavia

import (
	"cmp"
	"encoding/json"

	"example.com/kcl/internal/sandbox/api/rest"
)

type pool struct {
	common
	poolSettings
	Protocol string `json:"protocol"`
}

type poolSettings struct {
	labels
	Description string       `json:"description"`
	Algorithm   string       `json:"lb_algorithm"`
	Persistence *persistence `json:"session_persistence"`
}

type persistence struct {
	Type       string  `json:"type"`
	CookieName *string `json:"cookie_name"`
}

type poolInput struct {
	owner
	poolSettings
	Protocol string `json:"protocol"`
}

func newPoolInput() poolInput { return poolInput{poolSettings: poolSettings{labels: newLabels()}} }

// poolService creates pools.
type poolService struct{ state *state }

func (s *poolService) createPool(r *rest.Request, raw json.RawMessage) (row, error) {
	in := struct {
		poolInput
		BalancerID string `json:"loadbalancer_id"`
		ListenerID string `json:"listener_id"`
	}{poolInput: newPoolInput()}
	err := decode(raw, &in, "protocol", "lb_algorithm")
	switch err := cmp.Or(err, s.state.config.Provider.checkLonePool(in.Algorithm)); {
	case err != nil:
		return nil, err
	case in.ListenerID != "":
		return s.addDefaultPool(r.Caller, in.ListenerID, in.poolInput)
	case in.BalancerID == "":
		return nil, invalid("Must provide at least one of: loadbalancer_id, listener_id")
	}
	lb, err := s.state.mutableBalancer(r.Caller, in.BalancerID)
	if err != nil {
		return nil, err
	}
	return s.addPool(lb, in.poolInput)
}

func (s *poolService) addDefaultPool(caller rest.Caller, listenerID string, in poolInput) (*pool, error) {
	l, err := find[*listener](s.state, caller, kindListener, listenerID)
	if err != nil {
		return nil, err
	}
	if l.DefaultPoolID != nil {
		return nil, rest.Conflict("This listener already has a default pool")
	}
	if err := cmp.Or(l.checkPoolProtocol(in.Protocol), l.lb.checkMutable()); err != nil {
		return nil, err
	}
	p, err := s.addPool(l.lb, in)
	if err != nil {
		return nil, err
	}
	l.DefaultPoolID, l.Status = new(p.ID), pendingUpdate
	return p, nil
}

func (s *poolService) addPool(lb *balancer, in poolInput) (*pool, error) {
	if err := cmp.Or(
		checkChoice("protocol", in.Protocol, "TCP", "UDP", "SCTP", "HTTP", "HTTPS", "PROXY", "PROXYV2"),
		s.state.config.Provider.checkProtocol(in.Protocol), s.state.config.Provider.checkPool(&in.poolSettings),
	); err != nil {
		return nil, err
	}
	p := &pool{common: lb.newPart(kindPool, nil), poolSettings: in.poolSettings, Protocol: in.Protocol}
	return p, s.state.add(p)
}

func (p Provider) checkPool(in *poolSettings) error {
	sticky := cmp.Or(in.Persistence, &persistence{Type: "SOURCE_IP"}).Type
	return cmp.Or(
		in.check(), checkText("description", in.Description),
		checkChoice("lb_algorithm", in.Algorithm, "ROUND_ROBIN", "LEAST_CONNECTIONS", "SOURCE_IP", "SOURCE_IP_PORT"),
		checkChoice("type", sticky, "SOURCE_IP", "HTTP_COOKIE", "APP_COOKIE"),
		p.checkAlgorithm(in.Algorithm), p.refuseOnOVN(sticky != "SOURCE_IP", sticky+" session persistence"),
	)
}

func (p *pool) update(s *state, raw json.RawMessage) error {
	return patch(&p.poolSettings, raw, func(in *poolSettings) error {
		return cmp.Or(s.config.Provider.checkPool(in), s.config.Provider.checkLonePool(in.Algorithm))
	})
}

func (p *pool) related(s *state) rest.Object {
	related := rest.Object{
		"loadbalancers": references(p.lb), "listeners": references(s.listenersOf(p)...),
		"members": references(inPool[*member](s, p)...),
	}
	for _, m := range inPool[*monitor](s, p) {
		related["healthmonitor_id"] = m.ID
	}
	return related
}

// mutablePool returns the pool that a new member or monitor is for.
func (s *state) mutablePool(caller rest.Caller, id string) (*pool, error) {
	p, err := find[*pool](s, caller, kindPool, id)
	if err != nil {
		return nil, err
	}
	return p, p.lb.checkMutable()
}
