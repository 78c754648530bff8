package cli

import (
	"github.com/spf13/cobra"

	"example.com/kcl/internal/ops/inspect"
	"example.com/kcl/internal/report"
)

func (a *app) versionsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "versions [NAME]",
		Short: "List the releases of Kubernetes that kcl knows, and what a cluster can be upgraded to",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.selectCluster(args)
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			versions, err := inspect.ListVersions(env)
			switch {
			case err != nil:
				return err
			case a.json():
				return a.encode(versions)
			}
			report.Versions(a.Stdout, versions)
			return nil
		},
	}
}
