package cli

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/ops/inspect"
)

// addCompletions lets a shell complete the names of clusters, nodes and pools, wherever a
// command's usage line has NAME, NODE or POOL. It reads only the local state.
func addCompletions(a *app, cmd *cobra.Command) {
	clusters := completeNames(a, func(n inspect.Names) []string { return n.Clusters })
	nodes := completeNames(a, func(n inspect.Names) []string { return n.Nodes })
	pools := completeNames(a, func(n inspect.Names) []string { return n.Pools })
	if words := strings.Fields(cmd.Use); len(words) > 1 {
		cmd.ValidArgsFunction = map[string]cobra.CompletionFunc{
			"NAME": onlyFirst(clusters), "NODE": onlyFirst(nodes), "NODE...": nodes, "POOL": onlyFirst(pools),
		}[strings.Trim(words[1], "[]")]
	}
	for flag, offer := range map[string]cobra.CompletionFunc{
		"cluster": clusters, "remove": nodes, "pool": pools,
		"output": cobra.FixedCompletions([]string{"text", "json"}, cobra.ShellCompDirectiveNoFileComp),
		"until":  cobra.FixedCompletions(phaseNames(), cobra.ShellCompDirectiveNoFileComp),
	} {
		if cmd.Flags().Lookup(flag) != nil || cmd.PersistentFlags().Lookup(flag) != nil {
			_ = cmd.RegisterFlagCompletionFunc(flag, offer) // The flag exists, and is registered only once.
		}
	}
	for _, inner := range cmd.Commands() {
		addCompletions(a, inner)
	}
}

func completeNames(a *app, pick func(inspect.Names) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, typed []string, _ string) ([]string, cobra.ShellCompDirective) {
		env, err := a.env(cmd.Context())
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		names := pick(inspect.LocalNames(env, a.flags.cluster))
		return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(typed, name) }), cobra.ShellCompDirectiveNoFileComp
	}
}

func onlyFirst(offer cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, typed []string, prefix string) ([]string, cobra.ShellCompDirective) {
		if len(typed) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return offer(cmd, typed, prefix)
	}
}
