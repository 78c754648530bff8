package lifecycle

import (
	"context"
	"slices"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/resource"
)

// Unprotect plans lifting a cluster's deletion protection. Like Delete, it needs no state.
func Unprotect(ctx context.Context, env Env, dryRun bool) (*Operation, error) {
	return byMarks(ctx, env, opUnprotect, dryRun, func(d *deletion, id string) error {
		found, err := d.site.ListOwned(ctx, d.Plan.Cluster, resource.Scope{})
		if err != nil {
			return err
		}
		if err := d.identify(found, id); err != nil {
			return err
		}
		if d.owner.ID == "" || found[d.owner.ID] == nil && d.local.Cluster().SubnetID != "" {
			return d.noSuchCluster(ctx)
		}
		d.fact("Cluster ID", d.owner.ID)
		if d.store != nil && d.store.Cluster().Spec.DeletionProtection {
			d.warn("The cluster's file has deletionProtection: true, so the next `kcl create` protects it again.")
		}
		if err := d.claimOwner(ctx, dryRun); err != nil {
			return err
		}
		d.builder().Unprotect()
		d.Plan.Steps, err = engine.Plan(ctx, d.graph)
		return err
	})
}

func (d *deletion) refuseProtected(ctx context.Context) error {
	protected, err := d.site.Protected(ctx, d.owner.Name)
	if err != nil || !slices.Contains(protected, d.owner.ID) {
		return err
	}
	return failure.New(failure.Refused, "cluster %s is protected from deletion; nothing was removed", d.owner.Name).
		WithFix("Set deletionProtection: false in its file and run `kcl apply`, or run `kcl unprotect %s --id %s`.", d.owner.Name, d.owner.ID)
}
