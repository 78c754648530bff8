package converge

import (
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/connect"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/infra"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/kube"
)

// openEndpoint returns the steps after which the cluster's address leads to any
// control-plane node. That cuts kcl's connections, so it waits for all other work.
func openEndpoint(c Builder, n infra.NetworkSteps, work []*engine.Step) []*engine.Step {
	work = slices.Concat(work, n.Rules)
	if n.Endpoint == nil {
		return work
	}
	step := c.Graph.Add(engine.Step{
		ID: "endpoint", Title: "The cluster's address", Phase: kube.PhaseAddons,
		Fix: "Check that the cloud lets traffic reach " + c.Spec.Name + "-api. Until a create has passed, the same command leads the address back to the first node.",
	}).After(work...)
	port := engine.Input(step, *n.Endpoint)
	var checks []engine.Check
	if c.Nodes[0].RunsKeepalived() {
		for _, m := range c.Clients.ControlPlane() {
			checks = append(checks, engine.Once(c.Clients.SSH(m.Name).Units.Running(install.KeepalivedUnit)))
		}
		checks = append(checks, engine.Once(func(ctx context.Context) (engine.Verdict, error) { return oneHoldsTheAddress(ctx, c.Clients) }))
	}
	if len(n.FloatingIP) > 0 {
		checks = append(checks, c.Infra.Cloud.MoveFloatingIP(port, c.Clients.Disconnect))
	}
	step.Check = engine.Sequence(append(checks, c.Clients.GatewayAnswers)...)
	return []*engine.Step{step}
}

// oneHoldsTheAddress also finds a cloud that drops VRRP, where every node takes it.
func oneHoldsTheAddress(ctx context.Context, f *connect.Clients) (engine.Verdict, error) {
	address := f.Store.Cluster().VirtualIP.String()
	var holders []string
	for _, m := range f.ControlPlane() {
		out, err := f.SSH(m.Name).Sudo(ctx, "ip", "-o", "-4", "address", "show", "to", address)
		if err != nil {
			return engine.Verdict{}, err
		}
		if strings.Contains(out, address) {
			holders = append(holders, m.Name)
		}
	}
	switch len(holders) {
	case 0:
		return engine.Wait("keepalived to give %s to a node", address), nil
	case 1:
		return engine.Done(holders[0]), nil
	}
	return engine.Wait("keepalived to agree, as %s all hold %s; on a cloud that drops VRRP, use `api.endpoint: nodes`", strings.Join(holders, ", "), address), nil
}
