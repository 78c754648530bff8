package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tails"
	"example.com/kcl/internal/tui/live"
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
			clusters, err := status.List(env)
			switch {
			case a.json():
				return errors.Join(a.encode(clusters), err)
			case len(clusters) > 0:
				report.List(a.Stdout, clusters)
			case err == nil:
				report.Line(a.Stderr, "There is no cluster here. Make one with `kcl create -f FILE`, or get an existing one's state with `kcl import` or `kcl recover`.")
			}
			return err
		},
	}
}

func (a *app) statusCommand() *cobra.Command {
	var watch, exitCode bool
	cmd := &cobra.Command{
		Use:   "status [NAME]",
		Short: "Show a cluster's health, servers and nodes",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.selectCluster(args)
			if watch {
				return a.keepWatching(cmd.Context())
			}
			return a.withCluster(cmd.Context(), nil, func(cluster *existing.Cluster) error {
				status, err := status.Read(cmd.Context(), cluster)
				if err != nil {
					return err
				}
				if a.json() {
					err = a.encode(status)
				} else {
					report.Status(a.Stdout, status)
				}
				if err == nil && exitCode && !status.Healthy {
					return exitStatus(1)
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep a dashboard open, with etcd, flannel's leases, certificates and the journals")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if the cluster is not healthy, or if that could not be checked")
	cmd.MarkFlagsMutuallyExclusive("watch", "exit-code")
	return cmd
}

func (a *app) keepWatching(ctx context.Context) error {
	for {
		err := a.withCluster(ctx, nil, func(cluster *existing.Cluster) error { return a.watch(ctx, cluster) })
		if !errors.Is(err, status.ErrNodesChanged) {
			return err
		}
	}
}

// watch shows the dashboard or, where there is no screen for it, the status
// each time that it changes.
func (a *app) watch(ctx context.Context, cluster *existing.Cluster) error {
	if _, onScreen := terminal(a.Stdout); onScreen && a.fullScreen() {
		if err := cluster.LogInBeforeFullScreen(ctx); err != nil {
			return err
		}
		tails, err := tails.Open(cluster)
		if err != nil {
			return err
		}
		defer tails.Close()
		return live.Dashboard(ctx, a.screen(), tails, func(ctx context.Context) (status.Overview, error) { return status.ReadOverview(ctx, cluster) })
	}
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
			_, err = fmt.Fprintf(a.Stdout, "%s\n%s\n", time.Now().Format(time.DateTime), shown)
		}
		if err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(live.RefreshEvery):
		}
	}
}
