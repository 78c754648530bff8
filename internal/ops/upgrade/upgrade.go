package upgrade

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Plan plans another version of Kubernetes, in place and through each minor release on the way, and new servers for another image or flavor.
func Plan(ctx context.Context, env session.Env, target operation.Target, to reconcile.Upgrades, pace rollout.Options) (*operation.Operation, error) {
	return maintenance.Begin(ctx, env, "upgrade", target, func(c *maintenance.Task) error {
		c.Options = pace
		c.Requests = func(_ rollout.Action, member state.Member) bool {
			return to.Image+to.Flavor != "" && cmp.Or(to.Pool, member.Pool) == member.Pool
		}
		files, err := upgradeFiles(ctx, c, to)
		if err != nil {
			return err
		}
		if err := reconcile.ForgetNames(c, to); err != nil {
			return err
		}
		c.LaterFiles = files[1:]
		if err := reconcile.TakeFile(ctx, c, &preflight.Result{File: files[0], Changing: true}); err != nil {
			return err
		}
		if _, err := c.Examine(ctx, false); err != nil {
			return err
		}
		if err := c.RefuseIfAnyDown(); err != nil {
			return err
		}
		if err := reconcile.CheckKubernetesChange(ctx, c); err != nil {
			return err
		}
		if err := reconcile.Nodes(ctx, c); err != nil {
			return err
		}
		return continueUpgrade(ctx, c)
	})
}

// upgradeFiles returns the cluster's file at each version on the way. New servers are made at the first.
func upgradeFiles(ctx context.Context, c *maintenance.Task, to reconcile.Upgrades) ([]*clusterfile.Resolved, error) {
	record := c.Store.Cluster()
	if to.Version != "" && record.Spec.Swarm() {
		return nil, failure.New(failure.BadInput, "--version is for Kubernetes, and cluster %s runs Docker Swarm", record.Name).
			WithFix("Set components.docker.version in its file, and run `kcl apply`.")
	}
	rebuilt, err := reconcile.UpgradedFile(c, to)
	if err != nil {
		return nil, err
	}
	site, err := c.Cluster.LogIn(ctx)
	if err != nil {
		return nil, err
	}
	target := clusterfile.UpgradeTarget(to.Version, record.Spec.Version)
	if cause, fix := clusterfile.UnknownVersion(target); cause != "" {
		c.Plan.Warn(cause + ". " + fix)
	}
	return rollout.FilesAlong(rebuilt, rollout.UpgradePath(record, target), site.Cloud.Entry.SiteDefaults, rollout.SpecDir(record))
}

// continueUpgrade adds the later versions to a plan that has the first.
func continueUpgrade(ctx context.Context, c *maintenance.Task) error {
	if len(c.LaterFiles) == 0 {
		return nil
	}
	routes, path := reconcile.RolloutsOf(c), []string{c.Saved.Spec.Version, c.Preflight.File.Version}
	for i, file := range c.LaterFiles {
		before, differ := routes[i], reconcile.DifferFor(c, c.Saved)
		for _, difference := range clusterfile.Diff(before.File, file.Cluster) {
			c.Plan.AddChanges(reconcile.ChangeOf(difference, differ))
		}
		c.Plan.AddChanges(routes[i+1].Changes(before.Inventory, nil)...)
		c.Steps.Phase, path = engine.Phase("to "+releases.Name(releases.MinorOf(file.Version))), append(path, file.Version)
		c.Steps.Stage("version/"+file.Version, "Kubernetes "+file.Version, func(context.Context) (*engine.Graph, error) { return upgradeTo(c, file), nil })
	}
	c.Plan.AddFact("Upgrade path", strings.Join(slices.Compact(path), " → "))
	// The plan has asked already about the nodes that the first version drains.
	others := slices.DeleteFunc(routes[1].Drained(), func(name string) bool { return slices.Contains(routes[0].Drained(), name) })
	return maintenance.PreviewDrains(ctx, c, others, len(routes[1].AllMembers) == 1)
}

// upgradeTo builds the upgrade to a later version, once the cluster has been verified with the one before.
func upgradeTo(c *maintenance.Task, file *clusterfile.Resolved) *engine.Graph {
	// What was down when the plan was made has come back, and a rollback must now return to this version.
	c.Down, c.Saved = nil, c.Store.Cluster()
	r, s := rollout.PlansAlong(c.Saved.Nodes(), reconcile.DesiredState(c, nil), []*clusterfile.Resolved{file})[0], engine.NewChain()
	maintenance.SafetySnapshot(c, s, c.Plan.Operation)
	s.Step("save", "Save the new versions", engine.Do("save the versions that go with Kubernetes "+file.Version, func(context.Context) error {
		return c.Store.Update(func(record *state.Cluster) {
			record.Spec, record.Defaults = record.Spec.WithSoftwareOf(file.Cluster), file.Defaults
			record.Roster = record.Nodes().Clone()
			record.Roster.KeepSoftware(file.Software())
			record.Roster.Command = c.Command
		})
	}))
	reconcile.AddActions(c, s, r)
	c.SettleIn(s)
	s.Step("roster", "The list of nodes", func(context.Context) (engine.Verdict, error) {
		return engine.Done(""), c.Store.Update(rollout.FinishRecord)
	})
	return s.Graph
}
