package cli

import (
	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/ops/diagnose"
	"example.com/kcl/internal/report"
)

func (a *app) diagnoseCommands() []*cobra.Command {
	return []*cobra.Command{a.doctorCommand(), a.verifyCommand(), a.bundleCommand()}
}

func (a *app) doctorCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "doctor [NAME]",
		Short: "Check a cluster from the cloud up, and name the cause of what is wrong",
		Long:  "Check a cluster from the cloud up, and name the cause of what is wrong.\nIt changes nothing, and exits with 1 if it has a finding.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.selectCluster(args)
			return a.withCluster(cmd.Context(), nil, func(cluster *existing.Cluster) error {
				diagnosis, err := diagnose.Doctor(cmd.Context(), cluster)
				switch {
				case err != nil:
				case a.json():
					err = a.encode(diagnosis)
				default:
					report.Diagnosis(a.Stdout, diagnosis)
				}
				if err == nil && diagnosis.Findings > 0 {
					return exitStatus(1)
				}
				return err
			})
		},
	}
}

func (a *app) bundleCommand() *cobra.Command {
	opts := diagnose.BundleOptions{Version: buildVersion(), Clean: report.Clean}
	cmd := &cobra.Command{
		Use:   "bundle [NAME]",
		Short: "Write a cluster's logs and inventory to one archive, without secrets",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if opts.Path == "-" {
				return usage("a bundle cannot go to standard output").WithFix("Give -f a file's name.")
			}
			a.selectCluster(args)
			return a.withCluster(cmd.Context(), nil, func(cluster *existing.Cluster) error {
				bundle, err := diagnose.Bundle(cmd.Context(), cluster, opts)
				if err != nil {
					return err
				}
				if a.json() {
					return a.encode(bundle)
				}
				for _, missing := range bundle.Missing {
					report.Line(a.Stderr, "Not collected: %s", missing)
				}
				report.Line(a.Stdout, "Wrote %s.", bundle.Path)
				return nil
			})
		},
	}
	cmd.Flags().StringVarP(&opts.Path, "file", "f", "", "the archive, which must not exist (default: kcl-NAME-TIME.tar.gz)")
	return cmd
}
