package infra

import (
	"maps"
	"net/netip"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// floatingIPs gives the cluster its outside address, and its nodes theirs if they
// have any. The cluster's leads to the first node until the endpoint works, so
// that SSH waits for no load balancer, and can show why keepalived does not start.
func (c Builder) floatingIPs(n NetworkSteps) (steps []*engine.Step) {
	record := c.store.Cluster()
	for i, m := range c.controlPlane() {
		if record.Choices.ExternalNetwork.ID == "" || i > 0 && record.Choices.Endpoint != spec.EndpointNodes {
			break
		}
		wanted := provision.FloatingIP{
			ExternalID: record.Choices.ExternalNetwork.ID, Port: n.ports[i][0],
			MayLeadToEndpoint: record.Choices.SharesAddress() && !c.Direct && (record.IsCreated() || c.Diagnosing),
		}
		if record.Choices.Endpoint == spec.EndpointNodes && !m.IsFirst() {
			wanted.Node = m.Name
		}
		ip := c.Cloud.FloatingIP(wanted, n.Routed...)
		if wanted.Node == "" && record.NodeIPs[m.Name].IsValid() {
			// The node inherits the cluster's address, and a port can have only one.
			ip.Step.After(teardown.Builder(c.Cloud).RemoveNodeIP(m.Name))
		}
		ip.Then(func(address netip.Addr) error { return c.saveFloatingIP(wanted.Node, address) })
		steps = append(steps, ip.Step)
	}
	return steps
}

func (c Builder) balancer(n NetworkSteps) engine.Out[provision.Port] {
	api := nodeconfig.RuntimeFor(c.spec).API()
	wanted := provision.Balancer{
		Provider: c.store.Cluster().Choices.BalancerProvider, Allowed: c.spec.Access.AllowedCIDRs,
		Listeners: []provision.Listener{{Name: "the API", Port: api.Port, HealthPath: api.HealthPath}},
	}
	if len(n.FloatingIP) > 0 {
		wanted.Listeners = append(wanted.Listeners, provision.Listener{Name: "SSH", Port: inventory.SSHPort})
	} else {
		wanted.Address = c.store.Cluster().VirtualIP
	}
	for _, ports := range n.ports[:len(c.controlPlane())] {
		wanted.Members = append(wanted.Members, ports[0])
	}
	balancer := c.Cloud.Balancer(wanted)
	// One that is broken loses the floating IP before it is replaced.
	balancer.Step.After(n.FloatingIP...).After(n.Routed...)
	return balancer
}

func (c Builder) saveFloatingIP(nodeName string, address netip.Addr) error {
	switch record := c.store.Cluster(); {
	case nodeName == "" && record.FloatingIP != address:
		return c.store.Update(func(c *state.Cluster) { c.FloatingIP = address })
	case nodeName != "" && record.NodeIPs[nodeName] != address:
		return c.store.Update(func(c *state.Cluster) {
			c.NodeIPs = maps.Collect(maps.All(c.NodeIPs))
			c.NodeIPs[nodeName] = address
		})
	}
	return nil
}

func (c Builder) saveVirtualIP(port provision.Port) error {
	if c.store.Cluster().VirtualIP == port.Address {
		return nil
	}
	return c.store.Update(func(c *state.Cluster) { c.VirtualIP = port.Address })
}
