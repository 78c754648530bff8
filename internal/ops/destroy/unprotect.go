package destroy

import (
	"context"

	"example.com/kcl/internal/discovery"
	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
)

// Unprotect plans lifting a cluster's deletion protection. Like Delete, it needs no state.
func Unprotect(ctx context.Context, env session.Env, dryRun bool) (*operation.Operation, error) {
	return discovery.Begin(ctx, env, plan.Unprotect, dryRun, func(d *discovery.Finder, id string) error {
		found, err := d.Site.ListOwned(ctx, d.Plan.Cluster, resource.Scope{})
		if err != nil {
			return err
		}
		if err := d.Identify(found, id); err != nil {
			return err
		}
		if d.Owner.ID == "" || found[d.Owner.ID] == nil && d.Local.Cluster().SubnetID != "" {
			return d.NoSuchCluster(ctx)
		}
		d.Plan.AddFact("Cluster ID", d.Owner.ID)
		if d.Store != nil && d.Store.Cluster().Spec.DeletionProtection {
			d.Plan.Warn("The cluster's file has deletionProtection: true, so the next `kcl create` protects it again.")
		}
		if err := d.ClaimOwner(ctx, dryRun); err != nil {
			return err
		}
		d.Builder().Unprotect()
		d.Plan.Steps, err = engine.Plan(ctx, d.Graph)
		return err
	})
}
