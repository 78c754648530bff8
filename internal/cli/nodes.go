package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/reboot"
	"example.com/kcl/internal/ops/repair"
	"example.com/kcl/internal/ops/replace"
	"example.com/kcl/internal/ops/scale"
	"example.com/kcl/internal/ops/upgrade"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/session"
)

func (a *app) scaleCommand() *cobra.Command {
	var (
		remove []string
		pace   paceFlags
	)
	cmd := &cobra.Command{
		Use:     "scale POOL COUNT",
		Short:   "Give a pool, or the control plane, more or fewer nodes",
		Example: "  kcl scale default 5\n  kcl scale default 4 --remove node-2\n  kcl scale control-plane 3",
		Args:    cobra.ExactArgs(2),
	}
	pace.add(cmd)
	cmd.Flags().StringSliceVar(&remove, "remove", nil, "a node that is to go (default: those that are down, then the newest)")
	return a.changeCommand(cmd, func(ctx context.Context, env session.Env, target operation.Target, args []string) (*operation.Operation, error) {
		count, err := strconv.Atoi(args[1])
		if err != nil || count < 0 {
			return nil, usage("%q is not a number of nodes", args[1]).WithFix("Write the pool and then its size, such as `kcl scale default 3`.")
		}
		target.Nodes = remove
		return scale.Plan(ctx, env, target, args[0], count, pace.Options)
	})
}

func (a *app) upgradeCommand() *cobra.Command {
	var (
		to   reconcile.Upgrades
		pace paceFlags
	)
	cmd := &cobra.Command{
		Use:     "upgrade",
		Short:   "Upgrade Kubernetes in place, or replace nodes with ones of another image or flavor",
		Example: "  kcl upgrade --version 1.37\n  kcl upgrade --image debian-13 --max-unavailable 2\n  kcl upgrade --flavor m1.large --pool default",
		Args:    cobra.NoArgs,
	}
	pace.add(cmd)
	cmd.Flags().StringVar(&to.Version, "version", "", "the version of Kubernetes, or a minor release for its newest known patch; each minor release on the way is installed in turn")
	cmd.Flags().StringVar(&to.Image, "image", "", "the image's name, which is looked up again, or its ID")
	cmd.Flags().StringVar(&to.Flavor, "flavor", "", "the flavor's name or ID")
	cmd.Flags().StringVar(&to.Pool, "pool", "", "the one pool that gets the image or flavor (default: all)")
	cmd.MarkFlagsOneRequired("version", "image", "flavor")
	return a.changeCommand(cmd, func(ctx context.Context, env session.Env, target operation.Target, _ []string) (*operation.Operation, error) {
		switch {
		case to.Version+to.Image+to.Flavor == "":
			return nil, usage("--version, --image and --flavor are all empty").WithFix("Give one of them a value.")
		case to.Pool != "" && to.Version != "":
			return nil, usage("a version is the whole cluster's, and --pool is for an image or a flavor").WithFix("Run them as two commands.")
		}
		return upgrade.Plan(ctx, env, target, to, pace.Options)
	})
}

func (a *app) replaceCommand() *cobra.Command {
	var pace paceFlags
	cmd := &cobra.Command{Use: "replace NODE...", Short: "Replace a node: create a new one, then drain and delete the old one", Args: cobra.MinimumNArgs(1)}
	pace.add(cmd)
	return a.changeCommand(cmd, func(ctx context.Context, env session.Env, target operation.Target, args []string) (*operation.Operation, error) {
		target.Nodes = args
		return replace.Plan(ctx, env, target, pace.Options)
	})
}

func (a *app) rebootCommand() *cobra.Command {
	var pace paceFlags
	cmd := &cobra.Command{Use: "reboot [NODE...]", Short: "Drain and reboot nodes, or all of them, one after another"}
	pace.add(cmd)
	return a.changeCommand(cmd, func(ctx context.Context, env session.Env, target operation.Target, args []string) (*operation.Operation, error) {
		target.Nodes = args
		return reboot.Plan(ctx, env, target, pace.Options)
	})
}

func (a *app) repairCommand() *cobra.Command {
	var (
		opts repair.Options
		pace paceFlags
	)
	cmd := &cobra.Command{
		Use:   "repair",
		Short: "Bring a cluster back to health, with the least harmful remedy first",
		Long: "Fix the causes outside the nodes, and wait. Then restart the services of each node that is still down, then reboot it, and only then replace it.\n" +
			"It ends with the test of `kcl verify`. It never finishes another command's removals or updates, so it is safe to run on a schedule.",
		Args: cobra.NoArgs,
	}
	pace.add(cmd)
	cmd.Flags().IntVar(&opts.MaxDown, "max-down", 0, "stop if more nodes than this are down (default: a third, and at least one)")
	cmd.Flags().DurationVar(&opts.Wait, "wait", repair.DefaultWait, "how long a node has to come back after each remedy")
	return a.changeCommand(cmd, func(ctx context.Context, env session.Env, target operation.Target, _ []string) (*operation.Operation, error) {
		if opts.Options = pace.Options; opts.MaxDown < 0 || opts.Wait <= 0 {
			return nil, usage("--max-down is below zero, or --wait is not above it").WithFix("Write ones like 2 and 5m.")
		}
		return repair.Plan(ctx, env, target, opts)
	})
}
