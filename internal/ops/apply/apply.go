// Package apply plans `kcl apply`, which makes a running cluster match a cluster file.
package apply

import (
	"context"

	"example.com/kcl/internal/maintenance"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
)

// Plan plans the changes that make the cluster match the file.
func Plan(ctx context.Context, env session.Env, target operation.Target, doc clusterfile.Document, opts rollout.Options) (*operation.Operation, error) {
	env, err := selectByFile(env, doc)
	if err != nil {
		return nil, err
	}
	return maintenance.Begin(ctx, env, plan.Apply, target, opts, func(t *maintenance.Task) error {
		file, err := resolveFile(t, doc)
		if err != nil {
			return err
		}
		r := reconcile.Reconciler{Task: t}
		t.Operation.Finish = t.Operation.AwaitAgent
		if err := r.AdoptFile(ctx, preflight.Request{File: file, Dir: preflight.DirOf(doc), RereadsFiles: true, Prunes: true}, maintenance.SkipUnreachable); err != nil {
			return err
		}
		if err := r.CheckKubernetesChange(ctx); err != nil {
			return err
		}
		return r.Nodes(ctx)
	})
}

// resolveFile merges a file with the cluster's stored defaults. If it asks for another version, the defaults that depend on the version are updated first.
func resolveFile(t *maintenance.Task, doc clusterfile.Document) (*clusterfile.Resolved, error) {
	record := t.Store.Cluster()
	file, err := preflight.ResolveFor(record, doc)
	if err != nil || file.Version == record.Spec.Version {
		return file, err
	}
	current, err := clusterfile.DefaultsWith(t.Project.Cloud.Entry.SiteDefaults, file.Version)
	if err != nil {
		return nil, err
	}
	record.Defaults = clusterfile.UpgradedDefaults(record.Defaults, file.Version, current)
	return preflight.ResolveFor(record, doc)
}

// selectByFile adds the name and the cloud of a cluster file to the selectors. A file without a name is resolved only for its errors.
func selectByFile(env session.Env, doc clusterfile.Document) (session.Env, error) {
	if doc.Peek("name") == "" {
		_, _, err := preflight.ResolveNew(env, doc, nil)
		return env, err
	}
	return env.SelectingFile(doc)
}
