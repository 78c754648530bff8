package lifecycle

import (
	"cmp"

	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// Config returns the cluster's file from the state, and what its reader should know.
func (c *Cluster) Config(showSecrets bool) (_ spec.Document, notes []string) {
	record := c.store.Cluster()
	file, hides := record.Spec, false
	if !showSecrets {
		file, hides = file.Keeping(record.Withheld)
	}
	if hides {
		notes = append(notes, "Text that holds a secret is left out, and `kcl apply` keeps it as it is. --show-secrets prints it.")
	}
	if record.Spec.HasRelativePaths() {
		notes = append(notes, "The file has relative paths, so save it in "+cmp.Or(record.Folder, "the folder of the file that made the cluster")+".")
	}
	return spec.Shortest(record.Defaults, file), notes
}

// resolveFor checks the file of a cluster that exists, which may be one that Config gave.
func resolveFor(record state.Cluster, doc spec.Document) (*spec.Resolved, error) {
	file, err := spec.Resolve(record.Defaults, nil, doc)
	if err != nil {
		return file, err
	}
	return file, file.Recall(record.Spec)
}
