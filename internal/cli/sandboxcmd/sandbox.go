// Package sandboxcmd holds the `kcl sandbox` commands.
package sandboxcmd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/ops/destroy"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/sandbox"
	"example.com/kcl/internal/sandbox/api"
	"example.com/kcl/internal/sandbox/compute"
	"example.com/kcl/internal/session"
)

// EnvFunc returns the environment that holds the state of the user's clusters.
type EnvFunc func(context.Context) (session.Env, error)

// New returns `kcl sandbox` with its subcommands.
func New(env EnvFunc) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sandbox",
		Short: "Run a small OpenStack on this machine",
		// Without these two, cobra answers a mistyped subcommand with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		newUpCommand(env),
		newBuildCommand(),
		newFaultCommand(),
		newDownCommand(env),
		subcommand("status", "Show whether the sandbox is running, and at which address", runStatus),
		subcommand("env", `Print the variables that select the sandbox, for eval "$(kcl sandbox env)"`, runEnv),
		subcommand("resources", "List what exists in the sandbox, in every project", runResources),
		&cobra.Command{
			Use:    "serve ARGUMENT",
			Short:  "Run the sandbox's daemon, which `kcl sandbox up` starts",
			Hidden: true,
			Args:   cobra.ExactArgs(1),
			RunE: func(cmd *cobra.Command, args []string) error {
				return sandbox.Serve(cmd.Context(), args[0], cmd.ErrOrStderr())
			},
		},
	)
	return cmd
}

// subcommand returns a command that takes no arguments, and works on the sandbox that the environment selects.
func subcommand(path, short string, run func(*cobra.Command, sandbox.Sandbox) error) *cobra.Command {
	return &cobra.Command{
		Use:     path[strings.LastIndex(path, " ")+1:],
		Short:   short,
		Example: "  kcl sandbox " + path,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := sandbox.FromEnvironment()
			if err != nil {
				return err
			}
			return run(cmd, s)
		},
	}
}

func newUpCommand(env EnvFunc) *cobra.Command {
	var options sandbox.Options
	cmd := subcommand("up", "Start the sandbox", func(cmd *cobra.Command, s sandbox.Sandbox) error {
		status, err := Up(cmd.Context(), s, options, env, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		return printResult(cmd, status, status.Welcome(os.Args[0]))
	})
	addContentFlags(cmd, &options)
	cmd.Flags().BoolVar(&options.NoNodes, "no-nodes", false, "serve only the APIs, which needs neither Linux nor root")
	cmd.Flags().BoolVar(&options.NextImage, "next-image", false, "add the image debian-12-next, to replace nodes with")
	cmd.Flags().StringArrayVar(&options.Load, "load", nil, "add the image archive `FILE` to the registry (repeatable)")
	cmd.Flags().StringSliceVar(&options.Profiles, "profile", nil,
		"emulate the kind of cloud called `NAME` (repeatable): "+strings.Join(api.ProfileNames(), ", "))
	cmd.Flags().Uint16Var(&options.Port, "port", 0, "serve the APIs on this loopback `PORT` (default: a free one)")
	cmd.Flags().TextVar(&options.CIDR, "cidr", netip.Prefix{}, "the `CIDR` of floating IPs, a /24 in which this machine then reaches no other host (default: "+compute.External{}.CIDR().String()+")")
	return cmd
}

// Up starts the sandbox. If that replaces an earlier sandbox, it removes the state of the clusters that were in it.
func Up(ctx context.Context, s sandbox.Sandbox, options sandbox.Options, env EnvFunc, log io.Writer) (sandbox.Status, error) {
	before := s.Projects()
	status, err := s.Up(ctx, options, log)
	if errors.As(err, new(sandbox.OptionsError)) {
		return status, failure.New(failure.BadInput, "%w", err)
	}
	return status, errors.Join(err, forgetLostClusters(ctx, s, before, env, log))
}

func newBuildCommand() *cobra.Command {
	var options sandbox.Options
	cmd := subcommand("build", "Fill the cache with the servers' image and downloads, as `kcl sandbox up` does",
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
	cmd.Flags().BoolVar(&options.BakedImage, "baked-image", false, "add the image debian-12-baked, which has a Kubernetes node's binaries")
}

func newDownCommand(env EnvFunc) *cobra.Command {
	return subcommand("down", "Stop the sandbox and remove everything in it, except the cache", func(cmd *cobra.Command, s sandbox.Sandbox) error {
		ctx, log, before := cmd.Context(), cmd.ErrOrStderr(), s.Projects()
		return errors.Join(s.Down(ctx, log), forgetLostClusters(ctx, s, before, env, log))
	})
}

// forgetLostClusters removes the state of the clusters that were in a sandbox that is gone.
// Nothing could delete them, and they would conflict with new clusters of the same names.
func forgetLostClusters(ctx context.Context, s sandbox.Sandbox, projectsBefore []string, newEnv EnvFunc, log io.Writer) error {
	if len(projectsBefore) == 0 || slices.Equal(projectsBefore, s.Projects()) {
		return nil
	}
	env, err := newEnv(ctx)
	if err != nil {
		return err
	}
	names, err := destroy.EraseStates(env, projectsBefore)
	for _, name := range names {
		report.Line(log, "Cluster %s was deleted with the sandbox. Its state is removed.", name)
	}
	return err
}

func runStatus(cmd *cobra.Command, s sandbox.Sandbox) error {
	status, err := s.Status(cmd.Context())
	if err != nil {
		return err
	}
	return printResult(cmd, status, status.String())
}

func runEnv(cmd *cobra.Command, s sandbox.Sandbox) error {
	exports, err := s.Env()
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(cmd.OutOrStdout(), exports)
	return err
}

func runResources(cmd *cobra.Command, s sandbox.Sandbox) error {
	resources, err := s.Resources(cmd.Context())
	if err != nil {
		return err
	}
	return printResult(cmd, resources, resources.String())
}

// printResult prints the value as JSON if the root's --output asks for it, and otherwise the text.
func printResult(cmd *cobra.Command, value any, text string) error {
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
