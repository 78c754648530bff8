package cli

import (
	"github.com/spf13/cobra"

	"example.com/kcl/internal/lifecycle"
	"example.com/kcl/internal/report"
)

func (a *app) deleteCommand() *cobra.Command {
	var (
		id      string
		consent consent
	)
	cmd := &cobra.Command{
		Use:   "delete NAME",
		Short: "Remove a cluster and everything that kcl made for it",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			op, err := lifecycle.Delete(cmd.Context(), env, args[0], lifecycle.DeleteOptions{ID: id, DryRun: consent.dryRun})
			if err != nil {
				return err
			}
			defer op.Close()
			if err := a.operate(cmd.Context(), op, consent); err != nil || consent.dryRun || a.json() {
				return err
			}
			if len(op.Plan.Removes) == 0 {
				report.Line(a.Stdout, "The project holds nothing of a cluster named %s.", args[0])
			} else {
				report.Line(a.Stdout, "Cluster %s is deleted.", args[0])
			}
			return nil
		},
	}
	consent.addFlags(cmd)
	cmd.Flags().StringVar(&id, "id", "", "the cluster's ID, where the name alone is not enough")
	return cmd
}
