package octavia

import (
	"cmp"
	"encoding/json"
	"math"
	"net/netip"
	"slices"

	"example.com/kcl/internal/sandbox/api/rest"
)

type listener struct {
	common
	listenerSettings
	frontend
}

// frontend is what a listener cannot change.
type frontend struct {
	Protocol string `json:"protocol"`
	Port     int    `json:"protocol_port"`
}

// transport is what the listener's port is a port of.
func (f frontend) transport() string {
	if f.Protocol == "UDP" || f.Protocol == "SCTP" {
		return f.Protocol
	}
	return "TCP"
}

type listenerSettings struct {
	labels
	Description     string            `json:"description"`
	DefaultPoolID   *string           `json:"default_pool_id"`
	ConnectionLimit int               `json:"connection_limit"`
	AllowedCIDRs    []netip.Prefix    `json:"allowed_cidrs"`
	InsertHeaders   map[string]string `json:"insert_headers"`
	// The timeouts are in milliseconds.
	ClientTimeout  int `json:"timeout_client_data"`
	ConnectTimeout int `json:"timeout_member_connect"`
	MemberTimeout  int `json:"timeout_member_data"`
	InspectTimeout int `json:"timeout_tcp_inspect"`
}

type listenerInput struct {
	owner
	listenerSettings
	frontend
}

func newListenerInput() listenerInput {
	return listenerInput{listenerSettings: listenerSettings{
		labels: newLabels(), ConnectionLimit: -1, InsertHeaders: map[string]string{},
		ClientTimeout: 50000, ConnectTimeout: 5000, MemberTimeout: 50000,
	}}
}

// listenerService creates listeners.
type listenerService struct{ state *state }

func (s *listenerService) createListener(r *rest.Request, raw json.RawMessage) (row, error) {
	in := struct {
		listenerInput
		BalancerID string `json:"loadbalancer_id"`
	}{listenerInput: newListenerInput()}
	if err := decode(raw, &in, "loadbalancer_id", "protocol", "protocol_port"); err != nil {
		return nil, err
	}
	lb, err := s.state.mutableBalancer(r.Caller, in.BalancerID)
	if err != nil {
		return nil, err
	}
	return s.addListener(lb, in.listenerInput)
}

func (s *listenerService) addListener(lb *balancer, in listenerInput) (*listener, error) {
	l := &listener{common: lb.newPart(kindListener, nil), listenerSettings: in.listenerSettings, frontend: in.frontend}
	if err := cmp.Or(
		checkChoice("protocol", l.Protocol, "TCP", "UDP", "SCTP", "HTTP", "HTTPS", "TERMINATED_HTTPS", "PROMETHEUS"),
		checkRange("protocol_port", l.Port, 1, maxPort), s.state.config.Provider.checkProtocol(l.Protocol), l.checkSettings(s.state, &l.listenerSettings),
	); err != nil {
		return nil, err
	}
	if l.Protocol == "TERMINATED_HTTPS" {
		return nil, invalid("An SNI or default certificate container reference must be provided for TERMINATED_HTTPS protocol listeners.")
	}
	for _, other := range partsOf[*listener](s.state, lb) {
		if other.Port == l.Port && other.transport() == l.transport() {
			return nil, rest.Conflict("Another Listener on this Load Balancer is already using protocol %s and protocol_port %d", l.Protocol, l.Port)
		}
	}
	return l, s.state.add(l)
}

func (l *listener) checkSettings(s *state, in *listenerSettings) error {
	for _, allowed := range in.AllowedCIDRs {
		if !allowed.Addr().Is4() {
			return invalid("CIDR %s IP version incompatible with VIP %s IP version.", allowed, l.lb.Address)
		}
	}
	if len(in.InsertHeaders) > 0 && l.Protocol != "HTTP" {
		return rest.BadRequest("insert-headers is not a valid option for a %s protocol listener.", l.Protocol)
	}
	return cmp.Or(
		in.check(), checkText("description", in.Description), checkRange("connection_limit", in.ConnectionLimit, -1, math.MaxInt32),
		checkRange("timeout_client_data", in.ClientTimeout, 0, math.MaxInt32),
		checkRange("timeout_member_connect", in.ConnectTimeout, 0, math.MaxInt32),
		checkRange("timeout_member_data", in.MemberTimeout, 0, math.MaxInt32),
		checkRange("timeout_tcp_inspect", in.InspectTimeout, 0, math.MaxInt32),
		l.checkPool(s, in.DefaultPoolID), s.config.Provider.refuseOnOVN(len(in.AllowedCIDRs) > 0, "allowed_cidrs option"),
	)
}

func (l *listener) checkPool(s *state, id *string) error {
	if id == nil {
		return nil
	}
	for _, p := range partsOf[*pool](s, l.lb) {
		if p.ID == *id {
			return l.checkPoolProtocol(p.Protocol)
		}
	}
	return rest.NotFound("Pool %s not found.", *id)
}

func (l *listener) checkPoolProtocol(protocol string) error {
	fitting := map[string][]string{
		"TCP": {"TCP", "HTTP", "HTTPS", "PROXY", "PROXYV2"}, "UDP": {"UDP"}, "SCTP": {"SCTP"},
		"HTTP": {"HTTP", "PROXY", "PROXYV2"}, "HTTPS": {"HTTPS", "TCP", "PROXY", "PROXYV2"},
	}
	if !slices.Contains(fitting[l.Protocol], protocol) {
		return invalid("The pool protocol '%s' is invalid while the listener protocol is '%s'.", protocol, l.Protocol)
	}
	return nil
}

func (l *listener) update(s *state, raw json.RawMessage) error {
	return patch(&l.listenerSettings, raw, func(next *listenerSettings) error { return l.checkSettings(s, next) })
}

func (l *listener) related(s *state) rest.Object {
	return rest.Object{"loadbalancers": references(l.lb), "l7policies": references(s.policiesOf(l.ID)...)}
}

func (s *state) listenersOf(p *pool) []*listener {
	return where(s, func(l *listener) bool { return l.DefaultPoolID != nil && *l.DefaultPoolID == p.ID })
}
