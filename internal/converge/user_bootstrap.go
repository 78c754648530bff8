package converge

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/spec"
)

const (
	// unitsTimeout covers everything in a step of the user's bootstrap except the commands.
	unitsTimeout = 15 * time.Minute
	// slowestUpload, in bytes a second, is shared by all nodes.
	slowestUpload = 256 << 10
)

// preBootstrap returns the step after which kcl may install its binaries.
func (h Hosts) preBootstrap(n inventory.Node, files *engine.Step) *engine.Step {
	size := 0
	for _, f := range nodeconfig.UserFiles(n) {
		size += len(f.Content)
	}
	files.Timeout += time.Duration(size*len(h.Nodes)/slowestUpload) * time.Second
	checks, timeout := UserSetup(h.Clients, n)
	if len(checks) == 0 {
		return files
	}
	step := h.NodeStep(n, "pre-bootstrap", "Your custom setup", engine.Sequence(checks...)).After(files)
	step.Timeout = timeout
	return step
}

// UserSetup returns the checks that put the user's files, commands and units into effect on a node that has the files, and their timeout.
func UserSetup(clients *connect.Clients, n inventory.Node) ([]engine.Check, time.Duration) {
	ssh, version := clients.SSH(n.Name), sha256.New()
	places, waits := nodeconfig.PlacedFiles(n).Owns(bootstrap.FilesUnit), nodeconfig.WaitsForUserBootstrap(n)
	if places || waits {
		for _, f := range nodeconfig.UserFiles(n) {
			fmt.Fprintln(version, f.Path, f.Mode, f.Hash())
		}
	}
	var checks []engine.Check
	if withdrawn := nodeconfig.WithdrawnFiles(n); len(withdrawn) > 0 {
		checks = append(checks, ssh.Custom.Withdraw(withdrawn))
	}
	if places {
		checks = append(checks, ssh.Once("files", fmt.Sprintf("%x", version.Sum(nil)), "put the files in place", func(ctx context.Context) error {
			return ssh.Units.Rerun(ctx, bootstrap.FilesUnit)
		}))
	}
	commands, timeout := userCommands(ssh, n, "pre", n.PreBootstrap)
	checks = append(checks, commands...)
	if waits {
		units, change := nodeconfig.UserUnits(n), "allow the installation to start"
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
func (h Hosts) postBootstrap(n inventory.Node, ready *engine.Step) *engine.Step {
	ssh := h.Clients.SSH(n.Name)
	checks, timeout := userCommands(ssh, n, "post", n.PostBootstrap)
	// Once a node is in service, the health of the user's units is the user's concern.
	isNew := !h.Store.Cluster().IsCreated() || n.IsJoining() || n.NeverContacted()
	for _, u := range nodeconfig.UserUnits(n) {
		if u.Enable && isNew {
			checks = append(checks, ssh.Custom.Settled(u))
		}
	}
	if len(checks) == 0 {
		return ready
	}
	step := h.NodeStep(n, "post-bootstrap", "Your custom final steps", engine.Sequence(checks...)).After(ready)
	step.Phase, step.Timeout = kube.PhaseAddons, timeout
	return step
}

// userCommands returns a check for each command, and the timeout of their step.
// A command is identified by its text, so that fixing one does not run the others again.
func userCommands(ssh *node.Client, n inventory.Node, stage string, commands []spec.Command) (checks []engine.Check, timeout time.Duration) {
	seen := map[string]int{}
	for _, command := range commands {
		seen[command.Run]++
		limit, _ := command.Deadline() // The file has been validated.
		timeout += limit
		checks = append(checks, ssh.Custom.Succeeded(node.Task{
			ID:    fmt.Sprintf("%s-%.6x", stage, sha256.Sum256(fmt.Appendf(nil, "%d %s", seen[command.Run], command.Run))),
			Field: command.Field, Text: command.Run, Timeout: limit,
			Env: map[string]string{"KCL_CLUSTER": n.Cluster.Name, "KCL_NODE": n.Server, "KCL_POOL": n.Pool},
		}))
	}
	return checks, timeout + unitsTimeout
}
