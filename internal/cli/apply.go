package cli

import (
	"strconv"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/ops/apply"
	"example.com/kcl/internal/rollout"
)

// exitDiffers is the exit code of --exit-code, and of nothing else.
const exitDiffers = 4

// paceFlags are those of every command that drains nodes.
type paceFlags struct{ rollout.Options }

func (p *paceFlags) add(cmd *cobra.Command) {
	cmd.Flags().IntVar(&p.MaxUnavailable, "max-unavailable", 1, "how many workers may be out of service at once")
	cmd.Flags().DurationVar(&p.DrainTimeout, "drain-timeout", rollout.DefaultDrainTimeout, "how long one node's pods may take to leave it")
	cmd.Flags().BoolVar(&p.Force, "force", false, "end pods that have no controller, or that a disruption budget holds")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if p.MaxUnavailable < 1 || p.DrainTimeout <= 0 {
			return usage("--max-unavailable and --drain-timeout must be above zero").WithFix("Write ones like 2 and 5m.")
		}
		return nil
	}
}

func (a *app) applyCommand() *cobra.Command {
	var (
		path     string
		exitCode bool
		consent  consent
		pace     paceFlags
	)
	cmd := &cobra.Command{
		Use:     "apply -f FILE",
		Short:   "Make a cluster what its file says, and fix what has drifted",
		Example: "  kcl config > spec.yaml\n  kcl apply -f spec.yaml --dry-run\n  kcl apply -f spec.yaml --yes --allow-destroy",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if exitCode && !consent.dryRun {
				return usage("--exit-code is for a dry run").WithFix("Pass --dry-run too.")
			}
			env, file, err := a.readFile(cmd.Context(), path)
			if err != nil {
				return err
			}
			op, err := apply.Plan(cmd.Context(), env, a.target(consent), file, pace.Options)
			if err != nil {
				return err
			}
			defer op.Close()
			if err := a.change(cmd.Context(), op, consent); err != nil {
				return err
			}
			if exitCode && (!op.Plan.Settled() || len(op.Plan.Down) > 0) {
				return exitStatus(exitDiffers)
			}
			return nil
		},
	}
	addFileFlag(cmd, &path)
	consent.addFlags(cmd)
	pace.add(cmd)
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "with --dry-run, exit with "+strconv.Itoa(exitDiffers)+" if the cluster is not as the file says")
	return cmd
}
