package infra

import (
	"context"
	"maps"
	"math"
	"net/netip"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// firewalledPools lists the pools that have a security group for their firewall rules.
func firewalledPools(c *spec.Cluster) []spec.Pool {
	return slices.DeleteFunc(c.Pools(), func(p spec.Pool) bool { return len(p.Firewall) == 0 })
}

// firewallRules leaves out repeats, which Neutron refuses.
func firewallRules(firewall []spec.FirewallRule) (rules []provision.Rule) {
	for _, given := range firewall {
		first, last := given.Ports()
		if first == 1 && last == math.MaxUint16 {
			// Neutron stores this range as no range.
			first, last = 0, 0
		}
		for _, rule := range fromEach(given.From, provision.Rule{Purpose: resource.FirewallPurpose, Protocol: given.IPProtocol(), Port: first, LastPort: last}) {
			if !slices.Contains(rules, rule) {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

// firewalls adds the security group of each pool that has firewall rules, and returns the groups by pool.
func (b Builder) firewalls() (groups map[string]*provision.Group, rules []*engine.Step) {
	groups = map[string]*provision.Group{}
	for _, pool := range firewalledPools(b.spec) {
		group := b.Cloud.SecurityGroup(resource.FirewallGroup(pool.Name))
		group.Step.Reaches(state.FirewallRequested)
		if groups[pool.Name] = &group; !b.OnlyNodes {
			rules = append(rules, b.Cloud.SecurityRules(group, firewallRules(pool.Firewall)))
		}
	}
	return groups, rules
}

// withUserRules adds to a filter the firewall and the security groups that the cluster file gives a node.
func (b Builder) withUserRules(filter provision.Filter, n inventory.Node, firewalls map[string]*provision.Group) provision.Filter {
	filter.Firewall = firewalls[n.Pool]
	for _, name := range n.SecurityGroups {
		filter.UserGroups = append(filter.UserGroups, b.choices.SecurityGroups[name].ID)
	}
	return filter
}

// removeFormerFirewalls adds its step only in a cluster that has had a firewall.
func (b Builder) removeFormerFirewalls(firewalls map[string]*provision.Group, ports [][]engine.Out[provision.Port]) {
	if !b.store.Cluster().Reached(state.FirewallRequested) {
		return
	}
	step := b.Cloud.FormerFirewallsRemoved(slices.Collect(maps.Keys(firewalls)))
	for _, port := range slices.Concat(ports...) {
		step.After(port.Step)
	}
}

// workerIPs gives the workers that should have one a floating IP, and releases those of the others.
func (b Builder) workerIPs(nodes []inventory.Node, network NetworkSteps) {
	var without []string
	for i, n := range nodes {
		if n.FloatingIP {
			ip := b.Cloud.FloatingIP(provision.FloatingIP{Node: n.Name, ExternalID: b.choices.ExternalNetwork.ID, Port: network.ports[i][0]}, network.Routed...)
			ip.Step.Reaches(state.WorkerIPRequested)
			ip.Then(func(address netip.Addr) error { return b.saveFloatingIP(n.Name, address) })
		} else if !n.ControlPlane {
			without = append(without, n.Name)
		}
	}
	if !b.store.Cluster().Reached(state.WorkerIPRequested) {
		return
	}
	step := teardown.Builder(b.Cloud).RemoveWorkerIPs(without)
	step.Check = engine.Sequence(step.Check, func(context.Context) (engine.Verdict, error) {
		if !slices.ContainsFunc(without, func(name string) bool { return b.store.Cluster().NodeIPs[name].IsValid() }) {
			return engine.Done(""), nil
		}
		return engine.Done(""), b.store.Update(func(c *state.Cluster) {
			c.NodeIPs = maps.Clone(c.NodeIPs)
			maps.DeleteFunc(c.NodeIPs, func(name string, _ netip.Addr) bool { return slices.Contains(without, name) })
		})
	})
}
