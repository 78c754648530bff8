package cli

import (
	"github.com/spf13/cobra"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/ops/destroy"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/provision/teardown"
	"example.com/kcl/internal/report"
)

func (a *app) deleteCommand() *cobra.Command {
	var (
		opts    destroy.Options
		consent consent
	)
	cmd := &cobra.Command{
		Use:   "delete [NAME]",
		Short: "Delete a cluster, with its etcd data and node disks. PersistentVolumes in Cinder are kept",
		Long: "Delete a cluster: its servers, network, load balancers and credentials. This destroys etcd's data and every\n" +
			"node's disk, with the snapshots and local volumes on them. Run `kcl backup` first if you may need them.\n" +
			"PersistentVolumes in Cinder are kept, unless you pass --delete-volumes.\n\n" +
			"It also erases the cluster's keys from this machine, and removes the entries that `kcl kubeconfig --merge` added.\n" +
			"Name the cluster with NAME, -c or --id. On a terminal, kcl asks you to type its name.",
		Args: a.namedCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			opts.DryRun = consent.dryRun
			op, err := destroy.Delete(cmd.Context(), env, opts)
			if err != nil {
				return err
			}
			defer op.Close()
			if err := a.operate(cmd.Context(), op, consent); err != nil || consent.dryRun {
				return err
			}
			return a.deleted(op.Plan)
		},
	}
	consent.addFlags(cmd)
	cmd.Flags().BoolVar(&opts.IgnoreNotFound, "ignore-not-found", false, "succeed if the project holds no such cluster")
	cmd.Flags().BoolVar(&opts.DeleteVolumes, "delete-volumes", false, "also delete the PersistentVolumes in Cinder, and their snapshots")
	return cmd
}

func (a *app) deleted(plan plan.Plan) error {
	switch keeps := len(plan.Keeps) > 0; {
	case a.json() && keeps:
		return a.encode(struct {
			Schema int             `json:"schema"`
			Kind   string          `json:"kind"`
			Keeps  []teardown.Kept `json:"keeps"`
		}{engine.Schema, "kept", plan.Keeps})
	case a.json():
		return nil
	case len(plan.Removes) > 0:
		report.Line(a.Stdout, "Cluster %s is deleted.", plan.Cluster)
	case keeps:
		report.Line(a.Stdout, "There is nothing to remove of a cluster named %s.", plan.Cluster)
	default:
		report.Line(a.Stdout, "The project holds nothing of the selected cluster %s, so there was nothing to delete.", plan.Cluster)
	}
	if len(plan.Keeps) > 0 {
		report.Kept(a.Stdout, plan)
	}
	return nil
}

func (a *app) unprotectCommand() *cobra.Command {
	var consent consent
	cmd := &cobra.Command{
		Use:   "unprotect [NAME]",
		Short: "Lift a cluster's deletion protection",
		Args:  a.namedCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			op, err := destroy.Unprotect(cmd.Context(), env, consent.dryRun)
			if err != nil {
				return err
			}
			defer op.Close()
			if err := a.operate(cmd.Context(), op, consent); err != nil || consent.dryRun || a.json() {
				return err
			}
			report.Line(a.Stdout, "Cluster %s is not protected from deletion.", op.Plan.Cluster)
			return nil
		},
	}
	consent.addFlags(cmd)
	return cmd
}
