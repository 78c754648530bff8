package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/cli/console"
	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/node"
)

func newSSHCommand(a *app) *cobra.Command {
	var config, tty bool
	cmd := &cobra.Command{
		Use:   "ssh NODE [-- COMMAND]",
		Short: "Open a shell, or run a command, on a node",
		Long:  "Open a shell, or run a command, on a node. As with ssh, the node's shell reads the\ncommand's words as one line, and kcl exits with the command's status.",
		Example: "  kcl ssh node-0\n  kcl ssh node-0 -- sudo kubectl get nodes\n" +
			"  kcl ssh --config > ssh_config && scp -F ssh_config FILE demo-node-1:",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && !config {
				return usage("`kcl ssh` needs the name of a node").WithFix("For example: `kcl ssh node-0`. `kcl status` lists the nodes.")
			}
			return a.withCluster(cmd.Context(), func(cluster *existing.Cluster) error {
				if !config {
					return attachShell(cmd.Context(), a, cluster, args[0], strings.Join(args[1:], " "), tty)
				}
				text, err := cluster.WriteSSHConfig()
				fmt.Fprint(a.console.Out, text)
				return err
			}, args[:min(len(args), 1)]...)
		},
	}
	cmd.Flags().BoolVar(&config, "config", false, "print an ssh_config for OpenSSH's ssh, scp and rsync")
	cmd.Flags().BoolVarP(&tty, "tty", "t", false, "allocate a terminal for the command")
	return cmd
}

// attachShell runs a command on a node, or a login shell if the command is empty.
func attachShell(ctx context.Context, a *app, cluster *existing.Cluster, nodeName, command string, tty bool) error {
	// The connection comes first, because in raw mode Ctrl-C would not end the wait for it.
	client, err := cluster.Clients.Connect(ctx, nodeName)
	if err != nil {
		return err
	}
	shell := node.Shell{Command: command, Stdin: a.console.In, Stdout: a.console.Out, Stderr: a.console.Err}
	if console.IsTerminal(a.console.In) && (tty || command == "") {
		restore, err := a.console.MakeRaw()
		if err != nil {
			return err
		}
		defer restore()
		shell.Term = cmp.Or(a.process.Getenv("TERM"), "xterm")
		shell.Size = func() (width, height int) { return console.Size(a.console.Out, a.console.In) }
	}
	status, err := client.Attach(ctx, shell)
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}
