package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/operation"
	"example.com/kcl/internal/ops/diagnose"
	"example.com/kcl/internal/ops/verify"
	"example.com/kcl/internal/plan"
	"example.com/kcl/internal/report"
)

func newDoctorCommand(a *app) *cobra.Command {
	const short = "Check a cluster from the cloud up, and name the root cause of each problem"
	return &cobra.Command{
		Use:   "doctor [NAME]",
		Short: short,
		Long:  short + ".\nIt changes nothing, and exits with 1 if it has a finding.",
		Args:  a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withClusterEvenIfGone(cmd.Context(), func(cluster *existing.Cluster) error {
				diagnosis, err := diagnose.Doctor(cmd.Context(), cluster)
				if err != nil {
					return err
				}
				if err := printResult(a, diagnosis, report.Diagnosis); err != nil || diagnosis.Findings == 0 {
					return err
				}
				return exitStatus(1)
			})
		},
	}
}

func newVerifyCommand(a *app) *cobra.Command {
	const short = "Test that pods start, reach each other and a Service, resolve names, and can use a volume"
	var opts verify.Options
	r := &runner{app: a, yes: true}
	cmd := &cobra.Command{
		Use:   "verify [NAME]",
		Short: short,
		Long: short + ".\n" +
			"It starts a test pod on each node (on Swarm, test containers) and removes them afterwards.\n" +
			"It exits with 1 if the test fails, and does so at once if a health condition already shows a fault.",
		Args: a.optionalCluster,
		RunE: r.runE(func(ctx context.Context, req request) (*operation.Operation, error) {
			return verify.Plan(ctx, req.env, req.target, opts)
		}, func(done plan.Plan, _ []string) string {
			return fmt.Sprintf("Cluster %s passed the test and is healthy.", done.Cluster)
		}),
	}
	cmd.Flags().BoolVar(&opts.LoadBalancer, "load-balancer", false, "also create a Service of type LoadBalancer, ask it from this machine, and delete it")
	return cmd
}

func newBundleCommand(a *app) *cobra.Command {
	opts := diagnose.BundleOptions{Version: buildVersion(), Clean: report.Clean}
	cmd := &cobra.Command{
		Use:   "bundle [NAME]",
		Short: "Write a support bundle: an archive of a cluster's logs and inventory, without secrets",
		Args:  a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Path == "-" {
				return usage("a bundle cannot go to standard output").WithFix("Pass a file name to -f.")
			}
			return a.withClusterEvenIfGone(cmd.Context(), func(cluster *existing.Cluster) error {
				bundle, err := diagnose.Bundle(cmd.Context(), cluster, opts)
				if err != nil {
					return err
				}
				if a.json() {
					return a.encode(bundle)
				}
				for _, missing := range bundle.Missing {
					a.console.Notef("Not collected: %s", missing)
				}
				a.console.Printf("Wrote %s.", bundle.Path)
				return nil
			})
		},
	}
	cmd.Flags().StringVarP(&opts.Path, "file", "f", "", "the archive to write, which must not exist (default: kcl-NAME-TIME.tar.gz)")
	return cmd
}
