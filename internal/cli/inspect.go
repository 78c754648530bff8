package cli

import (
	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/ops/inspect"
	"example.com/kcl/internal/report"
)

func newConfigCommand(a *app) *cobra.Command {
	var showSecrets bool
	cmd := &cobra.Command{
		Use:     "config [NAME]",
		Short:   "Print a cluster's current cluster file, to edit and apply",
		Example: "  kcl config demo > cluster.yaml",
		Args:    a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.withClusterEvenIfGone(cmd.Context(), func(cluster *existing.Cluster) error {
				file, notes := inspect.ConfigFile(cluster, showSecrets)
				a.console.Notes(notes...)
				if a.json() {
					return a.encode(file)
				}
				text, err := file.YAML()
				if err == nil {
					_, err = a.console.Out.Write(text)
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "also print secret files, and the settings, commands and manifests that hold credentials")
	return cmd
}

func newVersionsCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "versions [NAME]",
		Short:   "List the Kubernetes releases that kcl knows, and the versions that a cluster can be upgraded to",
		Example: "  kcl versions\n  kcl versions demo",
		Args:    a.optionalCluster,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			versions, err := inspect.ListVersions(env)
			if err != nil {
				return err
			}
			return printResult(a, versions, report.Versions)
		},
	}
}

func newCloudCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{Use: "cloud", Short: "Inspect or test a cloud", Args: cobra.NoArgs, RunE: showHelp}
	cmd.AddCommand(&cobra.Command{
		Use:     "check",
		Short:   "Log in, and show your identity, the cloud's services and the remaining quota",
		Example: "  kcl cloud check\n  kcl cloud check --os-cloud mine",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			found, err := inspect.CheckCloud(cmd.Context(), env)
			if err != nil {
				return err
			}
			return printResult(a, found, report.Cloud)
		},
	}, newCloudTestCommand(a))
	return cmd
}
