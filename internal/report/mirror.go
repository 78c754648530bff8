package report

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"example.com/kcl/internal/diskimage"
	"example.com/kcl/internal/mirror"
)

// MirrorList writes what a cluster downloads, an item to a line.
func MirrorList(w io.Writer, list mirror.List) {
	files := [][]string{{"PATH UNDER mirrors.files", "PUBLISHER"}}
	for _, file := range list.Files {
		files = append(files, []string{cmp.Or(file.Path, "-"), cmp.Or(file.URL, "-")})
	}
	images := [][]string{{"PATH IN mirrors.registry", "PUBLISHER"}}
	for _, image := range list.Images {
		images = append(images, []string{image.Path, image.Source})
	}
	packages := [][]string{{"PACKAGE", "OS", "FROM"}}
	for _, p := range list.Packages {
		packages = append(packages, []string{p.Name, p.OS, cmp.Or(p.Mirror, "the sources that the image names")})
	}
	architectures := strings.Join(list.Architectures, " and ")
	section(w, "Files for "+architectures, files)
	fmt.Fprintln(w)
	section(w, "Images for "+architectures, images)
	fmt.Fprintln(w)
	section(w, "OS packages that a node installs if it lacks them, with their dependencies", packages)
}

func section(w io.Writer, title string, rows [][]string) {
	if len(rows) == 1 {
		Line(w, "%s: none", title)
		return
	}
	Line(w, "%s:", title)
	table(w, "  ", rows)
}

// MirrorFetched writes what a directory holds, and what to do with it.
func MirrorFetched(w io.Writer, r mirror.Result, packages []mirror.Package) {
	verifiedBy := map[string]string{
		mirror.ByPin: "the cluster file's hash", mirror.ByChecksums: "the checksum file", mirror.ByDigest: "digests", mirror.ByNothing: "NOT VERIFIED",
	}
	rows := [][]string{{"ITEM", "SIZE", "STATE", "VERIFIED BY"}}
	for _, items := range [][]mirror.Item{r.Files, r.Images} {
		for _, item := range items {
			rows = append(rows, []string{item.Name, diskimage.FormatSize(item.Size), transferState(item, "fetched"), verifiedBy[item.VerifiedBy]})
		}
	}
	table(w, "", rows)
	fmt.Fprintln(w)
	Line(w, "Serve %s as mirrors.files.", filepath.Join(r.Dir, mirror.FilesDir))
	Line(w, "%s is an OCI layout. `kcl mirror push` copies it to mirrors.registry.", filepath.Join(r.Dir, mirror.ImagesDir))
	if len(packages) > 0 {
		Line(w, "OS packages are not saved. `kcl mirror list` names those that the nodes' image or mirrors.packages must have.")
	}
}

// MirrorPushed writes which images were pushed to a registry.
func MirrorPushed(w io.Writer, p mirror.Pushed) {
	rows := [][]string{{"IMAGE", "SIZE", "STATE"}}
	for _, item := range p.Images {
		rows = append(rows, []string{item.Name, diskimage.FormatSize(item.Size), transferState(item, "pushed")})
	}
	table(w, "", rows)
	fmt.Fprintln(w)
	Line(w, "%s has every image that the cluster needs.", p.Registry)
}

func transferState(item mirror.Item, verb string) string {
	if item.Transferred {
		return verb
	}
	return "kept"
}
