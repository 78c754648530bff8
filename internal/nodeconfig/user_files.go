package nodeconfig

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/spec"
)

// userBootstrap returns the user's part of a node's files. The user's units are only written:
// kcl starts them over SSH, once everything that they need is there.
func userBootstrap(n inventory.Node) bootstrap.Config {
	config := PlacedFiles(n)
	if WaitsForUserBootstrap(n) {
		// The unit of a component with no name is the template of all downloads.
		config = bootstrap.Merge(config, bootstrap.Hold(install.Component{}.Unit(), install.PackagesUnit, RuntimeOf(n).Unit))
	}
	return config
}

// PlacedFiles returns the user's files at the paths where the node's operating system can keep them.
func PlacedFiles(n inventory.Node) bootstrap.Config {
	return bootstrap.OSLayout{CADir: n.Distro.CADir, CAUpdate: n.Distro.CAUpdate, Volatile: n.Distro.Volatile}.Place(UserFiles(n))
}

// WaitsForUserBootstrap reports whether kcl's own units must wait for files or commands of the user's that are sent over SSH.
func WaitsForUserBootstrap(n inventory.Node) bool {
	return len(n.PreBootstrap)+len(n.Units) > 0 || n.Record().WaitsForBootstrap ||
		slices.ContainsFunc(UserFiles(n), func(f bootstrap.File) bool { return !f.InUserData() })
}

// UserFiles returns the user's files, units and drop-ins, at the paths that were asked for.
func UserFiles(n inventory.Node) []bootstrap.File {
	record, files := n.State.Cluster(), WrittenFiles(n.Custom)
	var late []string
	readerOf := serviceReading(n)
	for i := range files {
		f := &files[i]
		if i < len(n.Files) && n.Files[i].From != "" {
			local := record.Local[LocalKey(n.Files[i])]
			f.SHA256, f.AtContact = local.SHA256, true
			f.Content, _ = local.Text() // A file without its content can still be checked.
		}
		if f.AtContact = f.AtContact || f.Secret || slices.Contains(record.Withheld, f.Origin); f.AtContact {
			late = append(late, f.Path)
		}
		f.Restart = readerOf(*f)
		// A later sync must not undo what one of the user's commands has changed in a file.
		f.Editable = len(n.PreBootstrap)+len(n.PostBootstrap) > 0
	}
	for i, f := range files {
		// The image may start this unit at boot, and would find that file missing.
		if unit, _ := f.UnitName(); unit != "" && slices.ContainsFunc(late, func(path string) bool { return strings.Contains(f.Content, path) }) {
			files[i].AtContact = true
		}
	}
	return files
}

// WrittenFiles returns the files, units and drop-ins as the cluster file writes them, in that order.
func WrittenFiles(c spec.Custom) []bootstrap.File {
	files := make([]bootstrap.File, 0, len(c.Files)+len(c.Units))
	for _, f := range c.Files {
		mode, _ := f.Permissions() // The file has been validated.
		files = append(files, bootstrap.File{Path: f.Path, Mode: fs.FileMode(mode), Content: f.Content, Secret: f.Secret, Origin: f.Field, Lenient: true})
	}
	add := func(f bootstrap.File, origin string) {
		f.Origin = origin
		files = append(files, f)
	}
	for _, u := range c.Units {
		if u.Content != "" {
			add(bootstrap.UnitFile(u.Name, u.Content), u.Field)
		}
		for i, d := range u.DropIns {
			add(bootstrap.DropIn(u.Name, d.Name, d.Content), fmt.Sprintf("%s.dropIns[%d]", u.Field, i))
		}
	}
	return files
}

// UserUnits says what to do with each unit that the cluster file names.
func UserUnits(n inventory.Node) (units []node.UserUnit) {
	for _, u := range n.Units {
		unit := node.UserUnit{Name: u.Name, Field: u.Field, Rewritten: u.Content != "" || len(u.DropIns) > 0}
		if u.Enabled != nil {
			unit.Enable, unit.Disable = *u.Enabled, !*u.Enabled
		} else {
			unit.Enable = bootstrap.Installable(u.Content) && !strings.Contains(u.Name, "@.")
		}
		units = append(units, unit)
	}
	return units
}

// LocalKey returns the key of a local file in the cluster's record.
func LocalKey(f spec.File) string { return f.Path + " from " + f.From }

// RemovableFiles lists what may be removed when it leaves the cluster file: the user's units and drop-ins, files that do not
// survive a boot, and those of the registries. Any other file may have replaced one of the image's, which the node would then lack.
func RemovableFiles(n inventory.Node) (files []bootstrap.File) {
	files = RuntimeOf(n).registryFiles(n)
	for _, f := range PlacedFiles(n).Files {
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

// WantedPaths returns the paths at which the node should now have a file, and which must therefore not be removed.
func WantedPaths(n inventory.Node) map[string]bool {
	wanted := map[string]bool{}
	for _, f := range slices.Concat(PlacedFiles(n).Files, n.Distro.NoReboots, RuntimeOf(n).registryFiles(n)) {
		wanted[f.Path], wanted[f.Target()] = true, true
	}
	return wanted
}

// WithdrawnFiles lists the files of an earlier cluster file that must be removed from the server.
func WithdrawnFiles(n inventory.Node) (files []bootstrap.File) {
	if len(n.Record().Withdrawn) == 0 {
		return nil
	}
	wanted := WantedPaths(n)
	for _, f := range n.Record().Withdrawn {
		if !wanted[f.Path] {
			files = append(files, bootstrap.File{Path: f.Path, SHA256: f.SHA256})
		}
	}
	return files
}
