package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/session"
)

// selectCluster takes a command's optional argument as a cluster's name or ID. Call it before env.
func (a *app) selectCluster(args []string) {
	if len(args) > 0 {
		a.argument = args[0]
	}
}

// selectors lists what the command line and the environment say about which cluster is meant.
func (a *app) selectors() []session.Selector {
	cluster := session.Selector{Source: "-c", Value: a.cluster}
	if a.cluster == "" {
		cluster = session.Selector{Source: session.ClusterVariable, Value: strings.TrimSpace(a.Getenv(session.ClusterVariable))}
	}
	return []session.Selector{{Source: "the argument", Value: a.argument}, cluster, {Source: "--id", Value: a.id, Kind: session.ByID}}
}

// namedCluster checks the arguments of a command that never takes a cluster by default, and selects that cluster.
func (a *app) namedCluster(cmd *cobra.Command, args []string) error {
	if len(args) == 0 && a.cluster == "" && a.id == "" {
		return usage("no cluster is named: give its name, -c or --id")
	}
	a.selectCluster(args)
	return cobra.MaximumNArgs(1)(cmd, args)
}
