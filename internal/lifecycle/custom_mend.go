package lifecycle

import (
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/state"
)

// replaceFile makes the edit that gives the state a new cluster file. For each
// server it notes what the old file left there and the new one must undo.
func replaceFile(store *state.Store, edit func(*state.Cluster)) error {
	type left struct {
		held  bool
		files []bootstrap.File
	}
	before := map[string]left{}
	old, _ := machines(store) // A new cluster has no images yet, and no servers.
	for _, m := range old {
		if saved := store.Node(m.Name); saved.ServerID != "" || saved.OneTimeKey.Private != "" {
			before[m.Name] = left{m.held(), m.removable()}
		}
	}
	if err := store.Update(edit); err != nil || len(before) == 0 {
		return err
	}
	all, err := machines(store)
	for _, m := range all {
		was, wanted := before[m.Name], m.wantedPaths()
		gone := slices.DeleteFunc(was.files, func(f bootstrap.File) bool { return wanted[f.Path] })
		if err != nil || len(gone) == 0 && (!was.held || m.held()) {
			continue
		}
		err = store.UpdateNode(m.Name, func(n *state.Node) {
			n.Held, n.Withdrawn = was.held, slices.Clone(n.Withdrawn)
			for _, f := range gone {
				n.Withdrawn = append(n.Withdrawn, state.SentFile{Path: f.Path, SHA256: f.Hash()})
			}
		})
	}
	return err
}

// removable lists the user's units and drop-ins, and the files that no boot keeps.
// Any other may have replaced one of the image's, which the node would then lack.
func (m machine) removable() (files []bootstrap.File) {
	for _, f := range m.placedFiles().Files {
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

func (m machine) wantedPaths() map[string]bool {
	wanted := map[string]bool{}
	for _, f := range slices.Concat(m.placedFiles().Files, m.os.NoReboots) {
		wanted[f.Path], wanted[f.Target()] = true, true
	}
	return wanted
}

// withdrawn lists what must be taken off the server.
func (m machine) withdrawn() (files []bootstrap.File) {
	wanted := m.wantedPaths()
	for _, f := range m.store.Node(m.Name).Withdrawn {
		if !wanted[f.Path] {
			files = append(files, bootstrap.File{Path: f.Path, SHA256: f.SHA256})
		}
	}
	return files
}
