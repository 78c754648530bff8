package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/mirror"
	"example.com/kcl/internal/ops/offline"
	"example.com/kcl/internal/report"
)

func (a *app) mirrorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "mirror", Short: "List and save what a cluster downloads, for an air-gapped site",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usage("`kcl mirror` has no such command").WithFix("Choose list, fetch or push.")
			}
			return cmd.Help()
		},
	}
	cmd.AddCommand(a.mirrorListCommand(), a.mirrorFetchCommand(), a.mirrorPushCommand())
	return cmd
}

// withDownloads gives a command the flags that say whose downloads are meant.
func (a *app) withDownloads(cmd *cobra.Command, run func(ctx context.Context, d *offline.Downloads, args []string) error) *cobra.Command {
	var (
		path, kubeadm string
		architectures []string
	)
	addFileFlag(cmd, &path)
	cmd.Flags().StringSliceVar(&architectures, "arch", nil, "amd64, arm64, or both with a comma (default: from each image's name, or amd64)")
	cmd.Flags().StringVar(&kubeadm, "kubeadm", "kubeadm", "the kubeadm to ask for the images of a newer Kubernetes than kcl knows")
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
		report.Warnings(a.Stderr, downloads.Warnings)
		return run(cmd.Context(), downloads, args)
	}
	return cmd
}

// checkMirrorInput keeps a script's unset variable from choosing another place.
func checkMirrorInput(cmd *cobra.Command, architectures, args []string) error {
	if err := refuseEmpty(cmd, "from-files", "from-registry", "to", "arch", "kubeadm"); err != nil {
		return err
	}
	for _, arch := range architectures {
		if arch != "amd64" && arch != "arm64" {
			return usage("there is no architecture %q", arch).WithFix("Choose amd64 or arm64.")
		}
	}
	if len(args) > 0 && args[0] == "" {
		return usage("the folder's name is empty").WithFix("Name a folder.")
	}
	return nil
}

func (a *app) mirrorListCommand() *cobra.Command {
	return a.withDownloads(&cobra.Command{
		Use:   "list -f FILE",
		Short: "Name every file, image and OS package that a cluster file needs, offline",
		Args:  cobra.NoArgs,
	}, func(_ context.Context, d *offline.Downloads, _ []string) error {
		if a.json() {
			return a.encode(d)
		}
		report.MirrorList(a.Stdout, d.List)
		return nil
	})
}

func (a *app) mirrorFetchCommand() *cobra.Command {
	var o mirror.Options
	cmd := &cobra.Command{
		Use:   "fetch -f FILE DIR",
		Short: "Save a cluster's files and images in a folder, verified",
		Args:  cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&o.FromFiles, "from-files", "", "a mirror to fetch files from (default: their publishers, not mirrors.files)")
	cmd.Flags().StringVar(&o.FromRegistry, "from-registry", "", "a registry to fetch images from (default: their publishers, not mirrors.registry)")
	return a.withDownloads(cmd, func(ctx context.Context, d *offline.Downloads, args []string) error {
		meter := a.meter()
		o.Transport, o.Progress = d.Transport(), meter.Update
		result, err := mirror.Fetch(ctx, d.List, args[0], o)
		meter.Close()
		report.Warnings(a.Stderr, result.Warnings)
		switch {
		case err != nil:
			return err
		case a.json():
			result.Warnings = append(d.Warnings, result.Warnings...)
			return a.encode(result)
		}
		report.MirrorFetched(a.Stdout, result, d.Packages)
		return nil
	})
}

func (a *app) mirrorPushCommand() *cobra.Command {
	var to string
	cmd := &cobra.Command{
		Use:   "push -f FILE DIR",
		Short: "Copy a cluster's images from a fetched folder to a registry",
		Args:  cobra.ExactArgs(1),
	}
	cmd.Flags().StringVar(&to, "to", "", "the registry (default: mirrors.registry)")
	return a.withDownloads(cmd, func(ctx context.Context, d *offline.Downloads, args []string) error {
		if to = cmp.Or(to, d.Mirrors.Registry); to == "" {
			return usage("no registry is named").WithFix("Set mirrors.registry in the cluster file, or pass --to.")
		}
		meter := a.meter()
		pushed, err := mirror.Push(ctx, d.List, args[0], to, d.Transport(), meter.Update)
		switch meter.Close(); {
		case err != nil:
			return err
		case a.json():
			return a.encode(pushed)
		}
		report.MirrorPushed(a.Stdout, pushed)
		return nil
	})
}
