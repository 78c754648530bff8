package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/ops/destroy"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/sandbox"
	"example.com/kcl/internal/sandbox/api"
)

func (a *app) sandboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a small OpenStack on this machine",
		Long: `Run a small OpenStack on this machine. Its APIs are emulated; its servers are
real systemd containers, which need Linux and root.

KCL_SANDBOX_HOME moves its run-time folder, and KCL_SANDBOX_CACHE its build cache.`,
		// Without these two, cobra answers a mistyped subcommand with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		a.sandboxUpCommand(),
		newSandboxBuildCommand(),
		newSandboxFaultCommand(),
		sandboxSubcommand("down", "Stop the sandbox and remove everything in it, except the cache", a.sandboxDown),
		sandboxSubcommand("status", "Show whether the sandbox is running, and where", runSandboxStatus),
		sandboxSubcommand("env", `Print the variables that select the sandbox, for eval "$(kcl sandbox env)"`, runSandboxEnv),
		sandboxSubcommand("resources", "List what exists in the sandbox, in every project", runSandboxResources),
		&cobra.Command{
			Use:    "serve ARGUMENT",
			Short:  "Be the daemon that up starts",
			Hidden: true,
			Args:   cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				return sandbox.Serve(cmd.Context(), args[0], cmd.ErrOrStderr())
			},
		},
	)
	return cmd
}

func sandboxSubcommand(name, short string, run func(*cobra.Command, sandbox.Sandbox) error) *cobra.Command {
	return &cobra.Command{
		Use:   name,
		Short: short,
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := sandbox.FromEnvironment()
			if err != nil {
				return err
			}
			return run(cmd, s)
		},
	}
}

func (a *app) sandboxUpCommand() *cobra.Command {
	var options sandbox.Options
	cmd := sandboxSubcommand("up", "Start the sandbox", func(cmd *cobra.Command, s sandbox.Sandbox) error {
		before := s.Projects()
		status, err := s.Up(cmd.Context(), options, cmd.ErrOrStderr())
		if errors.As(err, new(sandbox.OptionsError)) {
			return usage("%w", err)
		}
		if err = errors.Join(err, a.archiveLostClusters(cmd, s, before)); err != nil {
			return err
		}
		return printSandboxResult(cmd, status, status.Welcome(os.Args[0]))
	})
	addContentFlags(cmd, &options)
	cmd.Flags().BoolVar(&options.NoNodes, "no-nodes", false, "serve the APIs alone, which needs neither Linux nor root")
	cmd.Flags().BoolVar(&options.NextImage, "next-image", false, "add the image debian-12-next, to replace nodes with")
	cmd.Flags().StringArrayVar(&options.Load, "load", nil, "add the image archive `FILE` to the registry (repeatable)")
	cmd.Flags().StringSliceVar(&options.Profiles, "profile", nil,
		"be the kind of cloud called `NAME` (repeatable): "+strings.Join(api.ProfileNames(), ", "))
	cmd.Flags().Uint16Var(&options.Port, "port", 0, "serve the APIs on this loopback `PORT` (default: a free one)")
	return cmd
}

func newSandboxBuildCommand() *cobra.Command {
	var options sandbox.Options
	cmd := sandboxSubcommand("build", "Fill the cache with the servers' image and downloads, as up does",
		func(cmd *cobra.Command, s sandbox.Sandbox) error {
			return s.Build(cmd.Context(), options, cmd.ErrOrStderr())
		})
	addContentFlags(cmd, &options)
	return cmd
}

func addContentFlags(cmd *cobra.Command, options *sandbox.Options) {
	cmd.Flags().BoolVar(&options.Full, "full", false,
		"serve the default Kubernetes in place of a prebuilt older one, with upstream's containerd, crictl, kube-router and metrics-server; the first build is slow")
	cmd.Flags().Var(&options.Containerd, "containerd", "the containerd that nodes get; upstream is newer, and is compiled first (default: debian, or upstream with --full)")
	cmd.Flags().Var(&options.Kubernetes, "kubernetes", "also serve this `VERSION` of Kubernetes, such as 1.36 or 1.36.2 (repeatable)")
	cmd.Flags().BoolVar(&options.BakedImage, "baked-image", false, "add the image debian-12-baked, which has a Kubernetes node's programs")
}

func (a *app) sandboxDown(cmd *cobra.Command, s sandbox.Sandbox) error {
	before := s.Projects()
	return errors.Join(s.Down(cmd.Context(), cmd.ErrOrStderr()), a.archiveLostClusters(cmd, s, before))
}

// archiveLostClusters puts away the state of clusters that went with a sandbox.
// Nothing could delete them now, and they would shadow new ones of their name.
func (a *app) archiveLostClusters(cmd *cobra.Command, s sandbox.Sandbox, projectsBefore []string) error {
	if len(projectsBefore) == 0 || slices.Equal(projectsBefore, s.Projects()) {
		return nil
	}
	env, err := a.env(cmd.Context())
	if err != nil {
		return err
	}
	names, err := destroy.EraseStates(env, projectsBefore)
	for _, name := range names {
		report.Line(a.Stderr, "Cluster %s went with the sandbox. Its state is removed.", name)
	}
	return err
}

func runSandboxStatus(cmd *cobra.Command, s sandbox.Sandbox) error {
	status, err := s.Status(cmd.Context())
	if err != nil {
		return err
	}
	return printSandboxResult(cmd, status, status.String())
}

func runSandboxEnv(cmd *cobra.Command, s sandbox.Sandbox) error {
	exports, err := s.Env()
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), exports)
	return err
}

func runSandboxResources(cmd *cobra.Command, s sandbox.Sandbox) error {
	resources, err := s.Resources(cmd.Context())
	if err != nil {
		return err
	}
	return printSandboxResult(cmd, resources, resources.String())
}

// printSandboxResult prints the value as JSON if the root's --output asks for it, and otherwise the text.
func printSandboxResult(cmd *cobra.Command, value any, text string) error {
	output, err := cmd.Flags().GetString("output")
	if err != nil {
		return err
	}
	if output != "json" {
		_, err := fmt.Fprint(cmd.OutOrStdout(), text)
		return err
	}
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
