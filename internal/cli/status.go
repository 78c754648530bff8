package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/cli/console"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tails"
	"example.com/kcl/internal/tui/live"
)

func newListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the clusters whose state is on this machine",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			clusters, err := status.List(env)
			switch {
			case a.json():
				return errors.Join(a.encode(clusters), err)
			case len(clusters) > 0:
				report.List(a.console.Out, clusters)
			case err == nil:
				a.console.Notef("There is no cluster here. Create one with `kcl create -f FILE`, or get an existing one's state with `kcl import` or `kcl recover`.")
			}
			return err
		},
	}
}

func newStatusCommand(a *app) *cobra.Command {
	var watch, exitCode bool
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show a cluster's health, servers and nodes",
		Args:  a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch {
				return watchStatus(cmd.Context(), a)
			}
			return a.withClusterEvenIfGone(cmd.Context(), func(cluster *existing.Cluster) error {
				current, err := status.Read(cmd.Context(), cluster)
				if err != nil {
					return err
				}
				if err := printResult(a, current, report.Status); err != nil || !exitCode || current.Healthy {
					return err
				}
				return exitStatus(1)
			})
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep a dashboard open, with etcd, flannel's leases, certificates and the journals")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if the cluster is not healthy, or if its health could not be checked")
	cmd.MarkFlagsMutuallyExclusive("watch", "exit-code")
	return cmd
}

// watchStatus opens the cluster again whenever its nodes change.
func watchStatus(ctx context.Context, a *app) error {
	watch := printStatusChanges
	if console.IsTerminal(a.console.Out) && a.fullScreen() {
		watch = showDashboard
	}
	for {
		err := a.withClusterEvenIfGone(ctx, func(cluster *existing.Cluster) error { return watch(ctx, a, cluster) })
		if !errors.Is(err, status.ErrNodesChanged) {
			return err
		}
	}
}

func showDashboard(ctx context.Context, a *app, cluster *existing.Cluster) error {
	if err := cluster.LogInBeforeFullScreen(ctx); err != nil {
		return err
	}
	journals := tails.Open(cluster, cluster.Clients.Nodes)
	defer journals.Close()
	return live.Dashboard(ctx, a.screen(), journals, func(ctx context.Context) (status.Overview, error) { return status.ReadOverview(ctx, cluster) })
}

// printStatusChanges prints the status whenever it changes. As JSON, it prints every reading.
func printStatusChanges(ctx context.Context, a *app, cluster *existing.Cluster) error {
	for shown := ""; ; {
		overview, err := status.ReadOverview(ctx, cluster)
		if err != nil {
			return err
		}
		var text strings.Builder
		report.Status(&text, overview.Status)
		if a.json() {
			err = a.encode(overview)
		} else if text.String() != shown {
			shown = text.String()
			_, err = fmt.Fprintf(a.console.Out, "%s\n%s\n", time.Now().Format(time.DateTime), shown)
		}
		if err != nil {
			return err
		}
		if err := backoff.Sleep(ctx, live.RefreshEvery); err != nil {
			return err
		}
	}
}
