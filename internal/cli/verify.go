package cli

import (
	"github.com/spf13/cobra"

	"example.com/kcl/internal/ops/verify"
	"example.com/kcl/internal/report"
)

func (a *app) verifyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "verify [NAME]",
		Short: "Test that pods start, reach each other and a Service, and resolve names",
		Long: "Test that pods start, reach each other and a Service, and resolve names.\n" +
			"It starts a test pod on each node (on Swarm, test containers) and removes them afterwards.\n" +
			"It exits with 1 if the test fails, and does so at once if a health condition already shows a fault.",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.selectCluster(args)
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			op, err := verify.Plan(cmd.Context(), env, a.target(consent{}))
			if err != nil {
				return err
			}
			defer op.Close()
			if err := a.operate(cmd.Context(), op, consent{yes: true}); err != nil || a.json() {
				return err
			}
			report.Line(a.Stdout, "Cluster %s passed the test and is healthy.", op.Plan.Cluster)
			return nil
		},
	}
}
