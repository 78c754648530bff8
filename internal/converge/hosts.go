package converge

import (
	"cmp"
	"context"
	"strings"
	"time"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// DownloadTimeout is the time that a node gets for its downloads.
const DownloadTimeout = 25 * time.Minute

// Hosts adds the steps that work on nodes over SSH, and need no login to the cloud.
type Hosts struct {
	Graph   *engine.Graph
	Clients *connect.Clients
	Store   *state.Store
	Spec    *spec.Cluster
	// Nodes are the nodes that the graph works on, with the control plane first.
	Nodes []inventory.Node
}

// NewHosts starts an empty graph on the clients' nodes.
func NewHosts(clients *connect.Clients) Hosts {
	return Hosts{Graph: &engine.Graph{}, Clients: clients, Store: clients.Store, Spec: clients.Store.Cluster().Spec, Nodes: clients.Nodes}
}

// NodeStep adds a step on one node. Its ID is the kind and the node's name.
func (h Hosts) NodeStep(n inventory.Node, kind, title string, check engine.Check) *engine.Step {
	return h.Graph.Add(engine.Step{
		ID: kind + "/" + n.Name, Title: title, Phase: operation.PhaseFlannel, Node: n.Name, Check: check,
		Fix: "See `kcl logs " + n.Name + "`, then run the same command again.",
	})
}

// Sync adds a step that sends a node the files that it lacks.
func (h Hosts) Sync(n inventory.Node, kind, title string, files nodeconfig.Renderer) *engine.Step {
	return h.NodeStep(n, kind, title, FilesSynced(h.Clients, n, files))
}

// FilesSynced checks that a node has the files, which are rendered again at each check.
func FilesSynced(clients *connect.Clients, n inventory.Node, files nodeconfig.Renderer) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		wanted, err := keygen.Render(clients.Store, n, files)
		if err != nil {
			return engine.Verdict{}, err
		}
		return clients.SSH(n.Name).Files.Sync(ctx, wanted)
	}
}

// Secrets adds the step that sends a node all its files, including its keys and certificates.
func (h Hosts) Secrets(n inventory.Node) *engine.Step {
	return h.Sync(n, "secrets", "Secrets", nodeconfig.Files)
}

// Contact adds a step for each node that logs in and replaces the one-time host key.
// The first waits for the gateway's steps, and the others wait for the first.
func (h Hosts) Contact(servers, gateway []*engine.Step) (steps []*engine.Step) {
	advice := "access.allowedCIDRs includes this machine."
	switch {
	case h.Spec.Access.Bastion.Host != "":
		advice = "the bastion can reach the nodes, and that access.allowedCIDRs includes it."
	case h.Store.Cluster().Choices.ExternalNetwork.ID == "":
		advice = "this machine can reach the nodes' network; if it cannot, set access.bastion."
	}
	for i, n := range h.Nodes {
		step := h.NodeStep(n, "ssh", "SSH", h.Clients.SSH(n.Name).Keys.Contact(h.Store, n.Distro.SSHUnit)).After(servers[i]).After(gateway...)
		step.Timeout, step.Fix = n.BootTimeout(), "See `kcl logs "+n.Name+" --console`, and check that "+advice
		if n.BareMetal() {
			step.Fix = "Ask the cloud's operator whether the machine has booted and is on the nodes' network, and check that " + advice
		}
		steps = append(steps, step)
		gateway = steps[:1]
	}
	return steps
}

// Prepare gives each node its files and binaries. The control plane also waits for the cluster's addresses, which its certificates need next.
func (h Hosts) Prepare(contacted, addressed []*engine.Step) []orchestrator.Member {
	members := make([]orchestrator.Member, len(h.Nodes))
	for i, n := range h.Nodes {
		synced := engine.Sequence(disabledFeaturesRemoved(h.Clients.SSH(n.Name), n), FilesSynced(h.Clients, n, nodeconfig.EarlyFiles))
		files := h.NodeStep(n, "files", "Files", synced).After(contacted[i])
		members[i] = orchestrator.Member{Node: n, Prepared: h.Downloads(n).After(h.mounts(n, h.preBootstrap(n, files)))}
		if n.ControlPlane {
			members[i].Prepared.After(addressed...)
		}
	}
	return members
}

// disabledFeaturesRemoved checks that a node has nothing left of the features that are off. Removing them interrupts no workload.
func disabledFeaturesRemoved(ssh *node.Client, n inventory.Node) engine.Check {
	var checks []engine.Check
	for _, feature := range nodeconfig.Features(n) {
		if feature.Enabled || nodeconfig.HasUserFile(n, feature.Marker) {
			continue
		}
		checks = append(checks, engine.Once(FileAbsent(ssh, feature.Marker, "remove "+feature.Title, func(ctx context.Context) error {
			_, err := ssh.Sudo(ctx, "sh", "-ec", nodeconfig.RemovalScript(n, feature))
			return err
		})))
	}
	return engine.Sequence(checks...)
}

// FileAbsent checks that a node has no file at the path. If it has one, remove is the change that the summary names.
func FileAbsent(ssh *node.Client, path, summary string, remove func(context.Context) error) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		if has, err := ssh.Files.Has(ctx, path); err != nil || !has {
			return engine.Done(""), err
		}
		return engine.Change(summary, remove), nil
	}
}

// Downloads adds the step that is done when a node has downloaded its binaries.
func (h Hosts) Downloads(n inventory.Node) *engine.Step {
	ssh := h.Clients.SSH(n.Name)
	checks := []engine.Check{ssh.Units.Finished(nodeconfig.DownloadUnits(n)...)}
	for _, component := range nodeconfig.Components(n) {
		if component.Unverified() {
			checks = append(checks, sameHash(h.Store, ssh, n.Name, component))
		}
	}
	step := h.NodeStep(n, "downloads", "Downloads", engine.Sequence(checks...))
	step.Timeout = DownloadTimeout
	return step
}

// sameHash checks that a node got the same file as the first node, for a download that has no published checksum.
func sameHash(store *state.Store, ssh *node.Client, name string, component install.Component) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		out, err := ssh.Run(ctx, "sh", "-c", `[ ! -e "$0" ] || cat "$0"`, component.HashPath())
		hash := strings.TrimSpace(out)
		if err != nil || hash == "" {
			return engine.Done(""), err // A binary that came with the image has no hash.
		}
		if store.Cluster().Hashes[component.URL] == "" {
			err = store.Update(func(c *state.Cluster) { c.Hashes[component.URL] = cmp.Or(c.Hashes[component.URL], hash) })
		}
		if first := store.Cluster().Hashes[component.URL]; err == nil && hash != first {
			err = failure.New(failure.Failed, "%s got %s with SHA-256 %s, and the first node got %s", name, component.URL, hash, first).
				WithFix("Find out which hash is correct, and set components.%s.sha256.", component.Name)
		}
		return engine.Done(""), err
	}
}
