package lifecycle

import (
	"cmp"
	"fmt"
	"strings"

	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// describe puts what was chosen, and why, in the plan.
func (c *checked) describe(op *Operation) {
	file, choices := c.file, op.store.Cluster().Choices
	op.fact("Cloud", fmt.Sprintf("%s, as %s", c.site.binding, c.site.session.User.Name))
	op.fact(file.Release())
	for _, pool := range file.Pools() {
		if pool.Count > 0 {
			op.fact("Pool "+pool.Name, describePool(pool, choices))
		}
	}
	op.fact("Credential", c.identity.Mode+", "+c.identity.Why)
	op.fact("Network", describeNetwork(file.Cluster, choices))
	for _, network := range choices.Additional {
		op.fact("Further NIC", describeBorrowed(network))
	}
	describeEndpoint(op, choices)
	describeFlannel(op, file.Flannel)
	describeSSHKeys(op, file)
	if bastion := file.Access.Bastion; bastion.Host != "" {
		op.fact("Bastion", bastion.User+"@"+bastion.Host)
	}
	if file.Proxy.URL != "" {
		op.fact("Proxy", file.Proxy.URL)
	}

	op.warn(warningsOf(file)...)
	op.warn(endOfLifeWarnings(file.Cluster, op.env.now())...)
	switch {
	case choices.Unfiltered:
		op.warn("The nodes' network has no security groups, so whoever reaches a node reaches all its ports.")
	case file.Access.AllowedCIDRs != nil:
		op.fact("Open to", listed(file.Access.AllowedCIDRs))
	case choices.ExternalNetwork.ID == "":
		op.warn("SSH and the API are open to every address that reaches the nodes' network. access.allowedCIDRs narrows that.")
	default:
		op.warn("SSH and the API are open to every address. access.allowedCIDRs narrows that.")
	}
	if c.addonsTold != "" {
		op.fact("Add-ons", c.addonsTold)
	}
	if c.site.session.Entry.Insecure() {
		op.warn("clouds.yaml switches off the check of the cloud's certificates.")
	}
}

func describeSSHKeys(op *Operation, file *clusterfile.Resolved) {
	for _, key := range file.Access.SSHKeys {
		text := clusterfile.DescribeSSHKey(key)
		// A key that no cluster file or clouds.yaml names has a source, but no line.
		if source := file.Problem("access.sshKeys", "", "").Position; file.Written("access.sshKeys") && source.Line == 0 {
			text += ", from " + source.File
		}
		op.fact("SSH key", text)
	}
	if !op.Recoverable() {
		op.warn("The cluster has no SSH key of yours, so `kcl recover` cannot rebuild its state. Set access.sshKeys, or run `kcl export` after the create.")
	}
}

// Recoverable reports whether the cluster has a user's SSH key, which `kcl recover` needs.
func (o *Operation) Recoverable() bool { return len(o.store.Cluster().Spec.Access.SSHKeys) > 0 }

func describeEndpoint(op *Operation, choices state.Choices) {
	text := map[string]string{
		spec.EndpointOctavia:    "a load balancer (" + choices.BalancerProvider + ")",
		spec.EndpointKeepalived: "an address that keepalived moves between control-plane nodes",
		spec.EndpointNodes:      "each control-plane node's own address",
	}[choices.Endpoint]
	if text == "" {
		return
	}
	if choices.EndpointWhy != "" {
		text += ", as " + choices.EndpointWhy
	}
	op.fact("API behind", text)
	if choices.Endpoint == spec.EndpointNodes {
		op.warn("No one address outlives a control-plane node. kcl and the nodes fail over by themselves, but you must choose another address; a kubeconfig has a context for each.")
	}
}

func listed[T any](items []T) string { return strings.Trim(fmt.Sprint(items), "[]") }

func describePool(pool spec.Pool, choices state.Choices) string {
	parts := []string{fmt.Sprintf("%d × %s", pool.Count, choices.Flavors[pool.Flavor].Name), choices.Images[pool.Image].Name}
	if pool.BareMetal() {
		parts = append(parts, "bare metal")
	}
	chosen := choices.Pools[pool.Name]
	if len(pool.Zones) == 0 {
		pool.Zones = chosen.Zones
	}
	if len(pool.Zones) > 0 {
		parts = append(parts, "in "+listed(pool.Zones))
	}
	if chosen.Spread && pool.Count > 1 {
		parts = append(parts, "spread over hosts")
	}
	if chosen.VolumeSize > 0 {
		volume := fmt.Sprintf("on %d GB volumes", chosen.VolumeSize)
		if pool.BootVolume.Size == 0 {
			volume += " as the flavor has no disk"
		}
		if len(pool.Zones) > 0 && choose.VolumeZone(spec.Node{Machine: pool.Machine, Zone: pool.Zones[0]}, choices) != pool.Zones[0] {
			volume += ", in Cinder's " + cmp.Or(pool.BootVolume.Zone, "default") + " zone"
		}
		parts = append(parts, volume)
	}
	return strings.Join(parts, ", ")
}

func describeNetwork(c *spec.Cluster, choices state.Choices) string {
	network := c.Network.Subnet.String()
	if choices.Existing != nil {
		network = describeBorrowed(*choices.Existing)
	}
	switch {
	case choices.ExternalNetwork.ID != "":
		return network + ", with a floating IP from " + choices.ExternalNetwork.Name
	case c.Access.Bastion.Host != "":
		return network + ", with no floating IP, through the bastion"
	}
	return network + ", with no floating IP, so this machine must reach it"
}

func describeBorrowed(network state.Network) string {
	if len(network.Ranges) > 1 {
		return fmt.Sprintf("the existing %s (any of %d subnets)", network.Name, len(network.Ranges))
	}
	return fmt.Sprintf("the existing %s (%s)", network.Name, listed(network.Ranges))
}
