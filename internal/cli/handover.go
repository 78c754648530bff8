package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/handover"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/vault"
)

// setStateOperation is setOperation for a command that works on the state. It asks only before a destructive change.
func setStateOperation(a *app, cmd *cobra.Command, planOperation planner, describe outcome) *cobra.Command {
	r := newRunner(a, cmd)
	r.onlyAskIfDestructive = true
	cmd.RunE = r.runE(planOperation, describe)
	return cmd
}

func newExportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "export FILE",
		Short:   "Write a cluster's state and keys to one encrypted file, for a colleague or a CI job",
		Example: "  kcl export demo.age\n  kcl export demo.age --recipient colleague.pub",
		Args:    cobra.ExactArgs(1),
	}
	recipients := addRecipientFlag(cmd)
	return setStateOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		path := req.args[0]
		return handover.Export(ctx, req.env, req.target, path, func() (vault.Recipients, error) { return readRecipients(ctx, a, *recipients, path) })
	}, func(done plan.Plan, args []string) string {
		return fmt.Sprintf("Cluster %s is exported to %s. `kcl import` reads it.", done.Cluster, args[0])
	})
}

func newImportCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "import FILE",
		Short:   "Import a cluster's state and keys from a file that `kcl export` wrote",
		Example: "  kcl import demo.age --os-cloud mine\n  kcl import demo.age --identity ~/.ssh/id_ed25519",
		Args:    cobra.ExactArgs(1),
	}
	identityFiles := addIdentityFlag(cmd)
	return setStateOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		return handover.Import(ctx, req.env, req.args[0], identities(ctx, a, *identityFiles), req.target.DryRun)
	}, stateOutcome("imported"))
}

// stateOutcome is the outcome of a command that brings a cluster's state to this machine.
func stateOutcome(verb string) outcome {
	return func(done plan.Plan, _ []string) string {
		if done.Settled() {
			return fmt.Sprintf("The local state of cluster %s is the same version or newer, so it is kept.", done.Cluster)
		}
		return fmt.Sprintf("Cluster %s is %s.", done.Cluster, verb)
	}
}

func newRecoverCommand(a *app) *cobra.Command {
	var opts handover.RecoverOptions
	cmd := &cobra.Command{
		Use:     "recover [NAME]",
		Short:   "Rebuild a cluster's lost state from its control plane, with your own SSH key",
		Example: "  kcl recover demo\n  kcl recover demo --identity ~/.ssh/work --bastion me@jump.example.org",
		Args:    a.requiredCluster,
	}
	flags := cmd.Flags()
	flags.StringVarP(&opts.Identity, "identity", "i", "", "your private SSH key (default: the keys of ssh-agent, and those in ~/.ssh)")
	flags.StringVar(&opts.User, "user", "", "the nodes' SSH user (default: the one in the console log, or else the default user of each supported OS)")
	flags.StringVar(&opts.Bastion, "bastion", "", "[USER@]HOST[:PORT], or none (default: the bastion in the local state, or in the site's defaults)")
	flags.StringArrayVar(&opts.Fingerprints, "fingerprint", nil, "trust the host key with this SHA256: fingerprint; may be repeated")
	flags.BoolVar(&opts.KeepLocal, "keep-local", false, "if the local state and the control plane's copy differ, keep the local state and discard the copy")
	return setStateOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		opts.DryRun = req.target.DryRun
		if a.console.Interactive() {
			opts.Confirm = func(address, fingerprint string) (bool, error) {
				a.console.Notef("No console log confirms the host key of %s, whose fingerprint is %s.", address, fingerprint)
				err := a.console.Confirm(ctx, "Have you checked that this key belongs to a control-plane node?")
				return err == nil, err
			}
		}
		return handover.Recover(ctx, req.env, opts)
	}, stateOutcome("recovered"))
}

func newUnlockCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "unlock [NAME]",
		Short:   "Release a cluster's lock after the run that held it has died",
		Example: "  kcl unlock demo",
		Args:    a.optionalCluster,
	}
	return setStateOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		return handover.Unlock(ctx, req.env, req.target.DryRun)
	}, func(done plan.Plan, _ []string) string {
		return fmt.Sprintf("Cluster %s is not locked.", done.Cluster)
	})
}
