package cli

import (
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/executable"
	"example.com/kcl/internal/ops/offline"
	"example.com/kcl/internal/report"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/spec/clusterfile"
)

func newValidateCommand(a *app) *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:     "validate -f FILE",
		Short:   "Check a cluster file, offline",
		Example: "  kcl validate -f cluster.yaml",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			env, file, err := a.readFile(cmd.Context(), path)
			if err != nil {
				return err
			}
			resolved, warnings, err := offline.Validate(env, file)
			if err != nil {
				return err
			}
			report.Warnings(a.console.Err, warnings)
			if a.json() {
				return a.encode(resolved.Cluster)
			}
			engine, release := resolved.Release()
			a.console.Printf("%s is valid: cluster %s, %s %s, nodes: %d.", file.File, resolved.Name, engine, release, len(resolved.Nodes()))
			return nil
		},
	}
	addFileFlag(cmd, &path)
	return cmd
}

func newRenderCommand(a *app) *cobra.Command {
	var path, node, arch string
	cmd := &cobra.Command{
		Use:     "render -f FILE --node NODE",
		Short:   "Print a node's user-data, with placeholder addresses and temporary keys",
		Example: "  kcl render -f cluster.yaml --node node-1",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := checkArchitecture(arch); err != nil && arch != "" {
				return err
			}
			env, file, err := a.readFile(cmd.Context(), path)
			if err != nil {
				return err
			}
			text, warnings, err := offline.Render(env, file, node, arch)
			if err != nil {
				return err
			}
			report.Warnings(a.console.Err, warnings)
			if a.json() {
				return a.encode(map[string]string{"node": node, "userData": string(text)})
			}
			_, err = a.console.Out.Write(text)
			return err
		},
	}
	addFileFlag(cmd, &path)
	cmd.Flags().StringVar(&node, "node", "node-0", "the node whose user-data to print")
	cmd.Flags().StringVar(&arch, "arch", "", "the image's architecture: amd64 or arm64 (default: from its name, or else amd64)")
	return cmd
}

func newExplainCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "explain [KEY]",
		Short:   "Describe a key of the cluster file, or list the keys",
		Example: "  kcl explain\n  kcl explain workers.count\n  kcl explain network",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			explained, err := clusterfile.Explain(strings.Join(args, ""))
			if err != nil {
				return err
			}
			return printResult(a, explained, report.Explanation)
		},
	}
}

func newSchemaCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "schema",
		Short:   "Print the cluster file's JSON Schema, for your editor",
		Example: "  kcl schema > kcl.schema.json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			schema, err := clusterfile.Schema()
			if err == nil {
				_, err = a.console.Out.Write(schema)
			}
			return err
		},
	}
}

func newVersionCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print kcl's version, and the Kubernetes version that it installs by default",
		Example: "  kcl version\n  kcl version -o json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return printVersion(a) },
	}
}

func printVersion(a *app) error {
	kubernetes := spec.Defaults().Version
	if a.json() {
		return a.encode(map[string]string{"version": executable.Version(), "go": runtime.Version(), "platform": platform, "kubernetes": kubernetes})
	}
	a.console.Printf("kcl %s, Kubernetes %s by default", buildVersion(), kubernetes)
	return nil
}

const platform = runtime.GOOS + "/" + runtime.GOARCH

func buildVersion() string {
	return executable.Version() + " (" + runtime.Version() + ", " + platform + ")"
}
