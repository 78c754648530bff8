package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/session"
)

// optionalCluster is the Args of a command whose only argument, if given, is a cluster's name or ID. It selects that cluster.
func (a *app) optionalCluster(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		a.clusterArgument = args[0]
	}
	return cobra.MaximumNArgs(1)(cmd, args)
}

// requiredCluster is optionalCluster for a command that never takes a cluster by default.
func (a *app) requiredCluster(cmd *cobra.Command, args []string) error {
	if len(args) == 0 && a.flags.cluster == "" && a.flags.id == "" {
		return usage("no cluster was specified, and `%s` never chooses one by itself", cmd.CommandPath()).WithFix("`kcl list` shows the names. %s", firstExample(cmd))
	}
	return a.optionalCluster(cmd, args)
}

// selectors lists what the command line and the environment say about which cluster is meant.
func (a *app) selectors() []session.Selector {
	cluster := session.Selector{Source: "-c", Value: a.flags.cluster}
	if a.flags.cluster == "" {
		cluster = session.Selector{Source: session.ClusterVariable, Value: strings.TrimSpace(a.process.Getenv(session.ClusterVariable))}
	}
	return []session.Selector{{Source: "the argument", Value: a.clusterArgument}, cluster, {Source: "--id", Value: a.flags.id, Kind: session.ByID}}
}

// withCluster opens the selected cluster while use runs. A server name among the nodes also selects a cluster.
func (a *app) withCluster(ctx context.Context, use func(*existing.Cluster) error, nodes ...string) error {
	return a.withClusterEvenIfGone(ctx, func(cluster *existing.Cluster) error {
		if err := cluster.Gone(); err != nil {
			return err
		}
		return use(cluster)
	}, nodes...)
}

// withClusterEvenIfGone is withCluster for a command that is still useful after someone else has deleted the cluster.
func (a *app) withClusterEvenIfGone(ctx context.Context, use func(*existing.Cluster) error, nodes ...string) error {
	env, err := a.env(ctx)
	if err != nil {
		return err
	}
	cluster, err := existing.Open(env, a.flags.cluster, nodes...)
	if err != nil {
		return err
	}
	cluster.PullState(ctx)
	defer cluster.Close()
	return use(cluster)
}
