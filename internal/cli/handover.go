package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/handover"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/vault"
)

func (a *app) handoverCommands() []*cobra.Command {
	return []*cobra.Command{a.exportCommand(), a.importCommand(), a.recoverCommand(), a.unlockCommand()}
}

// stateCommand is changeCommand for an operation that asks only before it gives something up.
func (a *app) stateCommand(cmd *cobra.Command, planOperation planner, outcome func(done plan.Plan, args []string) string) *cobra.Command {
	return a.plannedCommand(cmd, planOperation, func(ctx context.Context, op *operation.Operation, c consent, args []string) error {
		c.yes = c.yes || !slices.ContainsFunc(op.Plan.Changes, func(change plan.Change) bool { return change.Destructive })
		if err := a.operate(ctx, op, c); err != nil || c.dryRun || a.json() {
			return err
		}
		report.Line(a.Stdout, "%s", outcome(op.Plan, args))
		return nil
	})
}

func (a *app) exportCommand() *cobra.Command {
	var flags lockFlags
	cmd := a.stateCommand(&cobra.Command{
		Use:     "export FILE",
		Short:   "Write a cluster's state and keys to one encrypted file, for a colleague or a CI job",
		Example: "  kcl export demo.age\n  kcl export demo.age --recipient colleague.pub",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, env session.Env, target operation.Target, args []string) (*operation.Operation, error) {
		return handover.Export(ctx, env, target, args[0], func() (vault.Recipients, error) { return a.vaultLock(ctx, flags, args[0]) })
	}, func(plan plan.Plan, args []string) string {
		return fmt.Sprintf("Cluster %s is exported to %s. `kcl import` reads it.", plan.Cluster, args[0])
	})
	flags.addFlags(cmd)
	return cmd
}

func (a *app) importCommand() *cobra.Command {
	var flags keyFlags
	cmd := a.stateCommand(&cobra.Command{
		Use:     "import FILE",
		Short:   "Take over a cluster from a file that `kcl export` wrote",
		Example: "  kcl import demo.age --os-cloud mine\n  kcl import demo.age --identity ~/.ssh/id_ed25519",
		Args:    cobra.ExactArgs(1),
	}, func(ctx context.Context, env session.Env, target operation.Target, args []string) (*operation.Operation, error) {
		return handover.Import(ctx, env, args[0], a.vaultKey(ctx, flags), target.DryRun)
	}, stateIs("imported"))
	flags.addFlags(cmd)
	return cmd
}

func stateIs(done string) func(plan.Plan, []string) string {
	return func(plan plan.Plan, _ []string) string {
		if plan.Settled() {
			return fmt.Sprintf("The state of cluster %s here is as new or newer, and is kept.", plan.Cluster)
		}
		return fmt.Sprintf("Cluster %s is %s.", plan.Cluster, done)
	}
}

func (a *app) recoverCommand() *cobra.Command {
	var opts handover.RecoverOptions
	cmd := a.stateCommand(&cobra.Command{
		Use:   "recover [NAME]",
		Short: "Rebuild a cluster's lost state from its control plane, with your own SSH key",
		Long: "Rebuild a cluster's lost state from the copy on its control plane. It takes a login to the\n" +
			"project, and an SSH key that is in the cluster's access.sshKeys. The node's host key is\n" +
			"checked against its console log, or else by its fingerprint.",
		Example: "  kcl recover demo\n  kcl recover demo --identity ~/.ssh/work --bastion me@jump.example.org",
		Args:    a.namedCluster,
	}, func(ctx context.Context, env session.Env, target operation.Target, _ []string) (*operation.Operation, error) {
		if opts.DryRun = target.DryRun; a.interactive() {
			opts.Confirm = func(address, fingerprint string) (bool, error) {
				report.Line(a.Stderr, "No console log vouches for the host key of %s, whose fingerprint is %s.", address, fingerprint)
				err := a.confirm(ctx, "Have you checked that it is a control-plane node's?")
				return err == nil, err
			}
		}
		return handover.Recover(ctx, env, opts)
	}, stateIs("recovered"))
	flags := cmd.Flags()
	flags.StringVarP(&opts.Identity, "identity", "i", "", "your private SSH key (default: the agent's, and those in ~/.ssh)")
	flags.StringVar(&opts.User, "user", "", "the nodes' login user (default: the one in the console log, or each system's in turn)")
	flags.StringVar(&opts.Bastion, "bastion", "", "USER@HOST[:PORT], or none (default: that of the state here, or of the site's defaults)")
	flags.StringArrayVar(&opts.Fingerprints, "fingerprint", nil, "trust the host key with this SHA256: fingerprint; may be repeated")
	flags.BoolVar(&opts.KeepLocal, "keep-local", false, "give up the cluster's own state for the one here, if the two differ")
	return cmd
}

func (a *app) unlockCommand() *cobra.Command {
	return a.stateCommand(&cobra.Command{
		Use:   "unlock [NAME]",
		Short: "Break the lock that another operator's dead run holds on a cluster",
		Args:  cobra.MaximumNArgs(1),
	}, func(ctx context.Context, env session.Env, target operation.Target, args []string) (*operation.Operation, error) {
		a.selectCluster(args)
		env.Selectors = a.selectors()
		return handover.Unlock(ctx, env, target.DryRun)
	}, func(plan plan.Plan, _ []string) string {
		return fmt.Sprintf("Cluster %s is not locked.", plan.Cluster)
	})
}
