package nodeconfig

import (
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/inventory"
)

// RemovableFiles lists the user's units and drop-ins, and the files that no boot keeps.
// Any other may have replaced one of the image's, which the node would then lack.
func RemovableFiles(m inventory.Node) (files []bootstrap.File) {
	for _, f := range PlacedFiles(m).Files {
		unit, _ := f.UnitName()
		switch target := f.Target(); {
		case f.Origin == "":
		case target != f.Path:
			files = append(files, f, bootstrap.File{Path: target, SHA256: f.Hash()})
		case unit != "":
			files = append(files, f)
		}
	}
	return files
}

func WantedPaths(m inventory.Node) map[string]bool {
	wanted := map[string]bool{}
	for _, f := range slices.Concat(PlacedFiles(m).Files, m.Distro.NoReboots) {
		wanted[f.Path], wanted[f.Target()] = true, true
	}
	return wanted
}

// WithdrawnFiles lists what must be taken off the server.
func WithdrawnFiles(m inventory.Node) (files []bootstrap.File) {
	wanted := WantedPaths(m)
	for _, f := range m.Record().Withdrawn {
		if !wanted[f.Path] {
			files = append(files, bootstrap.File{Path: f.Path, SHA256: f.SHA256})
		}
	}
	return files
}
