package cli

import (
	"fmt"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/ops/logs"
	"example.com/kcl/internal/report"
)

func newLogsCommand(a *app) *cobra.Command {
	var (
		req logs.Request
		all bool
	)
	cmd := &cobra.Command{
		Use:     "logs NODE...",
		Short:   "Read nodes' journals, or their console logs while SSH is down",
		Example: "  kcl logs node-0\n  kcl logs node-1 -u flanneld -f\n  kcl logs node-0 -u kube-apiserver\n  kcl logs --all -p err --since 10m\n  kcl logs node-0 --audit -f",
		RunE: func(cmd *cobra.Command, args []string) error {
			if all == (len(args) > 0) {
				return usage("`kcl logs` needs either the names of nodes or --all").WithFix("For example: `kcl logs node-0`, or `kcl logs --all`.")
			}
			if err := checkQuery(&req.Query, cmd.Flags().Changed("lines")); err != nil {
				return err
			}
			req.Nodes, req.Verbose = args, req.Verbose || a.json()
			req.Note = func(note string) { a.console.Notef("%s", note) }
			req.Line = func(entry node.Entry) error {
				if a.json() {
					return a.encode(entry)
				}
				return report.LogEntry(a.console.Out, entry)
			}
			return a.withCluster(cmd.Context(), func(cluster *existing.Cluster) error { return logs.Read(cmd.Context(), cluster, req) }, args...)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&req.Query.Follow, "follow", "f", false, "keep printing new lines")
	flags.StringArrayVarP(&req.Query.Units, "unit", "u", nil, "show only this systemd unit or static pod, such as kubelet or kube-apiserver; may be repeated, and may contain *")
	flags.IntVarP(&req.Query.Lines, "lines", "n", 200, "how many of the newest lines to show for each node; -1, or --since without this flag, shows all")
	flags.StringVar(&req.Query.Since, "since", "", "show lines since this time: a duration such as 10m, an RFC 3339 time, or a time as journalctl reads it")
	flags.StringVarP(&req.Query.Priority, "priority", "p", "", "show only this priority and more severe ones: emerg, alert, crit, err, warning, notice, info, debug")
	flags.BoolVar(&all, "all", false, "read the logs of every node")
	flags.BoolVar(&req.Console, "console", false, "read Nova's console log instead of the journal")
	flags.BoolVar(&req.Audit, "audit", false, "read the API server's audit log instead; -o json prints the complete events")
	flags.BoolVarP(&req.Verbose, "verbose", "v", false, "also show kcl's own SSH logins and polling, as -o json always does")
	markExclusive(cmd, "audit", "console", "unit", "priority")
	markExclusive(cmd, "console", "follow", "unit", "since", "priority")
	return cmd
}

// checkQuery validates the flags, and converts them to the forms that journalctl takes.
func checkQuery(query *node.Query, linesGiven bool) error {
	const level = `([0-7]|emerg|alert|crit|err|warning|notice|info|debug)`
	if !regexp.MustCompile(`^(` + level + `(\.\.` + level + `)?)?$`).MatchString(query.Priority) {
		return usage("there is no priority %q", query.Priority).WithFix("Choose from: emerg, alert, crit, err, warning, notice, info, debug.")
	}
	if query.Since != "" && !linesGiven {
		query.Lines = -1
	}
	if ago, err := time.ParseDuration(query.Since); err == nil {
		query.Since = fmt.Sprintf("-%dms", ago.Abs().Milliseconds())
	} else if at, err := time.Parse(time.RFC3339, query.Since); err == nil {
		query.Since = fmt.Sprintf("@%d", at.Unix())
	}
	return nil
}
