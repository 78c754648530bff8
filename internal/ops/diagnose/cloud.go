package diagnose

import (
	"context"
	"fmt"
	"strings"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/doctor"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
)

func (e *examination) credentialWorks(ctx context.Context) (string, error) {
	record := e.Store.Cluster()
	mode, saved := record.Choices.IdentityMode, record.Credential
	fix := fmt.Sprintf("Run `kcl rotate credential`, which makes a new one from your own login. "+
		"This one was deleted, or its user %s was deleted or disabled, or has lost a role.", saved.OwnerName)
	switch {
	case mode == spec.IdentityNone:
		return mode, nil
	case mode == spec.IdentitySupplied:
		fix = "Put a working login in the entry " + record.Spec.Identity.Credential + " of clouds.yaml, and run `kcl rotate credential`."
	case saved.ID == "":
		return "", doctor.Found("the cluster has no credential yet").WithFix(inventory.CreateAgain + ".")
	}
	err := e.project.Credentials.Try(ctx, record)
	if cloud.Status(err) == 0 || failure.Is(err, failure.Transient) {
		return mode, err
	}
	return "", doctor.Found("the cluster's credential (%s) is dead", mode).WithEvidence([]string{err.Error()}).WithFix("%s", fix)
}

// networkIsWhole plans the network phase of a create. What that saves stays in
// memory, since the state was opened for reading.
func (e *examination) networkIsWhole(ctx context.Context) (_ string, err error) {
	record, graph := e.Store.Cluster(), &engine.Graph{}
	c := infra.NewBuilder(graph, e.project.Inventory, e.Store, e.Clients.Nodes)
	c.Diagnosing = true
	c.Cloud.Inventory.Track(e.Store)
	if err := c.Cloud.Inventory.Identify(ctx); err != nil {
		return "", err
	}
	if n := c.Network(); n.Endpoint != nil && len(n.FloatingIP) > 0 && record.IsCreated() {
		step := graph.Add(engine.Step{ID: "endpoint", Title: "The cluster's address"}).After(n.FloatingIP...)
		step.Check = c.Cloud.MoveFloatingIP(engine.Input(step, *n.Endpoint), nil)
	}
	if e.planned, err = engine.Plan(ctx, graph); err != nil {
		return "", err
	}
	if todo := e.unsettled(false); len(todo) > 0 {
		return "", doctor.Found("the cluster's network is not as kcl makes it").WithEvidence(todo).WithFix("%s, which does that.", inventory.RepairCommand(e.Store.Cluster()))
	}
	e.networkMTU, err = e.project.NetworkMTU(ctx, resource.OwnerOf(record), record.Choices.Existing)
	return plan.Words(inventory.NodeCIDRs(record)), err
}

func (e *examination) rulesAreWhole(context.Context) (string, error) {
	if todo := e.unsettled(true); len(todo) > 0 {
		return "", doctor.Found("a security group rule was deleted or changed").WithEvidence(todo).WithFix("%s, which puts the rules back.", inventory.RepairCommand(e.Store.Cluster()))
	}
	return "", nil
}

// accessIsEnforced lists the foreign security group rules. It is a check of its own because an open port is
// the cause of no other finding, and so must not hide any.
func (e *examination) accessIsEnforced(ctx context.Context) (string, error) {
	found, err := infra.ForeignRules(ctx, e.project.Inventory, e.Store.Cluster())
	if err != nil || len(found) == 0 {
		return "", err
	}
	var lines []string
	var defeating []resource.ForeignRule
	for _, rule := range found {
		line := rule.String()
		if rule.DefeatsAccess {
			line, defeating = line+", which defeats access.allowedCIDRs", append(defeating, rule)
		}
		lines = append(lines, line)
	}
	if len(defeating) == 0 {
		return "kept: " + strings.Join(lines, "; "), nil
	}
	return "", doctor.Found("a foreign security group rule opens SSH or the API to addresses outside access.allowedCIDRs").WithEvidence(lines).
		WithFix("Run %s. If those addresses should have access, add them to access.allowedCIDRs and run `kcl apply` instead.", infra.ClosingCommands(defeating))
}

// unsettled says what a create would do to the rules, or to the rest of the network.
func (e *examination) unsettled(rules bool) (lines []string) {
	for _, step := range e.planned {
		// A lost owner tag harms nothing while the state has the resource's ID.
		if (step.Kind() == provision.SecurityRulesKind) != rules || step.ID == provision.OwnerTagsStep {
			continue
		}
		switch title := strings.TrimSpace(step.Title + " " + step.Node); step.Outlook {
		case engine.WillChange:
			lines = append(lines, title+": need to "+step.Message)
		case engine.WillWait:
			lines = append(lines, title+": need to wait for "+step.Message)
		}
	}
	return lines
}
