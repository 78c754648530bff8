package cli

import (
	"context"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/backup"
	"example.com/kcl/internal/ops/restore"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/snapshots"
	"example.com/kcl/internal/vault"
)

func (a *app) backupCommand() *cobra.Command {
	var (
		flags   lockFlags
		consent consent
	)
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Write a snapshot of etcd and the cluster's keys to an encrypted file",
		Long: "Write a verified snapshot of etcd, with the cluster's keys and state, to a new file that age encrypts.\n" +
			"It changes nothing in the cluster, so it asks for no confirmation. It works without the cloud's API, and without a quorum.",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			consent.yes = true
			return a.withCluster(cmd.Context(), nil, func(cluster *existing.Cluster) error {
				return a.backUp(cmd.Context(), cluster, args[0], flags, consent)
			})
		},
	}
	flags.addFlags(cmd)
	consent.addFlags(cmd)
	return cmd
}

func (a *app) backUp(ctx context.Context, cluster *existing.Cluster, path string, flags lockFlags, c consent) (err error) {
	if err := backup.CanBackUp(cluster); err != nil {
		return err
	}
	var lock vault.Recipients
	if c.dryRun && len(flags.recipients) == 0 {
		err = vault.CheckNewPath(path)
	} else {
		lock, err = a.vaultLock(ctx, flags, path)
	}
	if err != nil {
		return err
	}
	op, err := backup.Plan(ctx, cluster, path, lock)
	if err != nil {
		return err
	}
	defer op.Close()
	if err := a.operate(ctx, op, c); err != nil || c.dryRun || a.json() {
		return err
	}
	report.Line(a.Stdout, "Cluster %s is backed up in %s. Whoever can open that file can control the cluster.", op.Plan.Cluster, path)
	return nil
}

func (a *app) snapshotsCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "snapshots",
		Short: "List the snapshots of etcd and their copies on workers, on this machine and in object storage",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withCluster(cmd.Context(), nil, func(cluster *existing.Cluster) error {
				list, err := snapshots.List(cmd.Context(), cluster)
				if err != nil {
					return err
				}
				if a.json() {
					return a.encode(list)
				}
				report.Snapshots(a.Stdout, list)
				return nil
			})
		},
	}
}

func (a *app) restoreCommand() *cobra.Command {
	var (
		flags keyFlags
		opts  restore.Options
	)
	cmd := &cobra.Command{
		Use:   "restore [FILE]",
		Short: "Put a backup or a snapshot in the place of etcd's data, and rebuild lost control-plane servers",
		Long: "Put a backup or a snapshot in the place of etcd's data, which is saved first. Control-plane servers that are gone are made again.\n" +
			"--snapshot latest finds the newest usable snapshot on the nodes, on this machine or in object storage.\n" +
			"With no FILE and no --snapshot, finish a restore that was interrupted.",
		Args: cobra.MaximumNArgs(1),
	}
	flags.addFlags(cmd)
	cmd.Flags().StringVar(&opts.Snapshot, "snapshot", "", "in place of a file: latest, or a name that kcl snapshots lists")
	cmd.Flags().StringVar(&opts.Image, "image", "", "the control plane's image from now on, if the cloud no longer has the old one")
	cmd.Flags().StringVar(&opts.Flavor, "flavor", "", "the same for its flavor")
	cmd.Flags().BoolVar(&opts.Again, "again", false, "restore once more, although the same command has already done so")
	return a.changeCommand(cmd, func(ctx context.Context, env session.Env, target operation.Target, args []string) (*operation.Operation, error) {
		if len(args) > 0 {
			if opts.File = args[0]; opts.File == "" || opts.Snapshot != "" {
				return nil, usage("a restore takes one snapshot").WithFix("Pass a file's name or --snapshot, and not both.")
			}
		}
		opts.Key = a.vaultKey(ctx, flags)
		return restore.Plan(ctx, env, target, opts)
	})
}
