package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/cli/console"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/monitor"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/status"
	"example.com/kcl/internal/tui/dashboard"
)

func newDashboardCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "dashboard [NAME]",
		Short:   "Watch a cluster's health, nodes, pods and logs, and act on its nodes",
		Example: "  kcl dashboard\n  kcl dashboard demo",
		Args:    a.optionalCluster,
		RunE:    func(cmd *cobra.Command, _ []string) error { return watchCluster(cmd.Context(), a) },
	}
}

// watchCluster shows the dashboard or, without a terminal, prints the status whenever it changes.
func watchCluster(ctx context.Context, a *app) error {
	if console.IsTerminal(a.console.Out) && a.fullScreen() {
		return showDashboards(ctx, a)
	}
	for {
		err := a.withClusterEvenIfGone(ctx, func(cluster *existing.Cluster) error { return printStatusChanges(ctx, a, cluster) })
		if !errors.Is(err, status.ErrNodesChanged) {
			return err
		}
	}
}

// showDashboards starts on a list if several clusters could be meant.
func showDashboards(ctx context.Context, a *app) error {
	env, err := a.env(ctx)
	if err != nil {
		return err
	}
	for id := ""; ; {
		clusters := status.Matching(env)
		hasList := len(clusters) > 1
		if hasList {
			if id, err = dashboard.Pick(ctx, a.screen(), clusters, id); id == "" || err != nil {
				return err
			}
		}
		if last, err := showDashboard(ctx, a, env, id, hasList); err != nil || !last.List {
			return err
		}
	}
}

// showDashboard opens the cluster again after each command that it runs, and whenever the cluster's nodes change. The ID may be empty.
func showDashboard(ctx context.Context, a *app, env session.Env, id string, hasList bool) (dashboard.Request, error) {
	var view *dashboard.Dashboard
	for {
		cluster, err := existing.Open(env, id)
		if err != nil {
			return dashboard.Request{}, err
		}
		summary := status.Summarize(cluster.Store.Cluster())
		if view == nil {
			view = dashboard.New(summary, hasList)
		}
		id = summary.ID
		request, err := showUntilRequest(ctx, a, view, cluster)
		if err == nil && request.Command != "" {
			err = runOnNode(ctx, a, id, request)
		} else if !request.Reopen {
			return request, err
		}
		if err != nil {
			return request, err
		}
	}
}

func showUntilRequest(ctx context.Context, a *app, view *dashboard.Dashboard, cluster *existing.Cluster) (dashboard.Request, error) {
	cluster.PullState(ctx)
	defer cluster.Close()
	if err := cluster.LogInBeforeFullScreen(ctx); err != nil {
		return dashboard.Request{}, err
	}
	source := monitor.Open(cluster)
	defer source.Close()
	return view.Show(ctx, a.screen(), source)
}

// runOnNode runs the very command that the user could have typed, so it has the same plan and confirmation. It is a
// process of its own, because a shell's session would otherwise keep reading from the terminal after it has ended.
func runOnNode(ctx context.Context, a *app, id string, request dashboard.Request) error {
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("find kcl's own executable: %w", err)
	}
	args := []string{request.Command, request.Node, "--cluster", id, "--patience", strconv.Itoa(a.flags.patience)}
	if a.flags.cloud != "" {
		args = append(args, "--os-cloud", a.flags.cloud)
	}
	if a.flags.region != "" {
		args = append(args, "--os-region-name", a.flags.region)
	}
	a.console.Notef("$ %s %s %s", a.program, request.Command, request.Node)
	// The terminal sends Ctrl-C to the command too, which then stops at a safe point. Killing it would not let it.
	command := exec.Command(program, args...)
	command.Args[0], command.Stdin, command.Stdout, command.Stderr = a.program, a.console.In, a.console.Err, a.console.Err
	if err = command.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		return fmt.Errorf("run `kcl %s`: %w", request.Command, err)
	}
	if ctx.Err() == nil && (err != nil || request.Command != "ssh") {
		fmt.Fprint(a.console.Err, "\nPress Enter to return to the dashboard. ")
		_, _ = a.console.LineReader()(ctx) // Any answer will do.
	}
	return ctx.Err()
}
