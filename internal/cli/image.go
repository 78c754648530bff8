package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/ops/image"
	"example.com/kcl/internal/report"
)

func (a *app) imageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "image", Short: "Import and check images",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				// The word is not repeated: it may be a URL with a password.
				return usage("`kcl image` has no such command").WithFix("Choose import or check.")
			}
			return cmd.Help()
		},
	}
	cmd.AddCommand(a.imageImportCommand(), a.imageCheckCommand())
	return cmd
}

func (a *app) imageImportCommand() *cobra.Command {
	var (
		o       image.ImportOptions
		consent consent
	)
	cmd := &cobra.Command{
		Use:     "import URL|FILE",
		Short:   "Check a disk image, and upload it to Glance",
		Example: "  kcl image import debian-12-genericcloud-amd64.qcow2 --checksum SHA512SUMS",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseEmpty(cmd, "checksum"); err != nil {
				return err
			}
			o.Source = args[0]
			return a.importImage(cmd.Context(), o, consent)
		},
	}
	consent.addFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.Name, "name", "", "the image's name (default: the file's, without its endings)")
	flags.StringVar(&o.Checksum, "checksum", "", "of the file as published: a sha256 or sha512, or a checksum file's URL or path")
	flags.StringVar(&o.OS, "os", "", distro.List(func(os distro.OS) string { return os.Name })+" (default: from the name)")
	flags.StringVar(&o.OSVersion, "os-version", "", "the system's version, such as 12 (default: from the name)")
	flags.StringVar(&o.Architecture, "arch", "", "x86_64 or aarch64 (default: from the name)")
	flags.StringArrayVar(&o.Properties, "property", nil, "a further property, as KEY=VALUE (may be repeated)")
	flags.StringVar(&o.MBR, "mbr", "", "rewrite or keep an MBR that Nova refuses before a sound GPT, as Flatcar's is")
	flags.StringVar(&o.DiskFormat, "disk-format", "", "qcow2 or raw; needed only for a disk with no partition table")
	return cmd
}

func (a *app) importImage(ctx context.Context, o image.ImportOptions, c consent) error {
	if !c.yes && !c.dryRun && !a.interactive() {
		// This refuses, and had better do so before the download.
		return a.confirm(ctx, "")
	}
	env, err := a.env(ctx)
	if err != nil {
		return err
	}
	meter := a.meter()
	o.Progress = meter.Update
	im, err := image.PlanImport(ctx, env, o)
	if meter.Close(); err != nil {
		return err
	}
	defer im.Close()
	switch {
	case c.dryRun && a.json():
		return a.encode(im.Report)
	case c.dryRun:
		report.ImportPlan(a.Stdout, im.Report)
		return nil
	}
	report.ImportPlan(a.Stderr, im.Report)
	if !c.yes && !im.Report.Settled() {
		if err := a.confirm(ctx, fmt.Sprintf("Import image %s?", report.Clean(im.Report.Name))); err != nil {
			return err
		}
	}
	if err := a.uploadImage(ctx, im); err != nil {
		return err
	}
	if a.json() {
		return a.encode(im.Report)
	}
	report.Imported(a.Stdout, im.Report)
	return nil
}

func (a *app) uploadImage(ctx context.Context, im *image.Import) error {
	meter := a.meter()
	defer meter.Close()
	defer context.AfterFunc(a.interrupts.first, func() {
		meter.Close()
		report.Line(a.Stderr, "Removing the half-made image. Press Ctrl-C again to leave that to the next import.")
	})()
	return im.Run(ctx, a.interrupts.second, meter.Update)
}

func (a *app) imageCheckCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "check NAME|ID|FILE",
		Short: "Say whether an image in Glance, or a file, can boot a node",
		Args:  cobra.ExactArgs(1),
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
			if !a.json() {
				report.ImageVerdict(a.Stdout, verdict)
			} else if err := a.encode(verdict); err != nil {
				return err
			}
			return verdict.Fault
		},
	}
}

// meter draws a bar only where nothing else would write across it.
func (a *app) meter() *report.Meter {
	fd, ok := terminal(a.Stderr)
	if !ok || a.plain || a.debug || a.Getenv("TERM") == "dumb" {
		return report.NewMeter(a.Stderr, nil)
	}
	return report.NewMeter(a.Stderr, func() int {
		if width, _, err := term.GetSize(fd); err == nil && width > 0 {
			return width
		}
		return 80
	})
}
