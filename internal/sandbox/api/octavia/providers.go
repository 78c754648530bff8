package octavia

import (
	"net/http"
	"slices"

	"example.com/kcl/internal/sandbox/api/neutron"
	"example.com/kcl/internal/sandbox/api/rest"
)

// Provider is the driver behind the API, which decides what a load balancer can do.
type Provider string

// The providers that are emulated.
const (
	Amphora Provider = "amphora"
	OVN     Provider = "ovn"
)

// names lists what the provider is enabled as.
func (p Provider) names() []string {
	if p == Amphora {
		return []string{string(p), "octavia"}
	}
	return []string{string(p)}
}

// providerNames lists the enabled providers.
func (c Config) providerNames() []string {
	if c.DeadAmphora && c.Provider != Amphora {
		return append(Amphora.names(), c.Provider.names()...)
	}
	return c.Provider.names()
}

func (s *Service) listProviders(*rest.Request) (rest.Reply, error) {
	return rest.OK(rest.Object{"providers": rest.Map(s.state.config.providerNames(), func(name string) rest.Object {
		return rest.Object{"name": name, "description": "The " + name + " driver."}
	})})
}

func (p Provider) vipPort(lb *balancer) neutron.VIPPort {
	if p == OVN {
		return neutron.VIPPort{ProjectID: lb.ProjectID, Name: "ovn-lb-vip-" + lb.ID}
	}
	return neutron.VIPPort{ProjectID: lb.ProjectID, Name: "octavia-lb-" + lb.ID, DeviceID: "lb-" + lb.ID, DeviceOwner: "Octavia"}
}

func (p Provider) unsupported(reason string) error {
	return rest.Errorf(http.StatusNotImplemented, "Provider '%s' does not support a requested option: %s", p, reason)
}

// refuseOnOVN returns a 501 if an option is in use that only Amphora has.
func (p Provider) refuseOnOVN(inUse bool, option string) error {
	if p == OVN && inUse {
		return p.unsupported("OVN provider does not support " + option)
	}
	return nil
}

func (p Provider) checkProtocol(protocol string) error {
	return p.refuseOnOVN(!slices.Contains([]string{"TCP", "UDP", "SCTP"}, protocol), protocol+" protocol")
}

// checkLonePool is for a call about a pool. In a fully populated create, Amphora forgets to check.
func (p Provider) checkLonePool(algorithm string) error {
	if p == Amphora && algorithm == "SOURCE_IP_PORT" {
		return p.unsupported("Amphora provider does not support SOURCE_IP_PORT algorithm.")
	}
	return nil
}

func (p Provider) checkAlgorithm(algorithm string) error {
	return p.refuseOnOVN(algorithm != "SOURCE_IP_PORT", algorithm+" algorithm")
}
