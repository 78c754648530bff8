package lifecycle

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// floatingIPs gives the cluster its outside address, and its nodes theirs if they
// have any. The cluster's leads to the first node until the endpoint works, so
// that SSH waits for no load balancer, and can show why keepalived does not start.
func (c creation) floatingIPs(n networkSteps) (steps []*engine.Step) {
	record := c.store.Cluster()
	for i, m := range c.controlPlane() {
		if record.Choices.ExternalNetwork.ID == "" || i > 0 && record.Choices.Endpoint != spec.EndpointNodes {
			break
		}
		wanted := provision.FloatingIP{
			ExternalID: record.Choices.ExternalNetwork.ID, Port: n.ports[i][0],
			MayLeadToEndpoint: record.Choices.SharesAddress() && !c.direct && (record.Verified != "" || c.examines),
		}
		if record.Choices.Endpoint == spec.EndpointNodes && !m.isFirst() {
			wanted.Node = m.Name
		}
		ip := c.cloud.FloatingIP(wanted, n.routed...)
		if wanted.Node == "" && record.NodeIPs[m.Name].IsValid() {
			// The node inherits the cluster's address, and a port can have only one.
			ip.Step.After(teardown.Builder(c.cloud).RemoveNodeIP(m.Name))
		}
		ip.Then(func(address netip.Addr) error { return c.saveFloatingIP(wanted.Node, address) })
		steps = append(steps, ip.Step)
	}
	return steps
}

func (c creation) balancer(n networkSteps) engine.Out[provision.Port] {
	api := orchestratorOf(c.spec).api()
	wanted := provision.Balancer{
		Provider: c.store.Cluster().Choices.BalancerProvider, Allowed: c.spec.Access.AllowedCIDRs,
		Listeners: []provision.Listener{{Name: "the API", Port: api.port, HealthPath: api.healthPath}},
	}
	if len(n.floatingIP) > 0 {
		wanted.Listeners = append(wanted.Listeners, provision.Listener{Name: "SSH", Port: sshPort})
	} else {
		wanted.Address = c.store.Cluster().VirtualIP
	}
	for _, ports := range n.ports[:len(c.controlPlane())] {
		wanted.Members = append(wanted.Members, ports[0])
	}
	balancer := c.cloud.Balancer(wanted)
	// One that is broken loses the floating IP before it is replaced.
	balancer.Step.After(n.floatingIP...).After(n.routed...)
	return balancer
}

// openEndpoint returns the steps after which the cluster's address leads to any
// control-plane node. That cuts kcl's connections, so it waits for all other work.
func (c creation) openEndpoint(n networkSteps, work []*engine.Step) []*engine.Step {
	work = slices.Concat(work, n.rules)
	if n.endpoint == nil {
		return work
	}
	step := c.graph.Add(engine.Step{
		ID: "endpoint", Title: "The cluster's address", Phase: kube.PhaseAddons,
		Fix: "Check that the cloud lets traffic reach " + c.spec.Name + "-api. Until a create has passed, the same command leads the address back to the first node.",
	}).After(work...)
	port := engine.Input(step, *n.endpoint)
	var checks []engine.Check
	if c.machines[0].runsKeepalived() {
		for _, m := range c.controlPlane() {
			checks = append(checks, engine.Once(c.ssh[m.Name].Units.Running(install.KeepalivedUnit)))
		}
		checks = append(checks, engine.Once(c.oneHoldsTheAddress))
	}
	if len(n.floatingIP) > 0 {
		checks = append(checks, c.cloud.MoveFloatingIP(port, c.hangUp))
	}
	step.Check = engine.Sequence(append(checks, c.gatewayAnswers)...)
	return []*engine.Step{step}
}

// oneHoldsTheAddress also finds a cloud that drops VRRP, where every node takes it.
func (f *fleet) oneHoldsTheAddress(ctx context.Context) (engine.Verdict, error) {
	address := f.store.Cluster().VirtualIP.String()
	var holders []string
	for _, m := range f.controlPlane() {
		out, err := f.ssh[m.Name].Sudo(ctx, "ip", "-o", "-4", "address", "show", "to", address)
		if err != nil {
			return engine.Verdict{}, err
		}
		if strings.Contains(out, address) {
			holders = append(holders, m.Name)
		}
	}
	switch len(holders) {
	case 0:
		return engine.Wait("keepalived to give %s to a node", address), nil
	case 1:
		return engine.Done(holders[0]), nil
	}
	return engine.Wait("keepalived to agree, as %s all hold %s; on a cloud that drops VRRP, use `api.endpoint: nodes`", strings.Join(holders, ", "), address), nil
}

func (f *fleet) gatewayAnswers(ctx context.Context) (engine.Verdict, error) {
	err := f.gateway.Connect(ctx)
	if failure.Is(err, failure.Transient) {
		return engine.Wait("%v", err), nil
	}
	return engine.Done(f.store.Address().String()), err
}

// endpointRules let in what keeps the endpoint working.
func endpointRules(record state.Cluster, controlPlane *provision.Group) (rules []provision.Rule) {
	switch c := record.Spec; {
	case record.Choices.Endpoint == spec.EndpointKeepalived:
		return []provision.Rule{{Purpose: "keepalived", Protocol: install.VRRP, FromGroup: controlPlane}}
	case record.Choices.Endpoint == spec.EndpointOctavia && c.Access.AllowedCIDRs != nil:
		// Octavia takes further addresses in the subnet, and tells a member none of them.
		for _, from := range nodeRanges(record) {
			for _, port := range []int{orchestratorOf(c).api().port, sshPort} {
				rules = append(rules, provision.Rule{Purpose: "the load balancer", Protocol: "tcp", Port: port, FromCIDR: from})
			}
		}
	}
	return rules
}

func (c creation) saveFloatingIP(nodeName string, address netip.Addr) error {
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

func (c creation) saveVirtualIP(port provision.Port) error {
	if c.store.Cluster().VirtualIP == port.Address {
		return nil
	}
	return c.store.Update(func(c *state.Cluster) { c.VirtualIP = port.Address })
}
