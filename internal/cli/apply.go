package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/ops/apply"
	"example.com/kcl/internal/ops/handover"
	"example.com/kcl/internal/rollout"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

// exitDiffers is the exit code of --exit-code, and of nothing else.
const exitDiffers = 4

func newApplyCommand(a *app) *cobra.Command {
	var (
		path                string
		exitCode, mayCreate bool
		identity            string
		opts                rollout.Options
	)
	cmd := &cobra.Command{
		Use:     "apply -f FILE",
		Short:   "Change a cluster to match its cluster file, and fix any drift",
		Example: "  kcl config > cluster.yaml\n  kcl apply -f cluster.yaml --dry-run\n  kcl apply -f cluster.yaml --yes --allow-destroy\n  kcl apply -f cluster.yaml --create --yes --identity ci-key -o json",
		Args:    cobra.NoArgs,
	}
	r := newRunner(a, cmd)
	addFileFlag(cmd, &path)
	addReplacementFlags(cmd, &opts)
	cmd.Flags().BoolVar(&exitCode, "exit-code", false, "with --dry-run, exit with "+strconv.Itoa(exitDiffers)+" if the cluster differs from the file")
	cmd.Flags().BoolVar(&mayCreate, "create", false, "create the cluster if it does not exist, and fetch its state from the control plane if this machine has none")
	cmd.Flags().StringVarP(&identity, "identity", "i", "", "with --create, your private SSH key for fetching the state (default: the keys of ssh-agent, and those in ~/.ssh)")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if exitCode && !r.dryRun {
			return usage("--exit-code requires --dry-run").WithFix("Pass --dry-run too.")
		}
		if identity != "" && !mayCreate {
			return usage("--identity is used only to fetch the cluster's state").WithFix("Pass --create too, or run `kcl recover`.")
		}
		env, file, err := a.readFile(cmd.Context(), path)
		if err != nil {
			return err
		}
		if mayCreate {
			if created, err := createIfAbsent(cmd.Context(), r, env, file, identity); err != nil || created {
				return cmp.Or(err, differs(exitCode))
			}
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
		return differs(exitCode && (!op.Plan.Settled() || len(op.Plan.Down) > 0))
	}
	return cmd
}

// differs returns the status of --exit-code, or nil.
func differs(reported bool) error {
	if reported {
		return exitStatus(exitDiffers)
	}
	return nil
}

// createIfAbsent creates the file's cluster unless it exists, in which case this machine has its state afterwards.
func createIfAbsent(ctx context.Context, r *runner, env session.Env, file clusterfile.Document, identity string) (created bool, err error) {
	if found, err := locateWithState(ctx, r.app, env, file, identity); err != nil || found != apply.Absent {
		return false, err
	}
	recoverable := func(c *spec.Cluster) error { return apply.RefuseUnrecoverable(env, c, identity) }
	return true, createCluster(ctx, r.app, env, file, createOptions{runner: r, check: recoverable})
}

// locateWithState looks for a file's cluster, and first fetches its state if only the cloud has it. It does so in a dry run too,
// which needs the state for its plan. That changes nothing in the cluster.
func locateWithState(ctx context.Context, a *app, env session.Env, file clusterfile.Document, identity string) (apply.Whereabouts, error) {
	selecting, found, err := apply.Locate(ctx, env, file)
	if err != nil || found == apply.Absent || found == apply.Created {
		return found, err
	}
	op, err := handover.Recover(ctx, selecting, handover.RecoverOptions{Identity: identity, File: &file})
	if err != nil && found == apply.UnfinishedElsewhere {
		return found, failure.New(failure.Refused, "another machine has begun to create the cluster, and its state could not be fetched: %s", err.Error()).
			WithFix("If that run has ended, run `kcl delete %s`, and then the same command again.", file.Peek("name"))
	} else if err != nil {
		return found, fmt.Errorf("the cluster exists, and its state could not be fetched: %w", err)
	}
	if err := cmp.Or(op.Run(ctx, engine.Options{}), op.Close()); err != nil {
		return found, err
	}
	a.console.Notef("The state of cluster %s was fetched from its control plane.", op.Plan.Cluster)
	_, found, err = apply.Locate(ctx, env, file)
	return found, err
}
