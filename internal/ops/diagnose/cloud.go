package diagnose

import (
	"context"
	"fmt"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
)

// cloudProbes holds the probes of the cluster's cloud resources.
type cloudProbes struct {
	cluster *existing.Cluster
	project *session.Project
	// mtu and ruleDrift are set by the network probe. The probes that read them wait for that one.
	mtu       int
	ruleDrift []string
}

func (p *cloudProbes) credential(ctx context.Context) (string, error) {
	record := p.cluster.Store.Cluster()
	mode, saved := record.Choices.IdentityMode, record.Credential
	fix := fmt.Sprintf("Run `kcl rotate credential`, which creates a new one from your own login. "+
		"The current credential was deleted, or its user %s was deleted or disabled, or has lost a role.", saved.OwnerName)
	switch {
	case mode == spec.IdentityNone:
		return mode, nil
	case mode == spec.IdentitySupplied:
		fix = "Put a working login in the entry " + record.Spec.Identity.Credential + " of clouds.yaml, and run `kcl rotate credential`."
	case saved.ID == "":
		return "", doctor.Found("the cluster has no credential yet").WithFix(inventory.CreateAgain + ".")
	}
	err := p.project.Credentials.TryForAddons(ctx, record)
	if refusal := credential.Refusal(err); refusal != nil {
		if mode != spec.IdentitySupplied {
			fix = "Run `kcl rotate credential`, which creates one with the roles that you have now, and without access rules if a service refuses those."
		}
		return "", doctor.Found("%s refuses the cluster's credential (%s), which its add-ons use", refusal.Service, mode).
			WithEvidence([]string{refusal.Err.Error()}).WithFix("%s %s", fix, credential.AddonOffAdvice(refusal.Service))
	}
	if cloud.Status(err) == 0 || failure.Is(err, failure.Transient) {
		return mode, err
	}
	return "", doctor.Found("the cluster's credential (%s) no longer works", mode).WithEvidence([]string{err.Error()}).WithFix("%s", fix)
}

// network plans the network phase of a create. Whatever that records stays in
// memory, because the state was opened for reading.
func (p *cloudProbes) network(ctx context.Context) (string, error) {
	record, graph := p.cluster.Store.Cluster(), &engine.Graph{}
	builder := infra.NewBuilder(graph, p.project.Inventory, p.cluster.Store, p.cluster.Clients.Nodes)
	builder.Diagnosing = true
	p.project.Track(p.cluster.Store)
	if err := builder.Cloud.Inventory.Identify(ctx); err != nil {
		return "", err
	}
	if n := builder.Network(); n.Endpoint != nil && len(n.FloatingIP) > 0 && record.IsCreated() {
		step := graph.Add(engine.Step{ID: "endpoint", Title: "The cluster's address"}).After(n.FloatingIP...)
		step.Check = builder.Cloud.MoveFloatingIP(record.Choices.Address.ID, engine.Input(step, *n.Endpoint), nil)
	}
	planned, err := engine.Plan(ctx, graph)
	if err != nil {
		return "", err
	}
	var networkDrift []string
	if networkDrift, p.ruleDrift = describeDrift(planned); len(networkDrift) > 0 {
		return "", doctor.Found("the cluster's network has drifted").WithEvidence(networkDrift).WithFix("%s, which makes those changes.", inventory.RepairCommand(record))
	}
	p.mtu, err = p.project.NetworkMTU(ctx, resource.OwnerOf(record), record.Choices.Existing)
	return plan.Words(inventory.NodeCIDRs(record)), err
}

func (p *cloudProbes) securityGroups(context.Context) (string, error) {
	if len(p.ruleDrift) > 0 {
		return "", doctor.Found("a security group rule was deleted or changed").WithEvidence(p.ruleDrift).WithFix("%s, which restores the rules.", inventory.RepairCommand(p.cluster.Store.Cluster()))
	}
	return "", nil
}

// foreignRules lists the foreign security group rules. It is a check of its own because an open port is
// the cause of no other finding, and so must not hide any.
func (p *cloudProbes) foreignRules(ctx context.Context) (string, error) {
	found, err := infra.ForeignRules(ctx, p.project.Inventory, p.cluster.Store.Cluster())
	if err != nil || len(found) == 0 {
		return "", err
	}
	var lines []string
	var defeating []resource.ForeignRule
	for _, rule := range found {
		line := rule.String()
		if rule.DefeatsAccess {
			line, defeating = line+", which bypasses access.allowedCIDRs", append(defeating, rule)
		}
		lines = append(lines, line)
	}
	if len(defeating) == 0 {
		return "kept: " + strings.Join(lines, "; "), nil
	}
	return "", doctor.Found("a foreign security group rule opens SSH or the API to addresses outside access.allowedCIDRs").WithEvidence(lines).
		WithFix("Run %s. If those addresses should have access, add them to access.allowedCIDRs and run `kcl apply` instead.", infra.ClosingCommands(defeating))
}

// describeDrift says what a create would do to the security group rules, and to the rest of the network.
func describeDrift(planned []engine.Planned) (network, rules []string) {
	for _, step := range planned {
		verb, drifted := map[engine.Outlook]string{engine.WillChange: "need to", engine.WillWait: "need to wait for"}[step.Outlook]
		line := fmt.Sprintf("%s: %s %s", strings.TrimSpace(step.Title+" "+step.Node), verb, step.Message)
		switch {
		// A lost owner tag does no harm while the state has the resource's ID.
		case !drifted, step.ID == provision.OwnerTagsStep:
		case step.Kind() == provision.SecurityRulesKind:
			rules = append(rules, line)
		default:
			network = append(network, line)
		}
	}
	return network, rules
}
