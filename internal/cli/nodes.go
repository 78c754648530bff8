package cli

import (
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/drain"
	"example.com/kcl/internal/ops/reboot"
	"example.com/kcl/internal/ops/repair"
	"example.com/kcl/internal/ops/replace"
	"example.com/kcl/internal/ops/scale"
	"example.com/kcl/internal/ops/upgrade"
	"example.com/kcl/internal/reconcile"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
)

func newScaleCommand(a *app) *cobra.Command {
	var (
		remove []string
		opts   rollout.Options
	)
	cmd := &cobra.Command{
		Use:     "scale POOL COUNT",
		Short:   "Change the number of nodes in a worker pool or in the control plane",
		Example: "  kcl scale default 5\n  kcl scale default 4 --remove node-2\n  kcl scale control-plane 3",
		Args:    cobra.ExactArgs(2),
	}
	addRolloutFlags(cmd, &opts)
	cmd.Flags().StringSliceVar(&remove, "remove", nil, "the nodes to remove (default: those that are down, then the newest)")
	return setOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		count, err := strconv.Atoi(req.args[1])
		if err != nil || count < 0 {
			return nil, usage("%q is not a number of nodes", req.args[1]).WithFix("Give the pool's name and then its size, such as `kcl scale default 3`.")
		}
		req.target.Nodes = remove
		return scale.Plan(ctx, req.env, req.target, req.args[0], count, opts)
	})
}

func newUpgradeCommand(a *app) *cobra.Command {
	var (
		to   reconcile.Upgrades
		opts rollout.Options
	)
	cmd := &cobra.Command{
		Use:     "upgrade",
		Short:   "Upgrade Kubernetes in place, or replace nodes to change their image or flavor",
		Example: "  kcl upgrade --version 1.37\n  kcl upgrade --image debian-13 --max-surge 25%\n  kcl upgrade --flavor m1.large --pool default",
		Args:    cobra.NoArgs,
	}
	addReplacementFlags(cmd, &opts)
	cmd.Flags().StringVar(&to.Version, "version", "",
		"the Kubernetes version, or a minor release for its newest known patch; the minor releases in between are installed one after another")
	cmd.Flags().StringVar(&to.Image, "image", "", "the image's name, which is looked up again, or its ID")
	cmd.Flags().StringVar(&to.Flavor, "flavor", "", "the flavor's name or ID")
	cmd.Flags().StringVar(&to.Pool, "pool", "", "change the image or flavor of this pool only (default: all pools)")
	return setOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		switch {
		case to.Version+to.Image+to.Flavor == "":
			return nil, usage("`kcl upgrade` needs a value for --version, --image or --flavor").
				WithFix("`kcl versions` lists what the cluster can be upgraded to. For example: `kcl upgrade --version 1.37`.")
		case to.Pool != "" && to.Version != "":
			return nil, usage("--version applies to the whole cluster, and --pool applies only to an image or a flavor").WithFix("Run them as two commands.")
		}
		return upgrade.Plan(ctx, req.env, req.target, to, opts)
	})
}

// nodePlanner plans an operation on the nodes that the target names.
type nodePlanner func(context.Context, session.Env, operation.Target, rollout.Options) (*operation.Operation, error)

// setNodeOperation completes a command whose arguments are nodes.
func setNodeOperation(a *app, addFlags func(*cobra.Command, *rollout.Options), plan nodePlanner, cmd *cobra.Command) *cobra.Command {
	var opts rollout.Options
	addFlags(cmd, &opts)
	return setOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		req.target.Nodes = req.args
		return plan(ctx, req.env, req.target, opts)
	})
}

func newReplaceCommand(a *app) *cobra.Command {
	return setNodeOperation(a, addReplacementFlags, replace.Plan, &cobra.Command{
		Use:     "replace NODE...",
		Short:   "Replace a node: create a new one, then drain and delete the old one",
		Example: "  kcl replace node-2\n  kcl replace node-2 node-3 --max-surge 2",
		Args:    cobra.MinimumNArgs(1),
	})
}

func newRebootCommand(a *app) *cobra.Command {
	return setNodeOperation(a, addRolloutFlags, reboot.Plan, &cobra.Command{
		Use:     "reboot [NODE...]",
		Short:   "Drain and reboot the named nodes, or all nodes, one after another",
		Example: "  kcl reboot node-2\n  kcl reboot --max-unavailable 2",
	})
}

func newDrainCommand(a *app) *cobra.Command {
	return setNodeOperation(a, addRolloutFlags, drain.Plan, &cobra.Command{
		Use:     "drain NODE...",
		Short:   "Cordon nodes and evict their pods, until `kcl uncordon`",
		Example: "  kcl drain node-2\n  kcl drain node-2 --force --drain-timeout 5m",
		Args:    cobra.MinimumNArgs(1),
	})
}

func newUncordonCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "uncordon NODE...", Short: "Uncordon nodes, so that pods can be scheduled on them again", Example: "  kcl uncordon node-2", Args: cobra.MinimumNArgs(1)}
	return setOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		req.target.Nodes = req.args
		return drain.PlanUncordon(ctx, req.env, req.target)
	})
}

func newRepairCommand(a *app) *cobra.Command {
	var opts repair.Options
	cmd := &cobra.Command{
		Use:     "repair",
		Short:   "Repair an unhealthy cluster, trying the least harmful remedy first",
		Example: "  kcl repair --dry-run\n  kcl repair --yes",
		Args:    cobra.NoArgs,
	}
	addRolloutFlags(cmd, &opts.Options)
	cmd.Flags().IntVar(&opts.MaxDown, "max-down", 0, "stop if more nodes than this are down (default: a third of the nodes, and at least one)")
	cmd.Flags().DurationVar(&opts.Wait, "wait", repair.DefaultWait, "how long to wait for a node to recover after each remedy")
	return setOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		if opts.MaxDown < 0 || opts.Wait <= 0 {
			return nil, usage("--max-down must not be negative, and --wait must be greater than zero").WithFix("Give values such as 2 and 5m.")
		}
		return repair.Plan(ctx, req.env, req.target, opts)
	})
}
