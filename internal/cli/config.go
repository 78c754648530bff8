package cli

import (
	"github.com/spf13/cobra"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/ops/inspect"
	"example.com/kcl/internal/report"
)

func (a *app) configCommand() *cobra.Command {
	var showSecrets bool
	cmd := &cobra.Command{
		Use:   "config [NAME]",
		Short: "Print a cluster's current file, to edit and apply",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.selectCluster(args)
			return a.withCluster(cmd.Context(), nil, func(cluster *existing.Cluster) error {
				file, notes := inspect.ConfigFile(cluster, showSecrets)
				for _, note := range notes {
					report.Line(a.Stderr, "%s", note)
				}
				if a.json() {
					return a.encode(file)
				}
				text, err := file.YAML()
				if err == nil {
					_, err = a.Stdout.Write(text)
				}
				return err
			})
		},
	}
	cmd.Flags().BoolVar(&showSecrets, "show-secrets", false, "also print secret files, and the settings, commands and manifests that hold credentials")
	return cmd
}
