package preflight

import (
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// ResolveFor checks the file of a cluster that exists, which may be one that Config gave.
func ResolveFor(record state.Cluster, doc clusterfile.Document) (*clusterfile.Resolved, error) {
	file, err := clusterfile.Resolve(record.Defaults, nil, doc)
	if err != nil {
		return file, err
	}
	roster := record.Nodes()
	file.KeepPatch(record.Spec.Version, roster.Software[roster.Published].Version)
	return file, file.RestoreSecrets(record.Spec, PlaceholderKey(record))
}

// PlaceholderKey is a secret that every cluster has, and that is never rotated.
func PlaceholderKey(record state.Cluster) string { return record.Keys[state.EtcdCA].Key }

// ReplaceFile makes the edit that gives the state a new cluster file. For each
// server it notes what the old file left there and the new one must undo.
func ReplaceFile(store *state.Store, edit func(*state.Cluster)) error {
	type left struct {
		held  bool
		files []bootstrap.File
	}
	before := map[string]left{}
	old, _ := inventory.Nodes(store) // A new cluster has no images yet, and no servers.
	for _, m := range old {
		if saved := store.Node(m.Name); saved.ServerID != "" || saved.OneTimeKey.Private != "" {
			before[m.Name] = left{nodeconfig.WaitsForUserBootstrap(m), nodeconfig.RemovableFiles(m)}
		}
	}
	if err := store.Update(edit); err != nil || len(before) == 0 {
		return err
	}
	all, err := inventory.Nodes(store)
	for _, m := range all {
		was, wanted := before[m.Name], nodeconfig.WantedPaths(m)
		gone := slices.DeleteFunc(was.files, func(f bootstrap.File) bool { return wanted[f.Path] })
		if err != nil || len(gone) == 0 && (!was.held || nodeconfig.WaitsForUserBootstrap(m)) {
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
