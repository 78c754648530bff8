package image

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/download"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/glance"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/session"
)

// ImportOptions says what to import. Only Source is required.
type ImportOptions struct {
	Source, Name, Checksum, DiskFormat string
	// MBR says what to do with a diskimage.OddMBR.
	MBR string
	Platform
	// Properties are each KEY=VALUE.
	Properties []string
	Progress   diskimage.Progress
}

// ImportReport is an import's plan and, once it has run, its result.
type ImportReport struct {
	Facts
	Cloud string `json:"cloud"`
	// Source has its credentials removed.
	Source      string `json:"source"`
	Compression string `json:"packing,omitempty"`
	// Checksum is that of the file as published. Verified says that one was given, and it matched.
	Checksum   string            `json:"checksum"`
	Verified   bool              `json:"verified"`
	Properties map[string]string `json:"properties"`
	// Upload is false if Glance has the image already.
	Upload bool `json:"upload"`
	// Removes are the incomplete images of earlier imports from this machine.
	Removes  []resource.Resource `json:"removes,omitempty"`
	Warnings []string            `json:"warnings,omitempty"`
}

// Settled reports whether there is nothing to change.
func (r ImportReport) Settled() bool { return !r.Upload && len(r.Removes) == 0 }

// Import is an image that is fetched and checked, and ready to upload. It must be closed.
type Import struct {
	Report ImportReport

	store   glance.Store
	markers markers
	// abandoned are the markers to forget, whether or not their images are left.
	abandoned []string
	file      *diskimage.File
}

// PlanImport changes nothing. It asks the cloud first, so that a bad login costs no download.
func PlanImport(ctx context.Context, env session.Env, o ImportOptions) (*Import, error) {
	source, err := download.ParseSource(o.Source)
	if err != nil {
		return nil, err
	}
	im := &Import{}
	if err := im.label(source, o); err != nil {
		return nil, err
	}
	project, err := env.LogIn(ctx)
	if err != nil {
		return nil, err
	}
	im.store, im.markers, im.Report.Cloud = glance.NewStore(project.Cloud), markersOf(env.Home, project.Binding), project.Binding.String()
	if err := im.findLeftovers(ctx); err != nil {
		return nil, err
	}
	sameName, err := im.findSameName(ctx)
	if err != nil {
		return nil, err
	}
	if err := im.fetch(ctx, source, o, env.Getenv("TMPDIR")); err != nil {
		return nil, err
	}
	if err := cmp.Or(im.checkFormat(o.DiskFormat), im.compare(sameName)); err != nil {
		im.Close()
		return nil, err
	}
	return im, nil
}

// Close removes the temporary copy.
func (im *Import) Close() error { return im.file.Close() }

func (im *Import) warn(format string, args ...any) {
	im.Report.Warnings = append(im.Report.Warnings, fmt.Sprintf(format, args...))
}

// label chooses the name and the properties.
func (im *Import) label(source download.Source, o ImportOptions) (err error) {
	r := &im.Report
	if r.Properties, err = o.check(); err != nil {
		return err
	}
	r.Source, r.Name = source.String(), cmp.Or(o.Name, nameOf(source.FileName()))
	if r.Name == "" {
		return failure.New(failure.BadInput, "%q has no file name to use as the image's name", source).WithFix("Check the path or URL, or pass --name.")
	}
	o.Architecture = glanceArchitecture(o.Architecture)
	r.Platform = o.orFromName(source.FileName()).orFromName(r.Name).orFromDirectory(r.Source)
	maps.Copy(r.Properties, r.properties())
	if err := r.fault(); err != nil {
		im.warn("No node can boot it: %v.", err)
	}
	if r.OS == "" {
		im.warn("Its name does not show its OS. Pass --os, or a cluster file will have to set `os`.")
	}
	if r.Architecture == "" {
		im.warn("Its name does not show its architecture, so kcl will assume x86_64. Pass --arch.")
	}
	return checkLabel("the image's name", r.Name)
}

func (im *Import) findLeftovers(ctx context.Context) (err error) {
	if im.abandoned, err = im.markers.abandoned(); err != nil {
		return err
	}
	for _, id := range im.abandoned {
		image, err := im.store.Get(ctx, id)
		if err != nil {
			return err
		}
		if image != nil && image.IsIncomplete() {
			im.Report.Removes = append(im.Report.Removes, resource.Resource{Kind: "image", ID: id, Name: image.Name})
		}
	}
	return nil
}

// findSameName returns the image of that name, if there is one that could be this file.
func (im *Import) findSameName(ctx context.Context) (*glance.Image, error) {
	named, err := im.store.Named(ctx, im.Report.Name)
	named = slices.DeleteFunc(named, func(i glance.Image) bool { return i.IsIncomplete() && slices.Contains(im.abandoned, i.ID) })
	if err != nil || len(named) == 0 {
		return nil, err
	}
	if _, hash := named[0].Hash(); len(named) > 1 || !named[0].IsActive() || hash == "" {
		return nil, nameTaken(named)
	}
	return &named[0], nil
}

func nameTaken(named []glance.Image) error {
	if first := named[0]; first.IsIncomplete() {
		return failure.New(failure.Refused, "another kcl is importing an image named %q, or was stopped on another machine", first.Name).
			WithFix("Wait for that import, or pass another --name. If you are sure that it has stopped, run `openstack image delete %s`.", first.ID)
	}
	var found []string
	for _, image := range named {
		found = append(found, fmt.Sprintf("%s is %s, with %d bytes", image.ID, image.Status, image.Size))
	}
	return failure.New(failure.Refused, "the cloud has another image named %q", named[0].Name).
		WithEvidence(found).WithFix("Pass another --name. kcl never replaces an image.")
}

func (im *Import) fetch(ctx context.Context, source download.Source, o ImportOptions, tempDir string) (err error) {
	var sum download.Checksum
	if o.Checksum != "" {
		if sum, err = download.FindChecksum(ctx, o.Checksum, source.FileName()); err != nil {
			return err
		}
	}
	if im.file, err = diskimage.Fetch(ctx, source, diskimage.Options{Checksum: sum, MBR: o.MBR, TempDir: tempDir, Progress: o.Progress}); err != nil {
		return err
	}
	r, algorithm := &im.Report, cmp.Or(sum.Algorithm, "sha256")
	r.setDisk(im.file.Disk)
	r.Compression, r.Checksum, r.Verified = im.file.Compression, algorithm+":"+im.file.Published[algorithm], sum.Value != ""
	im.noteMBR(o.MBR)
	switch {
	case !r.Verified:
		im.warn("No checksum was given. Compare this with the publisher's: %s", r.Checksum)
	case sum.Insecure:
		im.warn("The checksum file came over plain HTTP, so it protects against corruption but not against tampering.")
	}
	return nil
}

func (im *Import) noteMBR(choice string) {
	if im.file.OddMBR == "" {
		return
	}
	if im.Report.Properties[mbrProperty] = choice; choice == diskimage.KeepMBR {
		im.warn("%s", keptMBR(im.file.OddMBR))
	} else {
		im.warn("The MBR's entries are rewritten (%s), so the hash in Glance will not be the publisher's.", im.file.OddMBR)
	}
}

// checkFormat compares --disk-format with the content. A disk without a partition table needs that flag.
func (im *Import) checkFormat(stated string) error {
	switch disk := im.file.Disk; {
	case stated != "" && stated != disk.Format:
		return failure.New(failure.Refused, "%s is not %s: it reads as %s", im.Report.Source, stated, disk.Format).
			WithFix("Leave --disk-format out. Nova refuses an image whose format is not the declared one.")
	case disk.Table != "":
	case stated == "":
		return failure.New(failure.Refused, "%s: %w", im.Report.Source, noPartitionTable()).
			WithFix("Use a cloud image of a whole disk. If it is meant to have no table, pass --disk-format %s.", disk.Format)
	default:
		im.warn("It has no partition table, so it may not boot.")
	}
	return nil
}

// compare decides whether there is anything to upload.
func (im *Import) compare(sameName *glance.Image) error {
	r := &im.Report
	if r.Upload = sameName == nil; r.Upload {
		r.Properties["kcl_source_sha256"] = im.file.Published["sha256"]
		return nil
	}
	if !sameName.Matches(im.file) || sameName.Format != im.file.Format {
		return nameTaken([]glance.Image{*sameName})
	}
	var differing []string
	for _, key := range slices.Sorted(maps.Keys(r.Properties)) {
		if got := sameName.Properties[key]; got != r.Properties[key] {
			differing = append(differing, fmt.Sprintf("%s is %q, not %q", key, got, r.Properties[key]))
			r.Properties[key] = got
		}
	}
	maps.DeleteFunc(r.Properties, func(_, value string) bool { return value == "" })
	if differing != nil {
		im.warn("The image keeps its existing properties: %s.", strings.Join(differing, "; "))
	}
	r.Facts = factsOf(*sameName)
	r.setDisk(im.file.Disk)
	return nil
}
