package octavia

import (
	"cmp"
	"encoding/json"
	"math"
	"slices"
	"strings"

	"example.com/kcl/internal/sandbox/api/rest"
)

type monitor struct {
	common
	monitorSettings
	Type   string `json:"type"`
	PoolID string `json:"pool_id"`
}

type monitorSettings struct {
	labels
	// Delay and Timeout are in seconds.
	Delay       int `json:"delay"`
	Timeout     int `json:"timeout"`
	Retries     int `json:"max_retries"`
	RetriesDown int `json:"max_retries_down"`
	// These are nil unless the monitor speaks HTTP.
	Method *string `json:"http_method"`
	Path   *string `json:"url_path"`
	Codes  *string `json:"expected_codes"`
}

func (m *monitor) speaksHTTP() bool { return m.Type == "HTTP" || m.Type == "HTTPS" }

// monitorService creates health monitors.
type monitorService struct{ state *state }

func (s *monitorService) createMonitor(r *rest.Request, raw json.RawMessage) (row, error) {
	var given rest.Object
	if err := decode(raw, &given, "pool_id"); err != nil {
		return nil, err
	}
	id, _ := given["pool_id"].(string)
	p, err := s.state.mutablePool(r.Caller, id)
	if err != nil {
		return nil, err
	}
	return s.addMonitor(p, raw)
}

func (s *monitorService) addMonitor(p *pool, raw json.RawMessage) (*monitor, error) {
	in := struct {
		owner
		monitorSettings
		Type   string `json:"type"`
		PoolID string `json:"pool_id"`
	}{monitorSettings: monitorSettings{labels: newLabels(), RetriesDown: 3}}
	if err := decode(raw, &in, "type", "delay", "timeout", "max_retries"); err != nil {
		return nil, err
	}
	m := &monitor{common: p.lb.newPart(kindMonitor, p), monitorSettings: in.monitorSettings, Type: in.Type, PoolID: p.ID}
	if err := cmp.Or(m.checkType(s.state.config.Provider), m.complete(&m.monitorSettings)); err != nil {
		return nil, err
	}
	if len(inPool[*monitor](s.state, p)) > 0 {
		return nil, rest.Conflict("This pool already has a health monitor")
	}
	return m, s.state.add(m)
}

func (m *monitor) checkType(provider Provider) error {
	if err := checkChoice("type", m.Type, "HTTP", "HTTPS", "PING", "TCP", "TLS-HELLO", "UDP-CONNECT", "SCTP"); err != nil {
		return err
	}
	forDatagrams := []string{"UDP-CONNECT", "SCTP", "TCP", "HTTP"}
	switch datagrams := m.pool.Protocol == "UDP" || m.pool.Protocol == "SCTP"; {
	case datagrams && !slices.Contains(forDatagrams, m.Type):
		return invalid("The associated pool protocol is %s, so only a %s health monitor is supported.", m.pool.Protocol, strings.Join(forDatagrams, "/"))
	case !datagrams && (m.Type == "UDP-CONNECT" || m.Type == "SCTP"):
		return invalid("The %s type is only supported for pools of type UDP/SCTP.", m.Type)
	}
	return provider.refuseOnOVN(m.Type != "TCP" && m.Type != "UDP-CONNECT", m.Type+" health monitor type")
}

// complete checks settings, and fills in the defaults of the monitor's type.
func (m *monitor) complete(in *monitorSettings) error {
	for option, value := range map[string]*string{"http_method": in.Method, "url_path": in.Path, "expected_codes": in.Codes} {
		if value != nil && !m.speaksHTTP() {
			return rest.BadRequest("%s is not a valid option for health monitors of type %s", option, m.Type)
		}
	}
	if m.speaksHTTP() {
		in.Method, in.Path, in.Codes = cmp.Or(in.Method, new("GET")), cmp.Or(in.Path, new("/")), cmp.Or(in.Codes, new("200"))
		if !strings.HasPrefix(*in.Path, "/") {
			return invalidField("url_path", *in.Path, "Value must be a valid URL Path string")
		}
	}
	return cmp.Or(
		in.check(), checkRange("delay", in.Delay, 0, math.MaxInt32), checkRange("timeout", in.Timeout, 0, math.MaxInt32),
		checkRange("max_retries", in.Retries, 1, 10), checkRange("max_retries_down", in.RetriesDown, 1, 10),
	)
}

func (m *monitor) update(_ *state, raw json.RawMessage) error {
	return patch(&m.monitorSettings, raw, m.complete)
}

func (m *monitor) related(*state) rest.Object { return rest.Object{"pools": references(m.pool)} }
