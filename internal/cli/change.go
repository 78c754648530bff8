package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/node"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/session"
)

// planner plans an operation on a running cluster.
type planner func(ctx context.Context, env session.Env, target operation.Target, args []string) (*operation.Operation, error)

// changeCommand gives a command the flags, the plan, the confirmation and the progress of an operation.
func (a *app) changeCommand(cmd *cobra.Command, plan planner) *cobra.Command {
	return a.plannedCommand(cmd, plan, func(ctx context.Context, op *operation.Operation, c consent, _ []string) error {
		return a.change(ctx, op, c)
	})
}

func (a *app) plannedCommand(cmd *cobra.Command, plan planner, run func(context.Context, *operation.Operation, consent, []string) error) *cobra.Command {
	var consent consent
	consent.addFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		env, err := a.env(cmd.Context())
		if err != nil {
			return err
		}
		op, err := plan(cmd.Context(), env, a.target(consent), args)
		if err != nil {
			return err
		}
		defer op.Close()
		return run(cmd.Context(), op, consent, args)
	}
	return cmd
}

func (a *app) target(c consent) operation.Target {
	return operation.Target{Cluster: a.cluster, DryRun: c.dryRun, Command: node.Quote(append([]string{a.name()}, a.Args...)...)}
}

func (a *app) change(ctx context.Context, op *operation.Operation, c consent) error {
	switch err := a.operate(ctx, op, c); {
	case err != nil || c.dryRun || a.json():
		return err
	case op.Plan.Settled():
		report.Line(a.Stdout, "Cluster %s needed no change.", op.Plan.Cluster)
	default:
		report.Line(a.Stdout, "Cluster %s: %s is done.", op.Plan.Cluster, op.Plan.Operation)
	}
	return nil
}
