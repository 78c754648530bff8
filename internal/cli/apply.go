package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/ops/apply"
	"example.com/kcl/internal/rollout"
)

// exitDiffers is the exit code of --exit-code, and of nothing else.
const exitDiffers = 4

func newApplyCommand(a *app) *cobra.Command {
	var (
		path     string
		exitCode bool
		opts     rollout.Options
	)
	cmd := &cobra.Command{
		Use:     "apply -f FILE",
		Short:   "Change a cluster to match its cluster file, and fix any drift",
		Example: "  kcl config > spec.yaml\n  kcl apply -f spec.yaml --dry-run\n  kcl apply -f spec.yaml --yes --allow-destroy",
		Args:    cobra.NoArgs,
	}
	r := newRunner(a, cmd)
	addFileFlag(cmd, &path)
	addRolloutFlags(cmd, &opts)
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "with --dry-run, exit with "+strconv.Itoa(exitDiffers)+" if the cluster differs from the file")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if exitCode && !r.dryRun {
			return usage("--exit-code is for a dry run").WithFix("Pass --dry-run too.")
		}
		env, file, err := a.readFile(cmd.Context(), path)
		if err != nil {
			return err
		}
		op, err := apply.Plan(cmd.Context(), env, r.target(), file, opts)
		if err != nil {
			return err
		}
		defer op.Close()
		if err := r.run(cmd.Context(), op); err != nil {
			return err
		}
		r.printOutcome("%s", changed(op.Plan, nil))
		if exitCode && (!op.Plan.Settled() || len(op.Plan.Down) > 0) {
			return exitStatus(exitDiffers)
		}
		return nil
	}
	return cmd
}
