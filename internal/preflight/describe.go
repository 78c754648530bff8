package preflight

import (
	"cmp"
	"fmt"
	"strings"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// PlaintextWarning is the warning about an external etcd that has no TLS.
const PlaintextWarning = "flannel's etcd has no TLS, so anyone who can reach it can read and reroute the pods' network."

// describe adds to a create's plan what was chosen, and why.
func describe(op *operation.Operation, checked *Result, addons string) {
	file, choices := checked.File, op.Store.Cluster().Choices
	op.Plan.AddFact("Cloud", fmt.Sprintf("%s, as %s", checked.Project.Binding, checked.Project.Cloud.User.Name))
	op.Plan.AddFact(file.Release())
	for _, pool := range file.Pools() {
		if pool.MaxSize() > 0 {
			op.Plan.AddFact("Pool "+pool.Name, describePool(pool, choices))
		}
	}
	op.Plan.AddFact("Credential", checked.Identity.Mode+", "+checked.Identity.Why)
	op.Plan.AddFact("Network", describeNetwork(file.Cluster, choices))
	for _, network := range choices.Additional {
		op.Plan.AddFact("Further NIC", describeExisting(network))
	}
	DescribeEndpoint(op, choices)
	describeFlannel(op, file.Flannel)
	describeSSHKeys(op, file)
	if bastion := file.Access.Bastion; bastion.Host != "" {
		op.Plan.AddFact("Bastion", strings.TrimPrefix(bastion.User+"@"+bastion.Host, "@"))
	}
	if file.Proxy.URL != "" {
		op.Plan.AddFact("Proxy", file.Proxy.URL)
	}

	op.Plan.Warn(WarningsOf(file)...)
	op.Plan.Warn(checked.Project.Credentials.Warnings(checked.Identity)...)
	op.Plan.Warn(rollout.EndOfLifeWarnings(file.Cluster, op.Env.Time())...)
	switch {
	case choices.NoSecurityGroups:
		op.Plan.Warn("The nodes' network has no security groups, so anyone who can reach a node can reach all its ports.")
	case file.Access.AllowedCIDRs != nil:
		op.Plan.AddFact("Open to", plan.Words(file.Access.AllowedCIDRs))
	case choices.ExternalNetwork.ID == "":
		op.Plan.Warn("SSH and the API are open to every address that reaches the nodes' network. access.allowedCIDRs restricts that access.")
	default:
		op.Plan.Warn("SSH and the API are open to every address. access.allowedCIDRs restricts that access.")
	}
	if addons != "" {
		op.Plan.AddFact("Add-ons", addons)
	}
	if checked.Project.Cloud.Entry.Insecure() {
		op.Plan.Warn("clouds.yaml turns off verification of the cloud's certificates.")
	}
}

func describeSSHKeys(op *operation.Operation, file *clusterfile.Resolved) {
	for _, key := range file.Access.SSHKeys {
		text := clusterfile.DescribeSSHKey(key)
		// A key that no cluster file or clouds.yaml names has a source, but no line.
		if source := file.Problem("access.sshKeys", "", "").Position; file.Written("access.sshKeys") && source.Line == 0 {
			text += ", from " + source.File
		}
		op.Plan.AddFact("SSH key", text)
	}
	if len(file.Access.SSHKeys) == 0 {
		op.Plan.Warn("The cluster has none of your SSH keys, so `kcl recover` cannot rebuild its state. Set access.sshKeys, or run `kcl export` after you create the cluster.")
	}
}

// DescribeEndpoint adds to the plan how the API is reached, if the cluster has an endpoint.
func DescribeEndpoint(op *operation.Operation, choices state.Choices) {
	text := map[string]string{
		spec.EndpointOctavia:    "a load balancer (" + choices.BalancerProvider + ")",
		spec.EndpointKeepalived: "an address that keepalived moves between control-plane nodes",
		spec.EndpointNodes:      "each control-plane node's own address",
	}[choices.Endpoint]
	if text == "" {
		return
	}
	if choices.EndpointReason != "" {
		text += ", as " + choices.EndpointReason
	}
	op.Plan.AddFact("API behind", text)
	if choices.Endpoint == spec.EndpointNodes {
		op.Plan.Warn("No single API address survives the loss of a control-plane node. kcl and the nodes fail over by themselves, but you must choose another address; a kubeconfig has a context for each.")
	}
}

func describePool(pool spec.Pool, choices state.Choices) string {
	parts := []string{fmt.Sprintf("%d × %s", pool.Count, choices.Flavors[pool.Flavor].Name), choices.Images[pool.Image].Name}
	if pool.IsAutoscaled() {
		parts = append(parts, fmt.Sprintf("autoscaled from %d to %d", pool.Autoscale.Min, pool.Autoscale.Max))
	}
	if pool.BareMetal() {
		parts = append(parts, "bare metal")
	}
	chosen, zones := choices.Pools[pool.Name], choices.ZonesOf(pool)
	if len(zones) > 0 {
		parts = append(parts, "in "+plan.Words(zones))
	}
	if chosen.Spread && pool.MaxSize() > 1 {
		parts = append(parts, "spread over hosts")
	}
	if chosen.VolumeSize > 0 {
		volume := fmt.Sprintf("on %d GB volumes", chosen.VolumeSize)
		if pool.BootVolume.Size == 0 {
			volume += " as the flavor has no disk"
		}
		if len(zones) > 0 && choose.VolumeZone(spec.Node{Machine: pool.Machine, Zone: zones[0]}, choices) != zones[0] {
			volume += ", in Cinder's " + cmp.Or(pool.BootVolume.Zone, "default") + " zone"
		}
		parts = append(parts, volume)
	}
	return strings.Join(parts, ", ")
}

func describeNetwork(c *spec.Cluster, choices state.Choices) string {
	network := c.Network.Subnet.String()
	if choices.Existing != nil {
		network = describeExisting(*choices.Existing)
	}
	switch {
	case choices.ExternalNetwork.ID != "":
		return network + ", with a floating IP from " + choices.ExternalNetwork.Name
	case c.Access.Bastion.Host != "":
		return network + ", with no floating IP, through the bastion"
	}
	return network + ", with no floating IP, so this machine must reach it"
}

func describeExisting(network state.Network) string {
	if len(network.CIDRs) > 1 {
		return fmt.Sprintf("the existing %s (any of %d subnets)", network.Name, len(network.CIDRs))
	}
	return fmt.Sprintf("the existing %s (%s)", network.Name, plan.Words(network.CIDRs))
}

func describeFlannel(op *operation.Operation, f spec.Flannel) {
	where := "etcd"
	if f.HasExternalEtcd() {
		where = "the external etcd at " + strings.Join(f.EtcdEndpoints, ",")
	}
	op.Plan.AddFact("flannel", fmt.Sprintf("%s over %s, under %s in %s", f.Network, f.Backend, f.EtcdPrefix, where))
	if spec.Plaintext(f.EtcdEndpoints) {
		op.Plan.Warn(PlaintextWarning)
	}
}
