package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/ops/access"
	"example.com/kcl/internal/report"
)

func (a *app) kubeconfigCommand() *cobra.Command {
	var (
		merge bool
		login access.Access
	)
	cmd := &cobra.Command{
		Use:     "kubeconfig [NAME]",
		Short:   "Print a kubeconfig: an administrator's, good for a year, or one for a user",
		Example: "  kcl kubeconfig --merge\n  kcl kubeconfig --user ada --group developers --ttl 8h > ada.yaml",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			// An empty variable in a script must not give an administrator's, or a year.
			if err := refuseEmpty(cmd, "user"); err != nil {
				return err
			}
			if cmd.Flags().Changed("ttl") && login.TTL == 0 {
				return usage("--ttl is zero").WithFix("Write one like 8h.")
			}
			a.selectCluster(args)
			return a.withCluster(cmd.Context(), nil, func(cluster *existing.Cluster) error {
				return a.kubeconfig(cmd.Context(), cluster, login, merge)
			})
		},
	}
	cmd.Flags().BoolVar(&merge, "merge", false, "add the cluster to $KUBECONFIG or ~/.kube/config, and make it current")
	cmd.Flags().DurationVar(&login.TTL, "ttl", 0, "how long it works, such as 8h (default: a year, or a day with --user)")
	cmd.Flags().StringVar(&login.User, "user", "", "log in as this user, who has only the rights that role bindings give")
	cmd.Flags().StringArrayVar(&login.Groups, "group", nil, "a group of the user's; may be repeated")
	return cmd
}

func (a *app) kubeconfig(ctx context.Context, cluster *existing.Cluster, login access.Access, merge bool) (err error) {
	contextName := access.ContextName(cluster, login)
	if merge {
		contextName, err = a.mergeKubeconfig(ctx, cluster, login)
	} else {
		err = a.printKubeconfig(cluster, login)
	}
	if err != nil {
		return err
	}
	for _, note := range []string{login.Rights(), access.KubeconfigNote(cluster, contextName)} {
		if note != "" {
			report.Line(a.Stderr, "%s", note)
		}
	}
	return nil
}

func (a *app) printKubeconfig(cluster *existing.Cluster, login access.Access) error {
	text, err := access.RenderKubeconfig(cluster, login, a.json())
	if err == nil {
		_, err = a.Stdout.Write(text)
	}
	return err
}

// mergeKubeconfig returns the name of the context.
func (a *app) mergeKubeconfig(ctx context.Context, cluster *existing.Cluster, login access.Access) (string, error) {
	name, path, err := access.MergeKubeconfig(ctx, cluster, login)
	if err != nil {
		return "", err
	}
	if usual := access.ContextName(cluster, login); name != usual {
		report.Line(a.Stderr, "The context is named %s, so that entries named %s stay as they are.", name, usual)
	}
	if a.json() {
		return name, a.encode(map[string]string{"context": name, "file": path})
	}
	report.Line(a.Stdout, "The current context of %s is now %s.", path, name)
	return name, nil
}

func (a *app) sshCommand() *cobra.Command {
	var config, tty bool
	cmd := &cobra.Command{
		Use:   "ssh NODE [-- COMMAND]",
		Short: "Open a shell, or run a command, on a node",
		Long:  "Open a shell, or run a command, on a node. As with ssh, the node's shell reads the\ncommand's words as one line, and kcl exits with the command's status.",
		Example: "  kcl ssh node-0\n  kcl ssh node-0 -- sudo kubectl get nodes\n" +
			"  kcl ssh --config > ssh_config && scp -F ssh_config FILE demo-node-1:",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && !config {
				return usage("no node is named").WithFix("Name one, such as node-0.")
			}
			return a.withCluster(cmd.Context(), args[:min(len(args), 1)], func(cluster *existing.Cluster) error {
				if !config {
					return a.ssh(cmd.Context(), cluster, args[0], strings.Join(args[1:], " "), tty)
				}
				text, err := cluster.WriteSSHConfig()
				fmt.Fprint(a.Stdout, text)
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&config, "config", false, "print an ssh_config for OpenSSH's ssh, scp and rsync")
	cmd.Flags().BoolVarP(&tty, "tty", "t", false, "give the command a terminal")
	return cmd
}

func (a *app) ssh(ctx context.Context, cluster *existing.Cluster, node, command string, tty bool) error {
	shell := access.Shell{Command: command, Stdin: a.Stdin, Stdout: a.Stdout, Stderr: a.Stderr}
	if fd, ok := terminal(a.Stdin); ok && (tty || command == "") {
		// In raw mode Ctrl-C would not end the wait for a connection.
		if err := access.ConnectNode(ctx, cluster, node); err != nil {
			return err
		}
		before, err := term.MakeRaw(fd)
		if err != nil {
			return fmt.Errorf("take over the terminal: %w", err)
		}
		defer func() { _ = term.Restore(fd, before) }() // Nothing is left to try if this fails.
		shell.Term, shell.Size = cmp.Or(a.Getenv("TERM"), "xterm"), a.terminalSize
	}
	status, err := access.AttachSSH(ctx, cluster, node, shell)
	if err == nil && status != 0 {
		return exitStatus(status)
	}
	return err
}

func (a *app) terminalSize() (width, height int) {
	for _, stream := range []any{a.Stdout, a.Stdin} {
		if fd, ok := terminal(stream); ok {
			if width, height, err := term.GetSize(fd); err == nil {
				return width, height
			}
		}
	}
	return 80, 24
}
