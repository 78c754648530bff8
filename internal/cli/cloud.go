package cli

import (
	"github.com/spf13/cobra"

	"example.com/kcl/internal/ops/inspect"
	"example.com/kcl/internal/report"
)

func (a *app) cloudCommand() *cobra.Command {
	group := &cobra.Command{Use: "cloud", Short: "Look at a cloud", Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	group.AddCommand(&cobra.Command{
		Use:   "check",
		Short: "Log in, and show who you are, what the cloud offers, and the quota left",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			found, err := inspect.CheckCloud(cmd.Context(), env)
			if err != nil {
				return err
			}
			if a.json() {
				return a.encode(found)
			}
			report.Cloud(a.Stdout, found)
			return nil
		},
	})
	return group
}
