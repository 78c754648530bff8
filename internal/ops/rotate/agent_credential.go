package rotate

import (
	"context"
	"fmt"

	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/credential"
	"example.com/kcl/internal/state"
)

// rotateAgentCredential replaces the credential of the cluster's agent, if it has one. The agent reads it from the state before each operation.
func rotateAgentCredential(ctx context.Context, t *maintenance.Task, opts Options) error {
	file, credentials := t.Store.Cluster().Spec, t.Project.Credentials
	if !file.HasAgent() {
		return nil
	}
	change := plan.Change{Sign: plan.Alters, Subject: "agent", Text: "gets a new application credential, with the permissions of " + t.Project.Cloud.User.Name}
	edit := func(c *state.Cluster) { credentials.RenewForAgent(c, opts.NoAccessRules) }
	if entry := file.Agent.Credential; entry != "" {
		supplied, err := credentials.SuppliedForAgent(ctx, entry)
		if err != nil {
			return err
		}
		change.Text, edit = "gets the credential that the entry "+entry+" has now; revoke the previous credential yourself", func(c *state.Cluster) { credential.GiveToAgent(c, supplied) }
	} else if err := credentials.CheckCanGiveToAgent(); err != nil {
		return err
	}
	if old := t.Store.Cluster().Agent.Credential; old.OwnerID != "" && old.OwnerID != t.Project.Cloud.User.ID {
		t.Plan.Warn(fmt.Sprintf("The agent's previous credential works until %s deletes it, with `openstack application credential delete %s`, or loses their roles.", old.OwnerName, old.ID))
	}
	t.Plan.AddChanges(change)
	t.Steps.Then(credentials.AgentStep(t.Store))
	return t.Store.Update(edit)
}
