// Package converge builds the graph that brings a cluster to what its state describes.
// A create runs the whole graph. Operations on a running cluster run it, or parts of it, on some of the nodes.
package converge

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/preflight"
)

// Builder adds the steps on a cluster's nodes, and those that call the cloud.
type Builder struct {
	Hosts
	Infra infra.Builder
	// NodesOnly leaves out the add-ons, the API endpoint and the verify phase.
	NodesOnly bool
	// FormerSigningKeys holds the public keys that the control plane has just stopped signing tokens with.
	FormerSigningKeys string
	checked           *preflight.Result
}

// NewBuilder starts an empty graph on the clients' nodes.
func NewBuilder(checked *preflight.Result, clients *connect.Clients) Builder {
	h := NewHosts(clients)
	return Builder{Hosts: h, Infra: infra.NewBuilder(h.Graph, checked.Project.Inventory, h.Store, h.Nodes), checked: checked}
}

// AddAll adds every step of a create. A step starts when its own dependencies are done, not when the previous phase ends.
func (b Builder) AddAll() *engine.Graph {
	credential := b.checked.Project.Credentials.AddSteps(b.Graph, b.checked.Identity, b.Store)
	network := b.Infra.Network()
	// Servers wait for the routes, and so also for this cluster to be the only one of its name.
	network.Routed = append(network.Routed, b.Infra.ClaimName(network)...)
	b.addHosts(b.removeFormerVolumes(b.Contact(b.Infra.Servers(network, credential), network.FloatingIP)), network)
	return b.Graph
}

// AddHosts adds the steps of a create that work on the nodes themselves. Their servers must exist.
func (b Builder) AddHosts() {
	b.NodesOnly = true
	servers := b.Graph.Add(engine.Step{ID: "servers", Title: "Servers", Check: engine.Nothing})
	b.addHosts(b.Contact(slices.Repeat([]*engine.Step{servers}, len(b.Nodes)), nil), infra.NetworkSteps{})
}

func (b Builder) addHosts(contacted []*engine.Step, network infra.NetworkSteps) {
	restarted := b.RollingRestart(contacted, network.Addressed...)
	members := b.Prepare(restarted, network.Addressed)
	b.Flannel().start(members)
	b.installOrchestrator(members, network)
}

// installOrchestrator adds the phases from cluster to verify.
func (b Builder) installOrchestrator(members []orchestrator.Member, network infra.NetworkSteps) {
	installer := AddonInstaller(b.Graph, b.Clients, b.checked.Project, b.checked.Identity)
	installer.Manifests, installer.Charts, installer.Former = b.checked.Manifests, b.checked.Charts, b.checked.FormerInstalls(b.Store.Cluster())
	installer.FormerSigningKeys = b.FormerSigningKeys
	if !b.checked.KeepsAddons {
		installer.Removing = addons.Removing(b.Store.Cluster().Choices.Addons)
	}
	installed := b.Clients.Orchestrator.Install(b.Graph, orchestrator.Installation{Members: members, Addons: installer, NodesOnly: b.NodesOnly})
	hasSnapshots, work := nodeconfig.RuntimeFor(b.Spec).HasSnapshots, installed.Addons
	if hasSnapshots {
		work = append(work, b.snapshotTimers(installed.Ready)...)
	}
	for i, n := range b.Nodes {
		work = append(work, b.postBootstrap(n, installed.Ready[i]))
		if b.Clients.Orchestrator.StaticPods(n) != nil {
			// This timer renews the static pods' certificates. The file sync only enables it.
			renewal := b.NodeStep(n, "renewal", "Renewal of certificates", b.Clients.SSH(n.Name).Units.Running(kubeadm.RenewTimer))
			renewal.Phase, work = kube.PhaseCluster, append(work, renewal.After(installed.Ready[i]))
		}
	}
	if b.NodesOnly {
		return
	}
	work = append(work, b.agent(installed.Ready)...)
	if hasSnapshots {
		// The snapshot is taken before verify starts its pods, and copied while they run.
		checkpoint := b.Checkpoint()
		taken := checkpoint.Take().After(work...).After(b.SetUpCopies(installed.Ready)...)
		work = b.openEndpoint(network, append(work, taken))
		checkpoint.Copy().After(work...)
	} else {
		work = b.openEndpoint(network, work)
	}
	installed.Verify(connect.Verification{Clients: b.Clients}, work...)
}

// openEndpoint returns the steps after which the cluster's address reaches any control-plane node.
// Moving the address cuts kcl's connections, so it waits for all other work.
func (b Builder) openEndpoint(network infra.NetworkSteps, work []*engine.Step) []*engine.Step {
	work = slices.Concat(work, network.Rules)
	if network.Endpoint == nil {
		return work
	}
	step := b.Graph.Add(engine.Step{
		ID: "endpoint", Title: "The cluster's address", Phase: kube.PhaseAddons,
		Fix: "Check that the cloud lets traffic reach " + b.Spec.Name + "-api. Until the cluster's creation has succeeded, the same command moves the address back to the first node.",
	}).After(work...)
	port := engine.Input(step, *network.Endpoint)
	var checks []engine.Check
	if b.Nodes[0].RunsKeepalived() {
		for _, n := range b.Clients.ControlPlane() {
			checks = append(checks, engine.Once(b.Clients.SSH(n.Name).Units.Running(install.KeepalivedUnit)))
		}
		checks = append(checks, engine.Once(b.oneNodeHasVirtualIP))
	}
	if len(network.FloatingIP) > 0 {
		checks = append(checks, b.Infra.Cloud.MoveFloatingIP(b.Store.Cluster().Choices.Address.ID, port, b.Clients.Disconnect))
	}
	step.Check = engine.Sequence(append(checks, b.Clients.GatewayAnswers)...)
	return []*engine.Step{step}
}

// oneNodeHasVirtualIP also detects a cloud that drops VRRP, on which every node takes the address.
func (b Builder) oneNodeHasVirtualIP(ctx context.Context) (engine.Verdict, error) {
	address := b.Store.Cluster().VirtualIP.String()
	var holders []string
	for _, n := range b.Clients.ControlPlane() {
		out, err := b.Clients.SSH(n.Name).Sudo(ctx, "ip", "-o", "-4", "address", "show", "to", address)
		if err != nil {
			return engine.Verdict{}, err
		}
		if strings.Contains(out, address) {
			holders = append(holders, n.Name)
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
