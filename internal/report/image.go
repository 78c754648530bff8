package report

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/ops/image"
)

// ImportPlan writes what an import would do.
func ImportPlan(w io.Writer, r image.ImportReport) {
	Line(w, "Plan: import image %s", r.Name)
	source, checksum := r.Source, r.Checksum+" (not verified)"
	if r.Compression != "" {
		source += " (" + r.Compression + ")"
	}
	if r.Verified {
		checksum = r.Checksum + " (verified)"
	}
	rows := append([][]string{{"Cloud", r.Cloud}, {"Source", source}, {"Checksum", checksum}}, imageRows(r.Facts)...)
	for _, key := range slices.Sorted(maps.Keys(r.Properties)) {
		if !slices.Contains([]string{"os_distro", "os_version", "architecture"}, key) && !strings.HasPrefix(key, "kcl_") {
			rows = append(rows, []string{"Property", key + "=" + r.Properties[key]})
		}
	}
	table(w, "  ", rows)
	fmt.Fprintln(w)
	for _, leftover := range r.Removes {
		Line(w, "  - image %s (%s), left incomplete by an earlier import", leftover.Name, leftover.ID)
	}
	if r.Upload {
		Line(w, "  + image %s", r.Name)
	}
	if r.Settled() {
		Line(w, "  Nothing to change.")
	}
	fmt.Fprintln(w)
	Warnings(w, r.Warnings)
}

// Imported writes an import's result.
func Imported(w io.Writer, r image.ImportReport) {
	if r.Upload {
		Line(w, "Image %s is active, with the ID %s. Glance's size and hash match the file.", r.Name, r.ID)
	} else {
		Line(w, "The cloud already has this file as image %s, with the ID %s.", r.Name, r.ID)
	}
	Line(w, "In a cluster file, write `image: %q`.", r.Name)
}

// ImageVerdict writes what is known about an image. Error reports a fault of the image.
func ImageVerdict(w io.Writer, v image.Verdict) {
	if v.ID == "" && v.Format == "" {
		return // There is nothing to report about a file that is not an image.
	}
	Line(w, "Image %s", v.Name)
	table(w, "  ", imageRows(v.Facts))
	Warnings(w, v.Warnings)
	switch {
	case v.Usable && v.ContentRead:
		Line(w, "Nothing was found that would prevent the image from booting a node.")
	case v.Usable:
		Line(w, "Nothing in Glance's record would prevent the image from booting a node.")
	}
}

func imageRows(f image.Facts) [][]string {
	const unknown = "unknown"
	amount := func(n int64, text, otherwise string) string {
		if n == 0 {
			return otherwise
		}
		return text
	}
	rows := [][]string{
		{"ID", f.ID},
		{"Status", f.Status},
		{"Format", cmp.Or(f.Format, unknown)},
		{"Size", diskimage.FormatSize(f.Size)},
		{"Virtual size", amount(f.VirtualSize, diskimage.FormatSize(f.VirtualSize), unknown)},
		{"Partitions", strings.ToUpper(f.PartitionTable)},
		{"OS", strings.TrimSpace(cmp.Or(f.OS, unknown) + " " + f.OSVersion)},
		{"Architecture", cmp.Or(f.Architecture, "not stated, assumed to be x86_64")},
		{"Minimum disk", amount(int64(f.MinDisk), fmt.Sprintf("%d GB", f.MinDisk), "not stated")},
		{"Minimum RAM", amount(int64(f.MinRAM), fmt.Sprintf("%d MB", f.MinRAM), "not stated")},
	}
	return slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" })
}
