package converge

import (
	"cmp"
	"context"
	"strings"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/state"
)

const DownloadTimeout = 25 * time.Minute

// ContactSteps reaches each node and replaces its one-time host key.
func ContactSteps(c Builder, servers []*engine.Step, way []*engine.Step) (steps []*engine.Step) {
	for i, m := range c.Nodes {
		step := c.NodeStep(m, "ssh", "SSH", c.Clients.SSH(m.Name).Keys.Contact(c.Store, m.Distro.SSHUnit)).After(servers[i]).After(way...)
		step.Timeout, step.Fix = m.BootTimeout(), contactAdvice(m, reachAdvice(c))
		steps = append(steps, step)
		way = steps[:1]
	}
	return steps
}

func reachAdvice(c Builder) string {
	switch {
	case c.Spec.Access.Bastion.Host != "":
		return "the bastion can reach the nodes, and that access.allowedCIDRs includes it."
	case c.Store.Cluster().Choices.ExternalNetwork.ID == "":
		return "this machine can reach the nodes' network; if it cannot, set access.bastion."
	}
	return "access.allowedCIDRs includes this machine."
}

// PrepareSteps gives each node its files and its programs. The control plane's
// certificates, which come next, need the cluster's addresses.
func PrepareSteps(c Builder, contacts, addressed []*engine.Step) []orchestrator.Member {
	members := make([]orchestrator.Member, len(c.Nodes))
	for i, m := range c.Nodes {
		files := c.Sync(m, "files", "Files", nodeconfig.EarlyFiles).After(contacts[i])
		files.Check = engine.Sequence(disabledFeaturesRemoved(c, m), files.Check)
		members[i] = orchestrator.Member{Node: m, Prepared: DownloadsStep(c, m).After(preBootstrap(c, m, files))}
		if m.ControlPlane {
			members[i].Prepared.After(addressed...)
		}
	}
	return members
}

func DownloadsStep(c Builder, m inventory.Node) *engine.Step {
	var unverified []engine.Check
	for _, component := range nodeconfig.Components(m) {
		if component.Unverified() {
			unverified = append(unverified, sameHash(c, m, component))
		}
	}
	checks := append([]engine.Check{c.Clients.SSH(m.Name).Units.Finished(nodeconfig.DownloadUnits(m)...)}, unverified...)
	step := c.NodeStep(m, "downloads", "Downloads", engine.Sequence(checks...))
	step.Timeout = DownloadTimeout
	return step
}

// sameHash holds every node to the first node's copy of a file for which no
// checksum is published.
func sameHash(c Builder, m inventory.Node, component install.Component) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		// A program that came with the image has no hash.
		out, err := c.Clients.SSH(m.Name).Run(ctx, "sh", "-c", `[ ! -e "$0" ] || cat "$0"`, component.HashPath())
		hash := strings.TrimSpace(out)
		if err == nil && hash != "" && c.Store.Cluster().Hashes[component.URL] == "" {
			err = c.Store.Update(func(c *state.Cluster) { c.Hashes[component.URL] = cmp.Or(c.Hashes[component.URL], hash) })
		}
		if first := c.Store.Cluster().Hashes[component.URL]; err == nil && hash != "" && hash != first {
			err = failure.New(failure.Failed, "%s got %s with SHA-256 %s, and the first node got %s", m.Name, component.URL, hash, first).
				WithFix("Find out which is right, and set components.%s.sha256.", component.Name)
		}
		return engine.Done(""), err
	}
}

// contactAdvice says where to look when a node does not answer.
func contactAdvice(m inventory.Node, reach string) string {
	if m.BareMetal() {
		return "Ask the cloud's operator whether the machine has booted and is on the nodes' network, and check that " + reach
	}
	return "See `kcl logs " + m.Name + " --console`, and check that " + reach
}

// disabledFeaturesRemoved checks that a node has nothing left of the features that are off. Removing them interrupts no workload.
func disabledFeaturesRemoved(c Builder, m inventory.Node) engine.Check {
	checks := []engine.Check{engine.Nothing}
	for _, feature := range nodeconfig.Features(m) {
		if feature.Enabled || nodeconfig.HasUserFile(m, feature.Marker) {
			continue
		}
		checks = append(checks, engine.Once(func(ctx context.Context) (engine.Verdict, error) {
			if has, err := c.Clients.SSH(m.Name).Files.Has(ctx, feature.Marker); err != nil || !has {
				return engine.Done(""), err
			}
			return engine.Change("remove "+feature.Title, func(ctx context.Context) error {
				_, err := c.Clients.SSH(m.Name).Sudo(ctx, "sh", "-ec", nodeconfig.RemovalScript(m, feature))
				return err
			}), nil
		}))
	}
	return engine.Sequence(checks...)
}

// renewalTimer starts a control-plane node's timer, which the file sync only enables.
func renewalTimer(c Builder, m inventory.Node) *engine.Step {
	step := c.NodeStep(m, "renewal", "Renewal of certificates", c.Clients.SSH(m.Name).Units.Running(kubeadm.RenewTimer))
	step.Phase = kube.PhaseCluster
	return step
}
