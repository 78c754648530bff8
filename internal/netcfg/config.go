package netcfg

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/spec"
)

// Config is the network config that kcl writes, under flannel's own field names.
type Config struct {
	Network   string
	SubnetLen int
	Backend   struct{ Type string }
}

// NewConfig returns the config for the cluster file's settings. It always names the backend, because flannel otherwise falls back to
// udp.
func NewConfig(f spec.Flannel) Config {
	config := Config{Network: f.Network.String(), SubnetLen: f.SubnetLen}
	config.Backend.Type = f.Backend
	return config
}

// CheckedConfig returns a config that flannel accepts. If subnetLen is 0, flannel's default is used.
func CheckedConfig(network string, subnetLen int, backend string) (Config, error) {
	// flannel's other backends need settings of their own.
	backends := []string{spec.BackendVXLAN, spec.BackendHostGW, "wireguard", "ipip", "udp", "alloc"}
	if backend = strings.ToLower(backend); !slices.Contains(backends, backend) {
		return Config{}, failure.New(failure.BadInput, "kcl cannot seed the backend %q", backend).WithFix("Choose one of: %s.", strings.Join(backends, ", "))
	}
	if subnetLen < 0 {
		return Config{}, failure.New(failure.BadInput, "the subnet length is below zero").WithFix("Write a length like 24.")
	}
	config := Config{Network: network, SubnetLen: subnetLen}
	config.Backend.Type = backend
	meaning, err := Parse([]byte(config.String()))
	if err != nil {
		return Config{}, failure.New(failure.BadInput, "flannel would refuse this config: %w", err).
			WithFix("Use a network like 10.244.0.0/16, and a subnet length at least 2 above the network's and at most 30.")
	}
	config.Network, config.SubnetLen = meaning.Network.String(), int(meaning.SubnetLen)
	return config, nil
}

// String is the config as JSON.
func (c Config) String() string {
	text, _ := json.Marshal(c) // Strings and numbers always encode.
	return string(text)
}

// EffectiveConfig is a config as flannel reads it, with flannel's defaults filled in.
type EffectiveConfig struct {
	Network   netip.Prefix `json:"network,omitzero"`
	SubnetLen uint         `json:"subnetLen,omitzero"`
	SubnetMin netip.Addr   `json:"subnetMin,omitzero"`
	SubnetMax netip.Addr   `json:"subnetMax,omitzero"`
	Backend   string       `json:"backend"`
	// Other holds, as JSON, the further settings that are not at their defaults.
	Other map[string]string `json:"other,omitempty"`
}

// Parse reads a config by flannel's rules: names in any case, and unknown fields
// ignored. Of the IPv6 fields it checks only the network.
func Parse(text []byte) (EffectiveConfig, error) {
	raw := struct {
		EnableIPv4, EnableIPv6, EnableNFTables bool
		Network, IPv6Network                   string
		SubnetMin, SubnetMax                   netip.Addr
		SubnetLen                              uint
		Backend                                json.RawMessage
	}{EnableIPv4: true}
	if err := json.Unmarshal(text, &raw); err != nil {
		return EffectiveConfig{}, fmt.Errorf("it is not JSON of the right form: %w", err)
	}
	m := EffectiveConfig{Other: map[string]string{}}
	if err := m.readBackend(raw.Backend); err != nil {
		return EffectiveConfig{}, err
	}
	if raw.EnableNFTables {
		m.Other["EnableNFTables"] = "true"
	}
	if raw.EnableIPv6 {
		if network, err := netip.ParsePrefix(raw.IPv6Network); err != nil || !network.Addr().Is6() {
			return EffectiveConfig{}, errors.New("it enables IPv6, and has no IPv6Network")
		}
		m.Other["IPv6Network"] = fmt.Sprintf("%q", raw.IPv6Network)
	}
	if !raw.EnableIPv4 {
		m.Other["EnableIPv4"] = "false"
		return m, nil
	}
	network, err := netip.ParsePrefix(raw.Network)
	if err != nil || !network.Addr().Is4() || network.Bits() == 0 {
		return EffectiveConfig{}, fmt.Errorf("the network %q is not an IPv4 CIDR", raw.Network)
	}
	m.Network, m.SubnetLen, m.SubnetMin, m.SubnetMax = network.Masked(), raw.SubnetLen, raw.SubnetMin, raw.SubnetMax
	if err := m.resolveSubnetLen(); err != nil {
		return EffectiveConfig{}, err
	}
	return m, m.resolveBounds()
}

func (m *EffectiveConfig) readBackend(text json.RawMessage) error {
	if text == nil {
		m.Backend = "udp"
		return nil
	}
	var (
		backend  struct{ Type string }
		settings map[string]json.RawMessage
	)
	if err := cmp.Or(json.Unmarshal(text, &backend), json.Unmarshal(text, &settings)); err != nil || backend.Type == "" {
		return errors.New("its Backend has no Type")
	}
	m.Backend = strings.ToLower(backend.Type)
	// A backend ignores settings that it does not know. A nil list stands for a default that depends on the node.
	defaults, known := map[string]map[string][]string{
		spec.BackendVXLAN:  {"vni": {"1"}, "port": {"0", "8472"}, "mtu": nil, "gbp": {"false"}, "learning": {"false"}, "directrouting": {"false"}},
		spec.BackendHostGW: {},
		"alloc":            {},
		"ipip":             {"directrouting": {"false"}},
		"udp":              {"port": {"8285"}},
		"wireguard": {
			"listenport": {"51820"}, "listenportv6": {"51821"}, "mtu": nil, "psk": {`""`}, "persistentkeepaliveinterval": {"0"}, "mode": {`"separate"`},
		},
	}[m.Backend]
	for name, value := range settings {
		usual, read := defaults[strings.ToLower(name)]
		if strings.EqualFold(name, "type") || string(value) == "null" || known && !read || slices.Contains(usual, string(value)) {
			continue
		}
		m.Other["Backend."+name] = string(hidePSK(name, value))
	}
	return nil
}

func (m *EffectiveConfig) resolveSubnetLen() error {
	switch least := uint(m.Network.Bits() + 2); {
	case m.SubnetLen > 30:
		return fmt.Errorf("a /%d subnet is too small: the longest is /30", m.SubnetLen)
	case m.SubnetLen > 0 && m.SubnetLen < least:
		return fmt.Errorf("%s does not hold four /%d subnets", m.Network, m.SubnetLen)
	case least > 30:
		return fmt.Errorf("%s is too small: the longest network is /28", m.Network)
	case m.SubnetLen == 0:
		m.SubnetLen = max(24, least)
	}
	return nil
}

func (m *EffectiveConfig) resolveBounds() error {
	first, size := binary.BigEndian.Uint32(m.Network.Addr().AsSlice()), uint32(1)<<(32-m.SubnetLen)
	// flannel never hands out the first subnet.
	return cmp.Or(m.resolveBound("SubnetMin", &m.SubnetMin, first+size), m.resolveBound("SubnetMax", &m.SubnetMax, first+1<<(32-m.Network.Bits())-size))
}

func (m *EffectiveConfig) resolveBound(name string, bound *netip.Addr, usual uint32) error {
	switch {
	case !bound.IsValid() || *bound == netip.IPv4Unspecified():
		*bound = netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, usual)))
	case !m.Network.Contains(*bound):
		return fmt.Errorf("%s %s is outside %s", name, bound, m.Network)
	case netip.PrefixFrom(*bound, int(m.SubnetLen)).Masked().Addr() != *bound:
		return fmt.Errorf("%s %s does not start a /%d subnet", name, bound, m.SubnetLen)
	}
	return nil
}

// differences names the settings in which two configs differ.
func differences(a, b EffectiveConfig) (names []string) {
	sameSubnets := a.Network == b.Network && a.SubnetLen == b.SubnetLen
	differs := map[string]bool{
		"Network": a.Network != b.Network, "SubnetLen": a.SubnetLen != b.SubnetLen, "Backend": a.Backend != b.Backend,
		"SubnetMin": sameSubnets && a.SubnetMin != b.SubnetMin, "SubnetMax": sameSubnets && a.SubnetMax != b.SubnetMax,
	}
	for _, other := range []map[string]string{a.Other, b.Other} {
		for name := range other {
			differs[name] = a.Other[name] != b.Other[name]
		}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(differs)), func(name string) bool { return !differs[name] })
}

const hidden = `"(hidden)"`

func hidePSK(name string, value []byte) []byte {
	if strings.EqualFold(name, "psk") {
		return []byte(hidden)
	}
	return value
}

// Printable returns a config's text without the pre-shared key of the wireguard and ipsec backends.
func Printable(text []byte) string {
	return regexp.MustCompile(`(?i)("psk"\s*:\s*)"(\\.|[^"\\])*"?`).ReplaceAllString(string(text), "${1}"+hidden)
}
