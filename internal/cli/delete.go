package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/destroy"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/report"
)

func newDeleteCommand(a *app) *cobra.Command {
	var opts destroy.Options
	cmd := &cobra.Command{
		Use:     "delete [NAME]",
		Short:   "Delete a cluster, with its etcd data and node disks. PersistentVolumes in Cinder are kept",
		Example: "  kcl delete demo\n  kcl delete demo --dry-run\n  kcl delete demo --yes --delete-volumes",
		Args:    a.requiredCluster,
	}
	r := newRunner(a, cmd)
	cmd.Flags().BoolVar(&opts.IgnoreNotFound, "ignore-not-found", false, "succeed even if the project has no such cluster")
	cmd.Flags().BoolVar(&opts.DeleteVolumes, "delete-volumes", false, "also delete the nodes' data disks, and the PersistentVolumes in Cinder with their snapshots")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		env, err := a.env(cmd.Context())
		if err != nil {
			return err
		}
		opts.DryRun = r.dryRun
		op, err := destroy.Delete(cmd.Context(), env, opts)
		if err != nil {
			return err
		}
		defer op.Close()
		if err := r.run(cmd.Context(), op); err != nil || r.dryRun {
			return err
		}
		return printDeleted(a, op.Plan)
	}
	return cmd
}

// printDeleted says what a delete has done, and lists the resources that it kept.
func printDeleted(a *app, done plan.Plan) error {
	keeps := len(done.Keeps) > 0
	switch {
	case a.json() && keeps:
		return a.encode(struct {
			Schema int             `json:"schema"`
			Kind   string          `json:"kind"`
			Keeps  []teardown.Kept `json:"keeps"`
		}{engine.Schema, "kept", done.Keeps})
	case a.json():
		return nil
	case len(done.Removes) > 0:
		a.console.Printf("Cluster %s is deleted.", done.Cluster)
	case keeps:
		a.console.Printf("There is nothing to delete for a cluster named %s.", done.Cluster)
	default:
		a.console.Printf("The project has no resources of the selected cluster %s, so there was nothing to delete.", done.Cluster)
	}
	if keeps {
		report.Kept(a.console.Out, done)
	}
	return nil
}

func newUnprotectCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "unprotect [NAME]", Short: "Turn off a cluster's deletion protection", Example: "  kcl unprotect demo", Args: a.requiredCluster}
	cmd.RunE = newRunner(a, cmd).runE(func(ctx context.Context, req request) (*operation.Operation, error) {
		return destroy.Unprotect(ctx, req.env, req.target.DryRun)
	}, func(done plan.Plan, _ []string) string {
		return fmt.Sprintf("Cluster %s is not protected from deletion.", done.Cluster)
	})
	return cmd
}
