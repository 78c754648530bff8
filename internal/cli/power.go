package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/power"
	"example.com/kcl/internal/plan"
)

func newStopCommand(a *app) *cobra.Command {
	var shelve bool
	cmd := &cobra.Command{
		Use:     "stop [NAME]",
		Short:   "Take a snapshot of etcd, and shut a cluster's servers down",
		Example: "  kcl stop demo\n  kcl stop demo --shelve --yes",
		Args:    a.optionalCluster,
	}
	cmd.Flags().BoolVar(&shelve, "shelve", false, "shelve the servers, which frees their hosts and, on some clouds, their quota")
	cmd.RunE = newRunner(a, cmd).runE(func(ctx context.Context, req request) (*operation.Operation, error) {
		return power.Stop(ctx, req.env, req.target, shelve)
	}, func(done plan.Plan, _ []string) string {
		return fmt.Sprintf("Cluster %[1]s is stopped. `kcl start %[1]s` starts it.", done.Cluster)
	})
	return cmd
}

func newStartCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "start [NAME]",
		Short:   "Start a cluster that was stopped, and verify it",
		Example: "  kcl start demo --yes",
		Args:    a.optionalCluster,
	}
	cmd.RunE = newRunner(a, cmd).runE(func(ctx context.Context, req request) (*operation.Operation, error) {
		return power.Start(ctx, req.env, req.target)
	}, func(done plan.Plan, _ []string) string { return fmt.Sprintf("Cluster %s is ready.", done.Cluster) })
	return cmd
}
