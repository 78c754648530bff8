package converge

import (
	"context"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/orchestrator"
	"example.com/kcl/internal/state"
)

// Etcd adds the steps of the cluster's own etcd.
type Etcd struct{ Hosts }

// Etcd returns the builder of etcd's steps.
func (h Hosts) Etcd() Etcd { return Etcd{h} }

// Step adds a step that concerns etcd as a whole.
func (e Etcd) Step(id, title string, check engine.Check) *engine.Step {
	return e.Graph.Add(engine.Step{
		ID: id, Title: title, Phase: operation.PhaseFlannel, Check: check,
		Fix: "See `kcl logs " + strings.Join(inventory.Names(e.Clients.ControlPlane()), " ") + " -u etcd`, then run the same command again.",
	})
}

// start gives the control plane its secrets, and returns the step after which etcd enforces roles.
func (e Etcd) start(members []orchestrator.Member, after ...*engine.Step) *engine.Step {
	members = members[:len(e.Clients.ControlPlane())]
	var hasSecrets, running []*engine.Step
	for _, m := range members {
		hasSecrets = append(hasSecrets, e.Secrets(m.Node).After(e.permitEmptyStart(m.Node).After(m.Prepared).After(after...)))
	}
	// A member is not up until it has a quorum, so its timeout must not run during another member's downloads.
	for _, m := range members {
		running = append(running, e.Runs(m.Node).After(hasSecrets...))
	}
	return e.Roles().After(e.Quorum(false).After(running...))
}

// permitEmptyStart lets a member start with no data, if etcd has not formed yet or expects a new member.
func (e Etcd) permitEmptyStart(n inventory.Node) *engine.Step {
	files := e.Clients.SSH(n.Name).Files
	return e.NodeStep(n, "etcd-data", "etcd's data", func(ctx context.Context) (engine.Verdict, error) {
		if has, err := files.Has(ctx, etcd.DataMarker); err != nil || has {
			return engine.Done(""), err
		}
		if n.HoldsData() {
			return engine.Verdict{}, inventory.DataLostError(n)
		}
		if n.IsJoining() {
			if verdict, err := e.Clients.Etcd.CheckMember(n, (*etcd.Client).LearnerAdded)(ctx); err != nil || !verdict.IsDone() {
				return verdict, err
			}
		}
		if has, err := files.Has(ctx, etcd.EmptyStartPermit); err != nil || has {
			return engine.Done(""), err
		}
		return engine.Change("let etcd start empty, once", func(ctx context.Context) error { return files.Put(ctx, bootstrap.Text(etcd.EmptyStartPermit, "")) }), nil
	}).Reaches(state.EtcdStarted)
}

// Runs adds the step that is done when a node's member is up and, if it is a new one, has been promoted to vote.
func (e Etcd) Runs(n inventory.Node) *engine.Step {
	check := e.Clients.SSH(n.Name).Units.Running(etcd.Unit)
	if n.IsJoining() {
		check = engine.Sequence(check, e.Clients.Etcd.CheckMember(n, (*etcd.Client).Promoted))
	}
	return e.NodeStep(n, "etcd", "etcd", check)
}

// Quorum adds the step that waits for a quorum, and saves etcd's cluster ID before anything is stored in it.
// It refuses an etcd with another ID than the saved one, unless every member is known to have been restored.
func (e Etcd) Quorum(restored bool) *engine.Step {
	return e.Step("etcd-cluster", "etcd has a quorum", e.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		id, err := client.ClusterID(ctx)
		summary := "record etcd's cluster ID"
		switch recorded := e.Store.Cluster().EtcdClusterID; {
		case err != nil, id == recorded:
			return engine.Done(id), err
		case restored:
			summary = "record etcd's new cluster ID"
		case recorded != "":
			return engine.Verdict{}, failure.New(failure.Refused, "etcd has the cluster ID %s, and this cluster's is %s", id, recorded).
				WithFix("Someone has replaced etcd's data. Restore the cluster's original etcd data, or run `kcl restore --snapshot latest`.")
		}
		return engine.Change(summary, func(context.Context) error {
			return e.Store.Update(func(c *state.Cluster) { c.EtcdClusterID = id })
		}), nil
	}))
}

// Roles adds the step that turns on authentication. flannel's role gets only the config key
// and the leases, because a grant on the whole prefix would let any worker rewrite the config.
func (e Etcd) Roles() *engine.Step {
	flannel := e.Spec.Flannel
	return e.Step("etcd-roles", "etcd roles", e.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		if !flannel.HasExternalEtcd() {
			grants := []etcd.Grant{{Key: netcfg.ConfigKey(flannel.EtcdPrefix)}, {Key: netcfg.LeasesKey(flannel.EtcdPrefix), Tree: true}}
			if verdict, err := client.Role(ctx, nodeconfig.FlannelRole, grants...); err != nil || !verdict.IsDone() {
				return verdict, err
			}
		}
		return client.AuthEnabled(ctx)
	}))
}

// user adds the step that gives a node's flanneld its user in etcd.
func (e Etcd) user(n inventory.Node) *engine.Step {
	return e.NodeStep(n, "etcd-user", "etcd user", e.Clients.Etcd.Check(func(ctx context.Context, client *etcd.Client) (engine.Verdict, error) {
		return client.User(ctx, n.Server, nodeconfig.FlannelRole)
	}))
}
