package infra

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// ForeignRules lists the security group rules that apply to the cluster, and that kcl did not create.
func ForeignRules(ctx context.Context, project *resource.Inventory, record state.Cluster) ([]resource.ForeignRule, error) {
	access := resource.Access{SSHPort: inventory.SSHPort, APIPort: nodeconfig.RuntimeFor(record.Spec).API.Port}
	if allowed := record.Spec.Access.AllowedCIDRs; allowed != nil {
		access.Allowed = slices.Concat(allowed, inventory.NodeCIDRs(record))
		if record.Spec.Flannel.Backend == spec.BackendHostGW {
			access.Allowed = append(access.Allowed, record.Spec.Flannel.Network)
		}
	}
	return project.ForeignRules(ctx, resource.OwnerOf(record), access)
}

// WarnOfForeignRules adds a warning for each to the plan. It makes no request once the project's resources are cached.
func WarnOfForeignRules(ctx context.Context, p *plan.Plan, record state.Cluster, project *resource.Inventory) error {
	found, err := ForeignRules(ctx, project, record)
	for _, rule := range found {
		text := "kcl keeps a rule that it did not create: " + rule.String() + "."
		if rule.DefeatsAccess {
			text += " It defeats access.allowedCIDRs. To close it, run " + ClosingCommands([]resource.ForeignRule{rule}) + "."
		}
		p.Warn(text)
	}
	return err
}

// ClosingCommands returns the openstack commands that remove the rules. A foreign security group is only detached, since other servers may need its rules.
func ClosingCommands(rules []resource.ForeignRule) string {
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
