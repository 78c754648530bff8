package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/lifecycle"
	"example.com/kcl/internal/report"
)

func (a *app) listCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the clusters whose state is on this machine",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			clusters, err := lifecycle.List(env)
			switch {
			case a.json():
				return errors.Join(a.encode(clusters), err)
			case len(clusters) > 0:
				report.List(a.Stdout, clusters)
			case err == nil:
				report.Line(a.Stderr, "There is no cluster here. Make one with `kcl create -f FILE`.")
			}
			return err
		},
	}
}

func (a *app) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show a cluster's servers and nodes",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.selectCluster(args)
			return a.withCluster(cmd.Context(), nil, func(cluster *lifecycle.Cluster) error {
				status, err := cluster.Status(cmd.Context())
				if err != nil {
					return err
				}
				if a.json() {
					return a.encode(status)
				}
				report.Status(a.Stdout, status)
				return nil
			})
		},
	}
}

// selectCluster takes an optional argument as --cluster.
func (a *app) selectCluster(args []string) {
	if len(args) > 0 {
		a.cluster = args[0]
	}
}
