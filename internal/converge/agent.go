package converge

import (
	"context"
	"fmt"
	"time"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/executable"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/state"
)

// agentUploadTimeout allows for sending the binary over a slow line.
const agentUploadTimeout = 20 * time.Minute

// agent adds the steps that install, update or remove the agent, and returns them. ready holds the step at which each node is Ready.
func (b Builder) agent(ready []*engine.Step) (steps []*engine.Step) {
	if record := b.Store.Cluster(); !b.Spec.HasAgent() && !record.Reached(state.AgentInstalled) {
		return nil
	}
	credential := b.Graph.Add(b.checked.Project.Credentials.AgentStep(b.Store)).Reaches(state.AgentInstalled)
	for i, n := range b.Clients.ControlPlane() {
		ssh := b.Clients.SSH(n.Name)
		check := FileAbsent(ssh, kubeagent.EnvFile, "remove the agent", func(ctx context.Context) error { return kubeagent.Uninstall(ctx, ssh) })
		if b.Spec.HasAgent() {
			check = b.agentRuns(n)
		}
		step := b.NodeStep(n, "agent", "Agent", check).After(ready[i], credential).Reaches(state.AgentInstalled)
		step.Phase, step.Timeout = kube.PhaseAddons, agentUploadTimeout
		steps = append(steps, step)
	}
	if b.Spec.HasAgent() {
		return append(steps, b.Graph.Add(engine.Step{ID: "agent-version", Title: "The version of kcl", Phase: kube.PhaseAddons, Check: b.kclVersionIsRecorded}).After(steps...))
	}
	removed := b.Clients.Kubernetes.Machine(b.Nodes[0]).API.Check(kubeagent.ObjectsRemoved)
	return []*engine.Step{b.Graph.Add(engine.Step{ID: "agent-objects", Title: "The agent's objects", Phase: kube.PhaseAddons, Check: removed}).After(steps...)}
}

// kclVersionIsRecorded keeps an older agent, which this run could not update, from undoing what this kcl has put on the nodes.
func (b Builder) kclVersionIsRecorded(context.Context) (engine.Verdict, error) {
	if b.Store.Cluster().Agent.KclVersion == executable.Version() {
		return engine.Done(""), nil
	}
	return engine.Change("record that kcl "+executable.Version()+" has set the nodes up", func(context.Context) error {
		return b.Store.Update(func(c *state.Cluster) { c.Agent.KclVersion = executable.Version() })
	}), nil
}

// agentRuns leaves a node without an agent if this machine has no binary for it, so that a repair or a restore works from any machine.
func (b Builder) agentRuns(n inventory.Node) engine.Check {
	ssh, source := b.Clients.SSH(n.Name), b.checked.AgentBinary
	runs := engine.Sequence(
		engine.Once(func(ctx context.Context) (engine.Verdict, error) {
			return ssh.Files.Sync(ctx, kubeagent.Files(n.Name, b.Spec.Monitoring))
		}),
		ssh.Units.Running(kubeagent.Unit),
	)
	return func(ctx context.Context) (engine.Verdict, error) {
		has, err := kubeagent.HasBinary(ctx, ssh)
		if err != nil {
			return engine.Verdict{}, err
		}
		if source.Replaces || !has {
			binary, err := source.Load()
			if err != nil {
				return engine.Done(fmt.Sprintf("skipped, because %v. %s Then run `kcl apply`.", err, failure.Describe(err).Fix)), ctx.Err()
			}
			if verdict, err := kubeagent.BinaryIs(ctx, ssh, binary); err != nil || !verdict.IsDone() {
				return verdict, err
			}
		}
		return runs(ctx)
	}
}
