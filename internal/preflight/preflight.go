// Package preflight checks a cluster file against this machine and the cloud before anything is changed.
// It reports all problems at once, and puts the file and the choices that it made in the cluster's state, in memory.
package preflight

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/helm"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/provision/choose"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Request is the file to check, and what the operation may do with it.
type Request struct {
	File *clusterfile.Resolved
	// Dir is the directory of the cluster file, if this run has read one.
	Dir string
	// Changing is set if the file may differ from the saved one, and RereadsFiles if the local files that it names may too.
	Changing, RereadsFiles bool
	// Prunes is set for the operation that deletes the volumes, objects and Helm releases that have left the file.
	Prunes bool
	// KeepsAddons is set for an operation that does not finish the removal of an add-on.
	KeepsAddons bool
}

// Result is what an operation's steps need from preflight, besides the state.
type Result struct {
	Request
	Project   *session.Project
	Identity  credential.Identity
	Manifests []kubeaddons.Manifest
	Charts    []helm.Chart
	// AgentBinary is the zero value for a cluster that has no agent.
	AgentBinary AgentBinary
	// Existing holds the cloud resources that the cluster has already.
	Existing resource.Resources
	// Limits are the project's quotas, and Quotas adds what the missing resources need of them.
	Limits, Quotas []resource.Quota
	// Phases are those that the operation runs.
	Phases []engine.Phase
	// KeyTime is how long a new cluster's keys took to generate.
	KeyTime time.Duration
}

// FormerInstalls returns the Helm releases and the objects that the operation removes.
func (r *Result) FormerInstalls(record state.Cluster) state.Installed {
	if !r.Prunes {
		return state.Installed{}
	}
	return kubeaddons.FormerInstalls(record.Installed, r.File.Addons.Charts, r.Manifests)
}

// ForChange checks a file for a cluster that exists. It leaves quotas to the caller, who knows which nodes are added.
func ForChange(ctx context.Context, op *operation.Operation, project *session.Project, existing resource.Resources, request Request) (*Result, error) {
	result := &Result{Request: request, Project: project, Existing: existing, Phases: operation.Phases()}
	c := checker{Result: result, op: op, env: op.Env, overQuota: true, found: findings{file: request.File}}
	return c.run(ctx)
}

// checker runs the checks that a create and a change have in common, and completes the result.
type checker struct {
	*Result
	op        *operation.Operation
	env       session.Env
	overQuota bool
	found     findings
	// addonsSummary says which add-ons are on, and why the others are not.
	addonsSummary string
}

// run asks the cloud and reads the local files. If it finds no problem, it puts the file and the choices in the state.
func (c *checker) run(ctx context.Context) (*Result, error) {
	file, record, found := c.File, c.op.Store.Cluster(), &c.found
	record.Choices.ScalingFromOne = c.Changing && record.Spec.ControlPlane.Count == 1
	record.Choices.EndpointIsUnproven = record.Choices.Endpoint == spec.EndpointOctavia && !record.VirtualIP.IsValid()
	chosen, err := choose.Resolve(ctx, c.Project.Inventory, file, record.Choices, c.Existing)
	if err != nil {
		return nil, err
	}
	c.op.Plan.Warn(chosen.Warnings...)
	found.refuseAll(chosen.Findings)
	found.refuseVolumeChanges(c.op.Store)
	c.Limits, c.Quotas = chosen.Quotas, infra.LayoutOf(file.Cluster, chosen.Choices).Needs(chosen.Quotas, c.Existing)
	if !c.overQuota {
		found.refuseOverQuota(c.Quotas, c.Phases)
	}

	reachesNodes := slices.Contains(c.Phases, operation.PhaseFlannel)
	sameIdentity := record.Choices.IdentityMode != "" && file.Identity == record.Spec.Identity
	password, passwordErr := proxyPassword(c.env, file.Proxy, record)
	inputs, inputsErr := ReadInputs(c.env, file, c.op.Store, reachesNodes, c.RereadsFiles)
	logins, loginsErr := registryLogins(c.env, file, record)
	ca, caErr := c.Project.Cloud.Entry.CA()
	var manifestsErr, chartsErr, identityErr, addonsErr error
	// No other operation may deploy a half-edited chart, or undo a rollback.
	if c.Prunes || !record.IsCreated() {
		c.Charts, chartsErr = ReadCharts(c.env, file, record)
	}
	c.Manifests, manifestsErr = ReadManifests(c.env, file, record)
	c.Identity, identityErr = c.chooseIdentity(ctx, record, sameIdentity)
	if identityErr == nil && file.Engine == spec.EngineKubernetes {
		chooser := addonChooser{checker: c, record: record, chosen: &chosen}
		c.addonsSummary, addonsErr = chooser.choose(ctx)
	}
	wanted := record
	wanted.Spec, wanted.Choices = file.Cluster, chosen.Choices
	agent, agentErr := c.checkAgent(ctx, wanted)
	err = cmp.Or(
		caErr, agentErr,
		found.collect("identity", identityErr),
		found.collect("addons", addonsErr),
		found.collect("addons.manifests", manifestsErr),
		found.collect("addons.charts", cmp.Or(chartsErr, findHelm(file, reachesNodes))),
		found.collect("registries", loginsErr),
		found.collect("files", inputsErr),
		found.collect("files", lintPools(file, chosen.Choices, inputs)),
		found.collect("proxy.user", passwordErr),
		found.collect("access.bastion", tryBastion(ctx, c.env, file.Access.Bastion, reachesNodes)),
		found.collect("flannel.etcdEndpoints", saveEtcdLogin(c.env, c.op, file)),
		found.err(),
	)
	if err != nil {
		return nil, err
	}

	chosen.FormerDNS = formerDNS(record, file.Cluster)
	chosen.Addons.CredentialTestDue = record.IsCreated() && (record.Choices.Addons.CredentialTestDue || credential.NeedsMoreServices(record, wanted))
	chosen.IdentityMode, chosen.ScalingFromOne, chosen.EndpointIsUnproven = c.Identity.Mode, false, false
	return c.Result, ReplaceFile(c.op.Store, func(r *state.Cluster) {
		inputs.save(r)
		if !sameIdentity {
			r.Credential = state.Credential{}
		}
		r.Spec, r.Choices, r.Cloud, r.Agent = file.Cluster, chosen.Choices, c.Project.Binding, agent
		r.ProxyPassword, r.RegistryLogins, r.SpecDir = password, logins, cmp.Or(c.Dir, r.SpecDir)
		// A different cacert in another member's clouds.yaml must not restart the services of a running cluster.
		if !r.IsCreated() {
			r.CloudCA = cmp.Or(ca, r.CloudCA)
		}
	})
}

func (c *checker) chooseIdentity(ctx context.Context, record state.Cluster, unchanged bool) (credential.Identity, error) {
	if !unchanged {
		return c.Project.Credentials.Resume(ctx, c.File.Identity, record)
	}
	identity, err := c.Project.Credentials.Resume(ctx, record.FrozenIdentity(), record)
	identity.Why = "as chosen before"
	return identity, err
}

// proxyPassword returns the password from the environment, or else the saved one.
func proxyPassword(env session.Env, proxy spec.Proxy, record state.Cluster) (string, error) {
	if proxy.URL == "" || proxy.User == "" {
		return "", nil
	}
	if password := cmp.Or(env.Getenv(spec.ProxyPasswordVariable), record.ProxyPassword); password != "" {
		return password, nil
	}
	return "", failure.New(failure.BadInput, "the proxy's password is not known").WithFix("Put it in %s.", spec.ProxyPasswordVariable)
}

// tryBastion logs in to the bastion, if there is one and the run needs it.
func tryBastion(ctx context.Context, env session.Env, settings spec.Bastion, reachesNodes bool) error {
	if settings.Host == "" || !reachesNodes {
		return nil
	}
	bastion := node.NewBastion(settings, env.Getenv, env.Log)
	defer bastion.Close()
	if err := bastion.Connect(ctx); err != nil && ctx.Err() == nil {
		return failure.New(failure.Refused, "%w", err)
	}
	return ctx.Err()
}

// ReplaceFile applies an edit that gives the state a new cluster file.
// For each server, it records what the old file put there and the new one must undo.
func ReplaceFile(store *state.Store, edit func(*state.Cluster)) error {
	type sent struct {
		held  bool
		files []bootstrap.File
	}
	before := map[string]sent{}
	for _, n := range inventory.Nodes(store) {
		if saved := n.Record(); saved.ServerID != "" || saved.OneTimeKey.Private != "" {
			before[n.Name] = sent{nodeconfig.WaitsForUserBootstrap(n), nodeconfig.RemovableFiles(n)}
		}
	}
	err := store.Update(edit)
	for _, n := range inventory.Nodes(store) {
		was, hasServer := before[n.Name]
		if !hasServer {
			continue
		}
		wanted := nodeconfig.WantedPaths(n)
		gone := slices.DeleteFunc(was.files, func(f bootstrap.File) bool { return wanted[f.Path] })
		if err != nil || len(gone) == 0 && (!was.held || nodeconfig.WaitsForUserBootstrap(n)) {
			continue
		}
		err = store.UpdateNode(n.Name, func(record *state.Node) {
			record.WaitsForBootstrap, record.Withdrawn = was.held, slices.Clone(record.Withdrawn)
			for _, f := range gone {
				record.Withdrawn = append(record.Withdrawn, state.SentFile{Path: f.Path, SHA256: f.Hash()})
			}
		})
	}
	return err
}

// formerDNS returns the DNS servers that kcl must take off the subnet.
func formerDNS(record state.Cluster, file *spec.Cluster) []netip.Addr {
	switch {
	case len(file.Network.DNS) > 0:
		return nil
	case len(record.Spec.Network.DNS) > 0:
		return record.Spec.Network.DNS
	}
	return record.Choices.FormerDNS
}
