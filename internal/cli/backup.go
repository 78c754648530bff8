package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/backup"
	"example.com/kcl/internal/ops/restore"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/vault"
)

func newBackupCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "backup FILE",
		Short:   "Write a snapshot of etcd and the cluster's keys to an encrypted file",
		Example: "  kcl backup demo.backup",
		Args:    cobra.ExactArgs(1),
	}
	r, publicKeys := newRunner(a, cmd), addRecipientFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, path := cmd.Context(), args[0]
		r.yes = true
		return a.withCluster(ctx, func(cluster *existing.Cluster) error {
			op, err := backup.Plan(ctx, cluster, path, func() (vault.Recipients, error) {
				if r.dryRun && len(*publicKeys) == 0 {
					// A dry run needs no passphrase.
					return vault.Recipients{}, vault.CheckNewPath(path)
				}
				return readRecipients(ctx, a, *publicKeys, path)
			})
			if err != nil {
				return err
			}
			defer op.Close()
			if err := r.run(ctx, op); err != nil {
				return err
			}
			r.printOutcome("Cluster %s is backed up in %s. Anyone who can decrypt that file can control the cluster.", op.Plan.Cluster, path)
			return nil
		})
	}
	return cmd
}

func newSnapshotsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "snapshots",
		Short:   "List the etcd snapshots and their copies on workers, on this machine and in object storage",
		Example: "  kcl snapshots\n  kcl snapshots -c demo -o json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withCluster(cmd.Context(), func(cluster *existing.Cluster) error {
				list, err := snapshots.List(cmd.Context(), cluster)
				if err != nil {
					return err
				}
				return printResult(a, list, report.Snapshots)
			})
		},
	}
}

func newRestoreCommand(a *app) *cobra.Command {
	var opts restore.Options
	cmd := &cobra.Command{
		Use:     "restore [FILE]",
		Short:   "Restore etcd from a backup or a snapshot, and rebuild lost control-plane servers",
		Example: "  kcl restore demo.backup\n  kcl restore --snapshot latest",
		Args:    cobra.MaximumNArgs(1),
	}
	identityFiles := addIdentityFlag(cmd)
	cmd.Flags().StringVar(&opts.Snapshot, "snapshot", "", "restore this snapshot instead of a file: latest, or a name that kcl snapshots lists")
	cmd.Flags().StringVar(&opts.Image, "image", "", "the control plane's new image, if the cloud has removed the old one")
	cmd.Flags().StringVar(&opts.Flavor, "flavor", "", "the control plane's new flavor, if the cloud has removed the old one")
	cmd.Flags().BoolVar(&opts.Again, "again", false, "restore even if the same command has already completed this restore")
	return setOperation(a, cmd, func(ctx context.Context, req request) (*operation.Operation, error) {
		if len(req.args) > 0 {
			if opts.File = req.args[0]; opts.File == "" || opts.Snapshot != "" {
				return nil, usage("a restore accepts only one snapshot").WithFix("Pass a file's name or --snapshot, and not both.")
			}
		}
		opts.Key = identities(ctx, a, *identityFiles)
		return restore.Plan(ctx, req.env, req.target, opts)
	})
}
