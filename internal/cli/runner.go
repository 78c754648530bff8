package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/tui/live"
)

// runner shows an operation's plan, asks for confirmation, and runs the operation with a view of its progress.
type runner struct {
	app                       *app
	yes, dryRun, allowDestroy bool
	// onlyAskIfDestructive skips the question for a plan that has no destructive change.
	onlyAskIfDestructive bool
}

// newRunner adds the flags that every command that changes something takes.
func newRunner(a *app, cmd *cobra.Command) *runner {
	r := &runner{app: a}
	cmd.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask for confirmation")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "print the plan and change nothing")
	cmd.Flags().BoolVar(&r.allowDestroy, "allow-destroy", false, "with --yes, also make the changes that the plan marks as destructive")
	return r
}

// request is what a command has when it plans its operation.
type request struct {
	env    session.Env
	target operation.Target
	args   []string
}

// planner plans a command's operation.
type planner func(context.Context, request) (*operation.Operation, error)

// outcome returns the sentence that ends a successful run.
type outcome func(done plan.Plan, args []string) string

// setOperation makes cmd plan an operation, run it, and say whether it changed the cluster.
func setOperation(a *app, cmd *cobra.Command, planOperation planner) *cobra.Command {
	cmd.RunE = newRunner(a, cmd).runE(planOperation, changed)
	return cmd
}

// changed is the outcome of most operations.
func changed(done plan.Plan, _ []string) string {
	if done.Settled() {
		return fmt.Sprintf("Cluster %s needed no change.", done.Cluster)
	}
	return fmt.Sprintf("Cluster %s: %s is done.", done.Cluster, done.Operation)
}

// runE returns a command's RunE, which plans an operation, runs it and prints its outcome.
func (r *runner) runE(planOperation planner, describe outcome) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		env, err := r.app.env(cmd.Context())
		if err != nil {
			return err
		}
		op, err := planOperation(cmd.Context(), request{env: env, target: r.target(), args: args})
		if err != nil {
			return err
		}
		defer op.Close()
		if err := r.run(cmd.Context(), op); err != nil {
			return err
		}
		r.printOutcome("%s", describe(op.Plan, args))
		return nil
	}
}

func (r *runner) target() operation.Target {
	command := append([]string{r.app.program}, r.app.process.Args...)
	return operation.Target{Cluster: r.app.flags.cluster, DryRun: r.dryRun, Command: node.Quote(command...)}
}

// printOutcome prints nothing after a dry run, or if the output is JSON.
func (r *runner) printOutcome(format string, args ...any) {
	if !r.dryRun && !r.app.json() {
		r.app.console.Printf(format, args...)
	}
}

// run shows an operation's plan. Unless this is a dry run, it then asks for confirmation and executes the operation.
func (r *runner) run(ctx context.Context, op *operation.Operation) error {
	if r.dryRun {
		return printResult(r.app, op.Plan, report.DetailedPlan)
	}
	report.Plan(r.app.console.Err, op.Plan)
	destructive := slices.ContainsFunc(op.Plan.Changes, func(change plan.Change) bool { return change.Destructive })
	asks := !r.yes && (destructive || !r.onlyAskIfDestructive)
	// A user who answers the question has seen the plan, and agrees to all of it.
	if op.AllowDestroy = r.allowDestroy || asks; !op.AllowDestroy {
		if err := op.Plan.RefuseUnrequested(); err != nil {
			return err
		}
	}
	if asks && !op.Plan.Settled() {
		if err := r.confirm(ctx, op.Plan); err != nil {
			return err
		}
	}
	return r.execute(op)
}

func (r *runner) confirm(ctx context.Context, p plan.Plan) error {
	switch verb := p.Operation; {
	case verb == plan.Delete:
		return r.app.console.ConfirmDeletion(ctx, p.Cluster)
	case p.Alters():
		return r.app.console.Confirm(ctx, "Apply these changes to cluster "+p.Cluster+"?")
	default:
		return r.app.console.Confirm(ctx, fmt.Sprintf("%s%s cluster %s?", strings.ToUpper(verb[:1]), verb[1:], p.Cluster))
	}
}

// execute runs an operation, and shows its progress as a full-screen view, as JSON events or as lines.
func (r *runner) execute(op *operation.Operation) error {
	a := r.app
	defer ignoreBrokenPipes()()
	opts := engine.Options{TimeoutFactor: a.flags.patience, Stop: a.interrupts.first.Done()}
	switch {
	case a.fullScreen() && !op.Plan.Idle():
		return r.executeFullScreen(op, opts)
	case a.json():
		opts.Events = func(event engine.Event) { _ = a.encode(event) } // The run log also has the events.
	case !op.Plan.Idle():
		opts.Events = report.NewProgress(a.console.Err).Event
	}
	defer context.AfterFunc(a.interrupts.first, func() {
		a.console.Notef("Stopping after the changes in progress have finished. Press Ctrl-C again to abort them.")
	})()
	return op.Run(a.interrupts.second, opts)
}

func (r *runner) executeFullScreen(op *operation.Operation, opts engine.Options) error {
	work := live.Work{
		Title:     op.Plan.Operation + " " + op.Plan.Cluster,
		Interrupt: r.app.interrupts.raise, Stopping: opts.Stop,
		Run: func(events func(engine.Event)) error {
			opts.Events = events
			return op.Run(r.app.interrupts.second, opts)
		},
	}
	if op.Tails != nil {
		work.Journals = op.Tails
	}
	return live.Progress(r.app.screen(), work)
}
