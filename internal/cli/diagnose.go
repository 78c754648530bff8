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
	return &cobra.Command{
		Use:     "doctor [NAME]",
		Short:   "Check a cluster from its cloud resources to its pods, and report the root cause of each problem",
		Example: "  kcl doctor\n  kcl doctor demo -o json",
		Args:    a.optionalCluster,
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
	var opts verify.Options
	r := &runner{app: a, yes: true}
	cmd := &cobra.Command{
		Use:     "verify [NAME]",
		Short:   "Test that pods start, reach each other and a Service, resolve names, and can use a volume",
		Example: "  kcl verify\n  kcl verify demo --load-balancer",
		Args:    a.optionalCluster,
		RunE: r.runE(func(ctx context.Context, req request) (*operation.Operation, error) {
			return verify.Plan(ctx, req.env, req.target, opts)
		}, func(done plan.Plan, _ []string) string {
			return fmt.Sprintf("Cluster %s passed the test and is healthy.", done.Cluster)
		}),
	}
	cmd.Flags().BoolVar(&opts.LoadBalancer, "load-balancer", false, "also create a Service of type LoadBalancer, send it a request from this machine, and delete it")
	return cmd
}

func newBundleCommand(a *app) *cobra.Command {
	opts := diagnose.BundleOptions{Version: buildVersion(), Clean: report.Clean}
	cmd := &cobra.Command{
		Use:     "bundle [NAME]",
		Short:   "Write a support bundle: an archive of a cluster's logs and inventory, without secrets",
		Example: "  kcl bundle demo",
		Args:    a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if opts.Path == "-" {
				return usage("a bundle cannot be written to standard output").WithFix("Pass a file name to -f.")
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
