package lifecycle

import (
	"cmp"
	"context"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/state"
)

const downloadTimeout = 25 * time.Minute

func (c creation) nodeStep(m machine, kind, title string, check engine.Check) *engine.Step {
	return c.graph.Add(engine.Step{
		ID: kind + "/" + m.Name, Title: title, Phase: phaseFlannel, Node: m.Name, Check: check,
		Fix: "See `kcl logs " + m.Name + "`, then run the same command again.",
	})
}

// contact reaches each node and replaces its one-time host key.
func (c creation) contact(servers []*engine.Step, way []*engine.Step) (steps []*engine.Step) {
	for i, m := range c.machines {
		step := c.nodeStep(m, "ssh", "SSH", c.ssh[m.Name].Keys.Contact(c.store, m.os.SSHUnit)).After(servers[i]).After(way...)
		step.Timeout, step.Fix = m.bootTimeout(), m.contactAdvice(c.reachAdvice())
		steps = append(steps, step)
		way = steps[:1]
	}
	return steps
}

func (c creation) reachAdvice() string {
	switch {
	case c.spec.Access.Bastion.Host != "":
		return "the bastion can reach the nodes, and that access.allowedCIDRs includes it."
	case c.store.Cluster().Choices.ExternalNetwork.ID == "":
		return "this machine can reach the nodes' network; if it cannot, set access.bastion."
	}
	return "access.allowedCIDRs includes this machine."
}

// prepare gives each node its files and its programs. The control plane's
// certificates, which come next, need the cluster's addresses.
func (c creation) prepare(contacts, addressed []*engine.Step) []member {
	members := make([]member, len(c.machines))
	for i, m := range c.machines {
		files := c.sync(m, "files", "Files", m.earlyBootstrap).After(contacts[i])
		files.Check = engine.Sequence(c.disabledFeaturesRemoved(m), files.Check)
		members[i] = member{machine: m, prepared: c.downloads(m).After(c.preBootstrap(m, files))}
		if m.ControlPlane {
			members[i].prepared.After(addressed...)
		}
	}
	return members
}

func (c creation) sync(m machine, kind, title string, config func() (bootstrap.Config, error)) *engine.Step {
	return c.nodeStep(m, kind, title, c.synced(m, config))
}

func (f *fleet) synced(m machine, config func() (bootstrap.Config, error)) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		wanted, err := config()
		if err != nil {
			return engine.Verdict{}, err
		}
		return f.ssh[m.Name].Files.Sync(ctx, wanted)
	}
}

func (m machine) downloadUnits() []string {
	units := []string{install.PrepareUnit, install.PackagesUnit}
	for _, component := range m.components() {
		units = append(units, component.Unit())
	}
	// The file sync only enables these, so on a node that has booted already they are started along with the downloads.
	return append(units, m.featureBootstrap().Enabled()...)
}

func (c creation) downloads(m machine) *engine.Step {
	var unverified []engine.Check
	for _, component := range m.components() {
		if component.Unverified() {
			unverified = append(unverified, c.sameHash(m, component))
		}
	}
	checks := append([]engine.Check{c.ssh[m.Name].Units.Finished(m.downloadUnits()...)}, unverified...)
	step := c.nodeStep(m, "downloads", "Downloads", engine.Sequence(checks...))
	step.Timeout = downloadTimeout
	return step
}

// sameHash holds every node to the first node's copy of a file for which no
// checksum is published.
func (c creation) sameHash(m machine, component install.Component) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) {
		// A program that came with the image has no hash.
		out, err := c.ssh[m.Name].Run(ctx, "sh", "-c", `[ ! -e "$0" ] || cat "$0"`, component.HashPath())
		hash := strings.TrimSpace(out)
		if err == nil && hash != "" && c.store.Cluster().Hashes[component.URL] == "" {
			err = c.store.Update(func(c *state.Cluster) { c.Hashes[component.URL] = cmp.Or(c.Hashes[component.URL], hash) })
		}
		if first := c.store.Cluster().Hashes[component.URL]; err == nil && hash != "" && hash != first {
			err = failure.New(failure.Failed, "%s got %s with SHA-256 %s, and the first node got %s", m.Name, component.URL, hash, first).
				WithFix("Find out which is right, and set components.%s.sha256.", component.Name)
		}
		return engine.Done(""), err
	}
}
