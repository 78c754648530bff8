package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/tui/live"
)

// consent holds the flags of every command that changes a cluster.
type consent struct {
	yes, dryRun, allowDestroy bool
}

func (c *consent) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&c.yes, "yes", "y", false, "do not ask for confirmation")
	cmd.Flags().BoolVar(&c.dryRun, "dry-run", false, "print the plan and change nothing")
	cmd.Flags().BoolVar(&c.allowDestroy, "allow-destroy", false, "with --yes, also make the changes that the plan marks as destructive")
}

// operate shows an operation's plan and, unless this is a dry run, confirms and runs it.
func (a *app) operate(ctx context.Context, op *operation.Operation, c consent) error {
	switch {
	case c.dryRun && a.json():
		return a.encode(op.Plan)
	case c.dryRun:
		report.Plan(a.Stdout, op.Plan, true)
		return nil
	}
	report.Plan(a.Stderr, op.Plan, false)
	// Whoever answers the question has seen the plan, and agrees to all of it.
	if op.AllowDestroy = c.allowDestroy || !c.yes; !op.AllowDestroy {
		if err := op.Plan.RefuseUnrequested(); err != nil {
			return err
		}
	}
	if !c.yes && !op.Plan.Settled() {
		if err := a.confirmPlan(ctx, op.Plan); err != nil {
			return err
		}
	}

	defer outliveReaders()()
	opts := engine.Options{TimeoutFactor: a.patience, Stop: a.interrupts.first.Done()}
	switch {
	case a.fullScreen() && !op.Plan.Idle():
		return a.runLive(op, opts)
	case a.json():
		opts.Events = func(event engine.Event) { _ = a.encode(event) } // The run log has them too.
	case !op.Plan.Idle():
		opts.Events = report.NewProgress(a.Stderr).Event
	}
	defer context.AfterFunc(a.interrupts.first, func() {
		report.Line(a.Stderr, "Stopping once the changes under way are made. Press Ctrl-C again to abort them.")
	})()
	return op.Run(a.interrupts.second, opts)
}

func (a *app) runLive(op *operation.Operation, opts engine.Options) error {
	work := live.Work{
		Title:     op.Plan.Operation + " " + op.Plan.Cluster,
		Interrupt: a.interrupts.raise, Stopping: opts.Stop,
		Run: func(events func(engine.Event)) error {
			opts.Events = events
			return op.Run(a.interrupts.second, opts)
		},
	}
	if op.Tails != nil {
		work.Journals = op.Tails
	}
	return live.Progress(a.screen(), work)
}
