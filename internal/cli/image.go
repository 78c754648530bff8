package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/ops/image"
	"example.com/kcl/internal/report"
)

func newImageCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use: "image", Short: "Import and check images",
		Args: cobra.NoArgs, RunE: showHelp,
	}
	cmd.AddCommand(newImageImportCommand(a), newImageCheckCommand(a))
	return cmd
}

func newImageImportCommand(a *app) *cobra.Command {
	var opts image.ImportOptions
	cmd := &cobra.Command{
		Use:     "import URL|FILE",
		Short:   "Check a disk image, and upload it to Glance",
		Example: "  kcl image import debian-12-genericcloud-amd64.qcow2 --checksum SHA512SUMS",
		Args:    cobra.ExactArgs(1),
	}
	r, flags := newRunner(a, cmd), cmd.Flags()
	flags.StringVar(&opts.Name, "name", "", "the image's name (default: the file's name, without its extensions)")
	flags.StringVar(&opts.Checksum, "checksum", "", "the published file's sha256 or sha512, or the URL or path of a checksum file")
	flags.StringVar(&opts.OS, "os", "", "the OS: "+distro.List(func(os distro.OS) string { return os.Name })+" (default: from the name)")
	flags.StringVar(&opts.OSVersion, "os-version", "", "the OS version, such as 12 (default: from the name)")
	flags.StringVar(&opts.Architecture, "arch", "", "the architecture: x86_64 or aarch64 (default: from the name)")
	flags.StringArrayVar(&opts.Properties, "property", nil, "an additional image property, as KEY=VALUE; may be repeated")
	flags.StringVar(&opts.MBR, "mbr", "", "what to do if the disk has a valid GPT but an MBR that Nova refuses, as Flatcar does: rewrite or keep")
	flags.StringVar(&opts.DiskFormat, "disk-format", "", "qcow2 or raw; needed only for a disk with no partition table")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmpty(cmd, "checksum"); err != nil {
			return err
		}
		// If nobody can confirm the import, it is better to say so before the download.
		if err := a.console.CanConfirm(); err != nil && !r.yes && !r.dryRun {
			return err
		}
		opts.Source = args[0]
		return importImage(cmd.Context(), a, r, opts)
	}
	return cmd
}

func importImage(ctx context.Context, a *app, r *runner, opts image.ImportOptions) error {
	env, err := a.env(ctx)
	if err != nil {
		return err
	}
	meter := a.meter()
	opts.Progress = meter.Update
	im, err := image.PlanImport(ctx, env, opts)
	if meter.Close(); err != nil {
		return err
	}
	defer im.Close()
	if r.dryRun {
		return printResult(a, im.Report, report.ImportPlan)
	}
	report.ImportPlan(a.console.Err, im.Report)
	if !r.yes && !im.Report.Settled() {
		if err := a.console.Confirm(ctx, fmt.Sprintf("Import image %s?", report.Clean(im.Report.Name))); err != nil {
			return err
		}
	}
	if err := uploadImage(ctx, a, im); err != nil {
		return err
	}
	return printResult(a, im.Report, report.Imported)
}

func uploadImage(ctx context.Context, a *app, im *image.Import) error {
	meter := a.meter()
	defer meter.Close()
	defer context.AfterFunc(a.interrupts.first, func() {
		meter.Close()
		a.console.Notef("Removing the incomplete image. Press Ctrl-C again to leave its removal to the next import.")
	})()
	return im.Run(ctx, a.interrupts.second, meter.Update)
}

func newImageCheckCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "check NAME|ID|FILE",
		Short:   "Check whether an image in Glance, or a file, can boot a node",
		Example: "  kcl image check debian-13\n  kcl image check debian-13-genericcloud-amd64.qcow2",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			env, err := a.env(cmd.Context())
			if err != nil {
				return err
			}
			meter := a.meter()
			verdict, err := image.Check(cmd.Context(), env, args[0], meter.Update)
			if meter.Close(); err != nil {
				return err
			}
			if err := printResult(a, verdict, report.ImageVerdict); err != nil {
				return err
			}
			return verdict.Fault
		},
	}
}
