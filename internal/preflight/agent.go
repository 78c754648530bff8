package preflight

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"sync"

	"golang.org/x/mod/semver"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/download"
	"example.com/kcl/internal/executable"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// AgentBinary is the binary that a run can give to the control plane's agents.
type AgentBinary struct {
	// Load reads it once. Its error says why this machine has none that fits.
	Load func() (executable.File, error)
	// Replaces is set if an agent that runs another binary gets this one. Otherwise only a node that has none does.
	Replaces bool
}

// ForAgent is ForChange for the agent, which changes only the sizes of pools. It takes every choice from the state, and reads no local file.
func ForAgent(ctx context.Context, store *state.Store, project *session.Project, existing resource.Resources, file *clusterfile.Resolved) (*Result, error) {
	result := &Result{
		Request: Request{File: file, KeepsAddons: true}, Project: project, Existing: existing,
		Identity: credential.Identity{Mode: spec.IdentityNone}, Limits: project.Quotas(ctx, store.Cluster().HasVolumes()),
	}
	return result, store.Update(func(c *state.Cluster) { c.Spec = file.Cluster })
}

// checkAgent finds the agent's binary, and checks that it can have a credential. wanted has the new file and choices.
// It returns the state's part for the agent.
func (c *checker) checkAgent(ctx context.Context, wanted state.Cluster) (state.Agent, error) {
	if !c.File.HasAgent() {
		if c.op.Store.Cluster().Spec.HasAgent() && wanted.IsCreated() {
			c.op.Plan.AddChanges(plan.Change{Sign: plan.Removes, Subject: "agent", Text: "removed from the control plane, and its credential revoked if it is this login's"})
		}
		return wanted.Agent, nil
	}
	// Only a run that has read the cluster file must be able to set the agent up.
	isRequired := c.Prunes || !wanted.IsCreated()
	err := cmp.Or(
		c.found.collect("components.kcl", c.findAgentBinary(ctx, wanted, isRequired)),
		c.found.collect("agent.credential", c.checkAgentLogin(ctx, &wanted, isRequired)),
	)
	return wanted.Agent, err
}

func (c *checker) findAgentBinary(ctx context.Context, wanted state.Cluster, isRequired bool) error {
	given, arch := c.File.Components.Kcl, cmp.Or(wanted.Choices.BuildOf(c.File.Pools()[0]).Image.Arch, "amd64")
	source := cmp.Or(given, "kcl's own executable")
	c.AgentBinary.Load = sync.OnceValues(func() (executable.File, error) {
		file, err := c.readAgentBinary(ctx)
		switch own := executable.Version(); {
		case err != nil:
		case file.Arch != arch:
			err = fmt.Errorf("it is for %s, and the control plane is %s", file.Arch, arch)
		case given != "" && semver.Compare(file.Version, own) < 0:
			err = fmt.Errorf("it is kcl %s, and would refuse the state that this kcl, %s, writes", file.Version, own)
		default:
			return file, nil
		}
		return file, failure.New(failure.Refused, "the agent cannot run %s: %w", source, err).
			WithFix("Set components.kcl to the path or URL of this kcl release for linux/%s.", arch)
	})
	// A download is not worth the time of every operation.
	if !isRequired && given != "" {
		if semver.Compare(executable.Version(), wanted.Agent.KclVersion) > 0 {
			c.op.Plan.Warn("This kcl is newer than the kcl that installed the agent, so the agent may do nothing until `kcl apply` updates it.")
		}
		return nil
	}
	file, err := c.AgentBinary.Load()
	if c.AgentBinary.Replaces = err == nil; err == nil {
		if isRequired {
			c.op.Plan.AddFact("Agent", fmt.Sprintf("kcl %s, from %s", file.Version, source))
		}
	} else if !isRequired {
		c.op.Plan.Warn(fmt.Sprintf("This run cannot update or install the agent, because %v. %s", err, failure.Describe(err).Fix))
		return nil
	}
	return err
}

func (c *checker) readAgentBinary(ctx context.Context) (executable.File, error) {
	switch given := c.File.Components.Kcl; {
	case given == "" && c.env.Executable != nil:
		return c.env.Executable(ctx)
	case given == "":
		return executable.Own(ctx)
	case download.IsURL(given):
		return executable.Read(ctx, given)
	default:
		location, err := c.File.Locate("components.kcl", given, c.env.Getenv)
		if err != nil {
			return executable.File{}, err
		}
		return executable.Read(ctx, location)
	}
}

// checkAgentLogin puts in the record where the agent logs in, and any credential that the user supplies.
func (c *checker) checkAgentLogin(ctx context.Context, record *state.Cluster, isRequired bool) (err error) {
	if !isRequired {
		return nil
	}
	credentials, agent := c.Project.Credentials, &record.Agent
	// Another member's clouds.yaml must not change the address in a running cluster.
	if agent.Keystone.AuthURL == "" || !record.IsCreated() {
		if agent.Keystone, err = credentials.PodKeystone(credential.Identity{}); err != nil {
			return failure.Refuse("Use an entry that needs no client certificate, or remove autoscale and autoRepair.", "the agent cannot log in: %w", err)
		}
	}
	host := cloud.Host(record.AgentAuthURL())
	if address, _ := netip.ParseAddr(host); address.IsLoopback() || host == "localhost" {
		return failure.Refuse("Set auth-url under addons.cloudConfig.Global to an address that the nodes reach.", "the agent cannot reach Keystone at %s", host)
	}
	entry := c.File.Agent.Credential
	if entry == "" {
		if agent.Credential.Mode == spec.IdentityAppCredential {
			return nil
		}
		return credentials.CheckCanGiveToAgent()
	}
	// `kcl rotate credential` reads the entry again. A colleague need not have it.
	if agent.Credential.Mode == spec.IdentitySupplied && entry == c.op.Store.Cluster().Spec.Agent.Credential && record.IsCreated() {
		return nil
	}
	supplied, err := credentials.SuppliedForAgent(ctx, entry)
	credential.GiveToAgent(record, supplied)
	return err
}
