package converge

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/spec"
)

const (
	// unitsTimeout is for all that a custom step does but the user's commands.
	unitsTimeout = 15 * time.Minute
	// slowestUpload, in bytes a second, is shared by all nodes.
	slowestUpload = 256 << 10
)

// preBootstrap returns the step after which kcl may install its programs.
func preBootstrap(c Builder, m inventory.Node, files *engine.Step) *engine.Step {
	size := 0
	for _, f := range nodeconfig.UserFiles(m) {
		size += len(f.Content)
	}
	files.Timeout += time.Duration(size*len(c.Nodes)/slowestUpload) * time.Second
	checks, timeout := PreBootstrapChecks(c, m)
	if len(checks) == 0 {
		return files
	}
	step := c.NodeStep(m, "pre-bootstrap", "Your own set-up", engine.Sequence(checks...)).After(files)
	step.Timeout = timeout
	return step
}

// PreBootstrapChecks put the user's files, commands and units in force, once the node has the files. They may take that long.
func PreBootstrapChecks(c Builder, m inventory.Node) ([]engine.Check, time.Duration) {
	ssh, version := c.Clients.SSH(m.Name), sha256.New()
	for _, f := range nodeconfig.UserFiles(m) {
		fmt.Fprintln(version, f.Path, f.Mode, f.Hash())
	}
	var checks []engine.Check
	if withdrawn := nodeconfig.WithdrawnFiles(m); len(withdrawn) > 0 {
		checks = append(checks, ssh.Custom.Withdraw(withdrawn))
	}
	if nodeconfig.PlacedFiles(m).Owns(bootstrap.FilesUnit) {
		checks = append(checks, ssh.Once("files", fmt.Sprintf("%x", version.Sum(nil)), "put the files in place", func(ctx context.Context) error {
			return ssh.Units.Rerun(ctx, bootstrap.FilesUnit)
		}))
	}
	commands, timeout := userCommands(c, m, "pre", m.PreBootstrap)
	checks = append(checks, commands...)
	if nodeconfig.WaitsForUserBootstrap(m) {
		units, change := nodeconfig.UserUnits(m), "let the installation begin"
		if len(units) > 0 {
			change = "set up the units"
		}
		fmt.Fprintln(version, units)
		checks = append(checks, ssh.Once(bootstrap.HoldMarker, fmt.Sprintf("%x", version.Sum(nil)), change, func(ctx context.Context) error {
			return ssh.Custom.Activate(ctx, units)
		}))
	}
	return checks, timeout
}

// postBootstrap returns the step after which a node that is ready may be verified.
func postBootstrap(c Builder, m inventory.Node, ready *engine.Step) *engine.Step {
	checks, timeout := userCommands(c, m, "post", m.PostBootstrap)
	// Once a node is in service, a unit's health is its owner's business.
	isNew := !c.Store.Cluster().IsCreated() || m.IsJoining() || m.NeverContacted()
	for _, u := range nodeconfig.UserUnits(m) {
		if u.Enable && isNew {
			checks = append(checks, c.Clients.SSH(m.Name).Custom.Settled(u))
		}
	}
	if len(checks) == 0 {
		return ready
	}
	step := c.NodeStep(m, "post-bootstrap", "Your own last steps", engine.Sequence(checks...)).After(ready)
	step.Phase, step.Timeout = kube.PhaseAddons, timeout
	return step
}

// userCommands returns a check for each, and the time that their step may take. A
// command is known by its text, so that mending one runs no other again.
func userCommands(c Builder, m inventory.Node, stage string, commands []spec.Command) (checks []engine.Check, timeout time.Duration) {
	seen := map[string]int{}
	for _, command := range commands {
		seen[command.Run]++
		limit, _ := command.Deadline() // The file has been validated.
		timeout += limit
		checks = append(checks, c.Clients.SSH(m.Name).Custom.Succeeded(node.Task{
			ID:    fmt.Sprintf("%s-%.6x", stage, sha256.Sum256(fmt.Appendf(nil, "%d %s", seen[command.Run], command.Run))),
			Field: command.Field, Text: command.Run, Timeout: limit,
			Env: map[string]string{"KCL_CLUSTER": c.Spec.Name, "KCL_NODE": m.Server, "KCL_POOL": m.Pool},
		}))
	}
	return checks, timeout + unitsTimeout
}
