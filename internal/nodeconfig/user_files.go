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

// customBootstrap is the user's own part of a node's bootstrap. Their units are
// only written: kcl starts them over SSH, when all that they need is there.
func customBootstrap(m inventory.Node) bootstrap.Config {
	config := PlacedFiles(m)
	if WaitsForUserBootstrap(m) {
		// A component with no name stands for them all.
		config = bootstrap.Merge(config, bootstrap.Hold(install.Component{}.Unit(), install.PackagesUnit, RuntimeOf(m).Unit()))
	}
	return config
}

func PlacedFiles(m inventory.Node) bootstrap.Config {
	return bootstrap.System{CADir: m.Distro.CADir, CAUpdate: m.Distro.CAUpdate, Volatile: m.Distro.Volatile}.Place(UserFiles(m))
}

// WaitsForUserBootstrap reports whether kcl's own work must wait for something that comes over SSH.
func WaitsForUserBootstrap(m inventory.Node) bool {
	return len(m.PreBootstrap)+len(m.Units) > 0 || m.Record().Held ||
		slices.ContainsFunc(UserFiles(m), func(f bootstrap.File) bool { return !f.InUserData() })
}

// UserFiles returns the user's files, units and drop-ins, at the paths that were asked for.
func UserFiles(m inventory.Node) []bootstrap.File {
	record, files := m.State.Cluster(), WrittenFiles(m.Custom)
	var late []string
	for i := range files {
		f := &files[i]
		if i < len(m.Files) && m.Files[i].From != "" {
			local := record.Local[LocalKey(m.Files[i])]
			if f.SHA256, f.AtContact = local.SHA256, true; local.Content != nil {
				f.Content = *local.Content
			}
		}
		if f.AtContact = f.AtContact || f.Secret || slices.Contains(record.Withheld, f.Origin); f.AtContact {
			late = append(late, f.Path)
		}
		f.Restart = readerOf(m, *f)
		// A later sync must not undo what a command has made of a file.
		f.Editable = len(m.PreBootstrap)+len(m.PostBootstrap) > 0
	}
	for i, f := range files {
		// The image may start this unit at boot, and would find that file missing.
		if unit, _ := f.UnitName(); unit != "" && slices.ContainsFunc(late, func(path string) bool { return strings.Contains(f.Content, path) }) {
			files[i].AtContact = true
		}
	}
	return files
}

// WrittenFiles returns what the cluster file itself says, with its files first.
func WrittenFiles(c spec.Custom) (files []bootstrap.File) {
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
			add(bootstrap.DropIn(u.Name, d.Name, d.Content), DropInField(u, i))
		}
	}
	return files
}

func DropInField(u spec.Unit, i int) string { return fmt.Sprintf("%s.dropIns[%d]", u.Field, i) }

func UserUnits(m inventory.Node) (units []node.UserUnit) {
	for _, u := range m.Units {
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

func LocalKey(f spec.File) string { return f.Path + " from " + f.From }
