package cli

import (
	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/lifecycle"
	"example.com/kcl/internal/provision"
	"example.com/kcl/internal/report"
)

const idUsage = "the cluster's ID, where the name alone is not enough"

func (a *app) deleteCommand() *cobra.Command {
	var (
		opts    lifecycle.DeleteOptions
		consent consent
	)
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Remove a cluster and everything that was made for it, except its data",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			opts.DryRun = consent.dryRun
			op, err := lifecycle.Delete(cmd.Context(), env, args[0], opts)
			if err != nil {
				return err
			}
			defer op.Close()
			if err := a.operate(cmd.Context(), op, consent); err != nil || consent.dryRun {
				return err
			}
			return a.deleted(op.Plan)
		},
	}
	consent.addFlags(cmd)
	cmd.Flags().StringVar(&opts.ID, "id", "", idUsage)
	cmd.Flags().BoolVar(&opts.DeleteVolumes, "delete-volumes", false, "also delete the volumes and snapshots that hold the cluster's data")
	return cmd
}

func (a *app) deleted(plan lifecycle.Plan) error {
	switch keeps := len(plan.Keeps) > 0; {
	case a.json() && keeps:
		return a.encode(struct {
			Schema int              `json:"schema"`
			Kind   string           `json:"kind"`
			Keeps  []provision.Kept `json:"keeps"`
		}{engine.Schema, "kept", plan.Keeps})
	case a.json():
		return nil
	case len(plan.Removes) > 0:
		report.Line(a.Stdout, "Cluster %s is deleted.", plan.Cluster)
	case keeps:
		report.Line(a.Stdout, "There is nothing to remove of a cluster named %s.", plan.Cluster)
	default:
		report.Line(a.Stdout, "The project holds nothing of a cluster named %s.", plan.Cluster)
	}
	if len(plan.Keeps) > 0 {
		report.Kept(a.Stdout, plan)
	}
	return nil
}

func (a *app) unprotectCommand() *cobra.Command {
	var (
		id      string
		consent consent
	)
	cmd := &cobra.Command{
		Use:   "unprotect NAME",
		Short: "Lift a cluster's deletion protection",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			op, err := lifecycle.Unprotect(cmd.Context(), env, args[0], id, consent.dryRun)
			if err != nil {
				return err
			}
			defer op.Close()
			if err := a.operate(cmd.Context(), op, consent); err != nil || consent.dryRun || a.json() {
				return err
			}
			report.Line(a.Stdout, "Cluster %s is not protected from deletion.", args[0])
			return nil
		},
	}
	consent.addFlags(cmd)
	cmd.Flags().StringVar(&id, "id", "", idUsage)
	return cmd
}
