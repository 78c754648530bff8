package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/mirror"
	"example.com/kcl/internal/ops/offline"
	"example.com/kcl/internal/report"
)

func newMirrorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "mirror", Short: "List and save what a cluster downloads, for an air-gapped site",
		Args: cobra.NoArgs, RunE: showHelp,
	}
	cmd.AddCommand(newMirrorListCommand(a), newMirrorFetchCommand(a), newMirrorPushCommand(a))
	return cmd
}

// withDownloads makes cmd find out what a cluster file downloads, and pass that to run.
func withDownloads(a *app, cmd *cobra.Command, run func(ctx context.Context, d *offline.Downloads, args []string) error) *cobra.Command {
	var (
		path, kubeadm string
		architectures []string
	)
	addFileFlag(cmd, &path)
	cmd.Flags().StringSliceVar(&architectures, "arch", nil, "amd64, arm64, or both with a comma (default: from each image's name, or amd64)")
	cmd.Flags().StringVar(&kubeadm, "kubeadm", "kubeadm", "the kubeadm binary that lists the images, if the Kubernetes version is newer than kcl knows")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := checkMirrorInput(cmd, architectures, args); err != nil {
			return err
		}
		env, file, err := a.readFile(cmd.Context(), path)
		if err != nil {
			return err
		}
		downloads, err := offline.FindDownloads(cmd.Context(), env, file, architectures, kubeadm)
		if err != nil {
			return err
		}
		report.Warnings(a.console.Err, downloads.Warnings)
		return run(cmd.Context(), downloads, args)
	}
	return cmd
}

// checkMirrorInput also keeps an unset variable in a script from selecting a default source or destination.
func checkMirrorInput(cmd *cobra.Command, architectures, args []string) error {
	if err := refuseEmpty(cmd, "from-files", "from-registry", "to", "arch", "kubeadm"); err != nil {
		return err
	}
	for _, arch := range architectures {
		if err := checkArchitecture(arch); err != nil {
			return err
		}
	}
	if len(args) > 0 && args[0] == "" {
		return usage("the directory's name is empty").WithFix("Specify a directory.")
	}
	return nil
}

func newMirrorListCommand(a *app) *cobra.Command {
	return withDownloads(a, &cobra.Command{
		Use:     "list -f FILE",
		Short:   "List every file, image and OS package that a cluster file needs, offline",
		Example: "  kcl mirror list -f cluster.yaml",
		Args:    cobra.NoArgs,
	}, func(_ context.Context, d *offline.Downloads, _ []string) error {
		if a.json() {
			return a.encode(d)
		}
		report.MirrorList(a.console.Out, d.List)
		return nil
	})
}

func newMirrorFetchCommand(a *app) *cobra.Command {
	var o mirror.Options
	cmd := &cobra.Command{
		Use:     "fetch -f FILE DIR",
		Short:   "Download a cluster's files and images to a directory, and verify them",
		Example: "  kcl mirror fetch -f cluster.yaml ./mirror",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&o.FromFiles, "from-files", "", "a mirror to fetch files from (default: their publishers, not mirrors.files)")
	cmd.Flags().StringVar(&o.FromRegistry, "from-registry", "", "a registry to fetch images from (default: their publishers, not mirrors.registry)")
	return withDownloads(a, cmd, func(ctx context.Context, d *offline.Downloads, args []string) error {
		meter := a.meter()
		o.Transport, o.Progress = d.Transport(), meter.Update
		result, err := mirror.Fetch(ctx, d.List, args[0], o)
		meter.Close()
		report.Warnings(a.console.Err, result.Warnings)
		switch {
		case err != nil:
			return err
		case a.json():
			result.Warnings = append(d.Warnings, result.Warnings...)
			return a.encode(result)
		}
		report.MirrorFetched(a.console.Out, result, d.Packages)
		return nil
	})
}

func newMirrorPushCommand(a *app) *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:     "push -f FILE DIR",
		Short:   "Copy a cluster's images from the directory that fetch wrote to a registry",
		Example: "  kcl mirror push -f cluster.yaml ./mirror",
		Args:    cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&to, "to", "", "the registry (default: mirrors.registry)")
	return withDownloads(a, cmd, func(ctx context.Context, d *offline.Downloads, args []string) error {
		if to = cmp.Or(to, d.Mirrors.Registry); to == "" {
			return usage("no registry was specified").WithFix("Set mirrors.registry in the cluster file, or pass --to.")
		}
		meter := a.meter()
		pushed, err := mirror.Push(ctx, d.List, args[0], to, d.Transport(), meter.Update)
		if meter.Close(); err != nil {
			return err
		}
		return printResult(a, pushed, report.MirrorPushed)
	})
}
