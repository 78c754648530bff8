package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/backoff"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/status"
)

func newListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the clusters whose state is on this machine",
		Example: "  kcl list\n  kcl list -o json",
		Args:    cobra.NoArgs,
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
				a.console.Notef("There is no cluster on this machine. Create one with `kcl create -f FILE`, or get an existing cluster's state with `kcl import` or `kcl recover`.")
			}
			return err
		},
	}
}

func newStatusCommand(a *app) *cobra.Command {
	var watch, all, exitCode bool
	cmd := &cobra.Command{
		Use:     "status [NAME]",
		Short:   "Show a cluster's health, servers and nodes",
		Example: "  kcl status\n  kcl status demo --all\n  kcl status --exit-code -o json",
		Args:    a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch {
				return watchCluster(cmd.Context(), a)
			}
			return a.withClusterEvenIfGone(cmd.Context(), func(cluster *existing.Cluster) error {
				current, err := status.Read(cmd.Context(), cluster)
				if err != nil {
					return err
				}
				asText := report.Status
				if all {
					asText = report.FullStatus
				}
				if err := printResult(a, current, asText); err != nil || !exitCode || current.Healthy {
					return err
				}
				return exitStatus(1)
			})
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "open the dashboard or, without a terminal, print the status whenever it changes")
	cmd.Flags().BoolVar(&all, "all", false, "list every node and every certificate")
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "exit with 1 if the cluster is not healthy, or if its health could not be checked")
	markExclusive(cmd, "watch", "exit-code", "all")
	return cmd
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
		if err := backoff.Sleep(ctx, status.RefreshEvery); err != nil {
			return err
		}
	}
}
