package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/agent"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/kube/kubeagent"
	"example.com/kcl/internal/ops/pause"
)

func newAgentCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Pause or resume the agent that autoscales and repairs a cluster",
		Args:  cobra.NoArgs,
		RunE:  showHelp,
	}
	pauseCommand := newAgentSwitch(a, "pause", "Stop a cluster's agent from scaling and repairing, for example during maintenance", pause.Pause,
		"The agent of cluster %[1]s is paused. `kcl agent resume %[1]s` resumes it.")
	pauseCommand.Long = pauseCommand.Short + ".\nIt stops a repair that is in progress, and waits for a resize to finish."
	resumeCommand := newAgentSwitch(a, "resume", "Resume a cluster's paused agent", pause.Resume, "The agent of cluster %s is no longer paused.")
	cmd.AddCommand(pauseCommand, resumeCommand, newAgentRunCommand(a))
	return cmd
}

// newAgentSwitch returns a command that pauses or resumes the agent. outcome is a format for the cluster's name.
func newAgentSwitch(a *app, verb, short string, do func(context.Context, *existing.Cluster) error, outcome string) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " [NAME]",
		Short:   short,
		Example: "  kcl agent " + verb + " demo",
		Args:    a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withCluster(cmd.Context(), func(cluster *existing.Cluster) error {
				name := cluster.Store.Cluster().Name
				if err := do(cmd.Context(), cluster); err != nil {
					return err
				} else if a.json() {
					return a.encode(map[string]any{"cluster": name, "paused": verb == "pause"})
				}
				a.console.Printf(outcome, name)
				return nil
			})
		},
	}
}

func newAgentRunCommand(a *app) *cobra.Command {
	var root string
	config := agent.Config{Listen: func(address string) (net.Listener, error) { return net.Listen("tcp", address) }}
	cmd := &cobra.Command{
		Use:    "run",
		Short:  "Run the agent; the unit " + kubeagent.Unit + " does this on each control-plane node",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Env, err = a.env(cmd.Context()); err != nil {
				return err
			}
			config.Root, config.Journal = os.DirFS(root), slog.New(slog.NewTextHandler(a.console.Err, &slog.HandlerOptions{ReplaceAttr: forJournal}))
			return agent.Run(cmd.Context(), config)
		},
	}
	cmd.Flags().StringVar(&config.Node, "node", "", "the name of this node")
	cmd.Flags().StringVar(&config.MetricsAddress, "metrics-address", fmt.Sprint("127.0.0.1:", kubeagent.MetricsPort), "the address on which to serve Prometheus metrics")
	cmd.Flags().StringVar(&root, "root", "/", "the directory below which the node's files are")
	_ = cmd.MarkFlagRequired("node") // The flag exists.
	return cmd
}

// forJournal leaves out the time, which the journal adds itself, and empty values.
func forJournal(_ []string, attribute slog.Attr) slog.Attr {
	if attribute.Key == slog.TimeKey || attribute.Value.String() == "" {
		return slog.Attr{}
	}
	return attribute
}
