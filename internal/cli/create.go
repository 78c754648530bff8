package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/create"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

// createOptions are the flags of `kcl create`.
type createOptions struct {
	runner      *runner
	path, until string
	timings     bool
	// check, if set, may refuse the resolved file before anything is changed.
	check func(*spec.Cluster) error
}

func newCreateCommand(a *app) *cobra.Command {
	var opts createOptions
	cmd := &cobra.Command{
		Use:     "create [-f FILE]",
		Short:   "Create a cluster, or resume a create that was interrupted",
		Example: "  kcl create    # on a terminal, asks questions and writes the file\n  kcl create -f cluster.yaml --dry-run\n  kcl create -f cluster.yaml --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.path == "" && a.console.Interactive() && !a.json() {
				return createWithWizard(cmd.Context(), a, opts)
			}
			env, file, err := a.readFile(cmd.Context(), opts.path)
			if err != nil {
				return err
			}
			return createCluster(cmd.Context(), a, env, file, opts)
		},
	}
	opts.runner = newRunner(a, cmd)
	addFileFlag(cmd, &opts.path)
	cmd.Flags().StringVar(&opts.until, "until", "", "stop after this phase: "+strings.Join(phaseNames(), ", "))
	cmd.Flags().BoolVar(&opts.timings, "timings", false, "afterwards, print the critical path: the steps that decided how long it took")
	return cmd
}

func createCluster(ctx context.Context, a *app, env session.Env, file clusterfile.Document, opts createOptions) error {
	began := time.Now()
	op, checked, err := create.PlanFile(ctx, env, file, preflight.Options{Until: opts.until, DryRun: opts.runner.dryRun})
	if err != nil {
		return err
	}
	defer op.Close()
	if opts.check != nil {
		if err := opts.check(checked.File.Cluster); err != nil {
			return err
		}
	}
	preflightTime := time.Since(began)
	var run report.Run
	if opts.timings {
		op.Observe = run.Apply
	}
	if err := opts.runner.run(ctx, op); err != nil || opts.runner.dryRun {
		return err
	}
	switch {
	case opts.timings && a.json():
		return a.encode(run.Timings(preflightTime, checked.KeyTime))
	case a.json():
		return nil
	case opts.timings:
		report.CriticalPath(a.console.Err, run.Timings(preflightTime, checked.KeyTime))
	}
	printCreated(a, op, opts.until)
	return nil
}

// printCreated says how far the create has come and, if it is complete, what to run next.
func printCreated(a *app, op *operation.Operation, until string) {
	name, file := op.Plan.Cluster, op.Store.Cluster().Spec
	if until != "" && until != "verify" {
		a.console.Printf("Cluster %s has passed the %s phase. To continue to the end, run the same command without --until.", name, until)
		return
	}
	a.console.Printf("Cluster %s is ready.", name)
	if file.Swarm() {
		a.console.Notef(`  eval "$(%s docker-env -c %s)"`, a.program, name)
	} else {
		a.console.Notef("  %s kubeconfig -c %s --merge", a.program, name)
	}
	a.console.Notef("  %s status -c %s", a.program, name)
	a.console.Notef("  %s logs %s-%s", a.program, name, op.Tails.Nodes()[0].Name)
	if len(file.Access.SSHKeys) == 0 {
		a.console.Notef("The cluster has none of your SSH keys, so you lose access to it if the state on this machine is lost. Save a copy, and keep it elsewhere:")
		a.console.Notef("  %s export %s.age -c %s", a.program, name, name)
	}
}

func phaseNames() (names []string) {
	for _, phase := range operation.Phases() {
		names = append(names, string(phase))
	}
	return names
}
