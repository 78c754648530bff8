package apply

import (
	"context"

	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

// Plan plans making a cluster what the file says.
func Plan(ctx context.Context, env session.Env, target operation.Target, doc clusterfile.Document, pace rollout.Options) (*operation.Operation, error) {
	env, target, err := selectByFile(env, target, doc)
	if err != nil {
		return nil, err
	}
	return maintenance.Begin(ctx, env, "apply", target, func(c *maintenance.Task) error {
		c.Options = pace
		file, err := resolveFile(ctx, c, doc)
		if err != nil {
			return err
		}
		if err := reconcile.TakeFile(ctx, c, &preflight.Result{File: file, Dir: preflight.FolderOf(doc), Changing: true, RereadsFiles: true}); err != nil {
			return err
		}
		if _, err := c.Examine(ctx, true); err != nil {
			return err
		}
		if err := reconcile.CheckKubernetesChange(ctx, c); err != nil {
			return err
		}
		return reconcile.Nodes(ctx, c)
	})
}

// resolveFile lays a file over the cluster's frozen defaults, or over newer ones if it asks for another version.
func resolveFile(ctx context.Context, c *maintenance.Task, doc clusterfile.Document) (*clusterfile.Resolved, error) {
	record := c.Store.Cluster()
	file, err := preflight.ResolveFor(record, doc)
	if err != nil || file.Version == record.Spec.Version {
		return file, err
	}
	defaults, err := defaultsFor(ctx, c, file.Version)
	if err != nil {
		return nil, err
	}
	record.Defaults = defaults
	return preflight.ResolveFor(record, doc)
}

// selectByFile adds the name and the cloud of a cluster file to the selectors.
func selectByFile(env session.Env, target operation.Target, doc clusterfile.Document) (session.Env, operation.Target, error) {
	if doc.Peek("name") == "" {
		_, _, err := preflight.ResolveNew(env, doc, nil)
		return env, target, err
	}
	env, err := env.SelectingFile(doc)
	return env, target, err
}

// defaultsFor thaws the cluster's defaults as far as they go with a version of Kubernetes.
func defaultsFor(ctx context.Context, c *maintenance.Task, version string) (*spec.Cluster, error) {
	site, err := c.Cluster.LogIn(ctx)
	if err != nil {
		return nil, err
	}
	today, err := clusterfile.DefaultsWith(site.Cloud.Entry.SiteDefaults, version)
	if err != nil {
		return nil, err
	}
	return clusterfile.UpgradedDefaults(c.Store.Cluster().Defaults, version, today), nil
}
