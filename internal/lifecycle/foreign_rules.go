package lifecycle

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// foreignRules lists the security group rules that apply to the cluster, and that kcl did not create.
func foreignRules(ctx context.Context, project *resource.Inventory, record state.Cluster) ([]resource.ForeignRule, error) {
	access := resource.Access{SSHPort: sshPort, APIPort: orchestratorOf(record.Spec).api().port}
	if allowed := record.Spec.Access.AllowedCIDRs; allowed != nil {
		access.Allowed = slices.Concat(allowed, nodeRanges(record))
		if record.Spec.Flannel.Backend == spec.BackendHostGW {
			access.Allowed = append(access.Allowed, record.Spec.Flannel.Network)
		}
	}
	return project.ForeignRules(ctx, ownerOf(record), access)
}

// warnOfForeignRules lists them in the plan. It needs no request once the project has been surveyed.
func (o *Operation) warnOfForeignRules(ctx context.Context, project *resource.Inventory) error {
	found, err := foreignRules(ctx, project, o.store.Cluster())
	for _, rule := range found {
		text := "kcl keeps a rule that it did not create: " + rule.String() + "."
		if rule.DefeatsAccess {
			text += " It defeats access.allowedCIDRs. To close it, run " + closingCommands([]resource.ForeignRule{rule}) + "."
		}
		o.warn(text)
	}
	return err
}

// closingCommands leaves a foreign group's rules alone, since other servers may need them.
func closingCommands(rules []resource.ForeignRule) string {
	var commands []string
	add := func(command string) {
		if command = "`openstack " + command + "`"; !slices.Contains(commands, command) {
			commands = append(commands, command)
		}
	}
	for _, rule := range rules {
		if rule.PortIDs == nil {
			add("security group rule delete " + rule.ID)
		}
		for _, portID := range rule.PortIDs {
			add("port unset --security-group " + rule.GroupID + " " + portID)
		}
	}
	return strings.Join(commands, ", ")
}
