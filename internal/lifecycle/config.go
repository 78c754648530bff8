package lifecycle

import (
	"cmp"

	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/spec/clusterfile"
	"example.com/kcl/internal/state"
)

// Config returns the cluster's file from the state, and what its reader should know.
func (c *Cluster) Config(showSecrets bool) (_ clusterfile.Document, notes []string) {
	record := c.store.Cluster()
	file, hides := record.Spec, false
	if !showSecrets {
		var hidesCredentials bool
		file, hides = clusterfile.HideSecretFiles(file, record.Withheld)
		scrubber := redact.New(knownSecrets(c.env, record.Spec, record.ProxyPassword, record.Local)...)
		file, hidesCredentials = clusterfile.HideCredentials(file, scrubber, placeholderKey(record))
		hides = hides || hidesCredentials
	}
	if hides {
		notes = append(notes, "Secret files and text that seems to hold a credential are left out. `kcl apply` keeps them as they are, and --show-secrets prints them. "+
			"All other text is printed as it was written, so read it before you share it.")
	}
	if clusterfile.HasRelativePaths(record.Spec) {
		notes = append(notes, "The file has relative paths, so save it in "+cmp.Or(record.Folder, "the folder of the file that made the cluster")+".")
	}
	return clusterfile.Shortest(record.Defaults, file), notes
}

// resolveFor checks the file of a cluster that exists, which may be one that Config gave.
func resolveFor(record state.Cluster, doc clusterfile.Document) (*clusterfile.Resolved, error) {
	file, err := clusterfile.Resolve(record.Defaults, nil, doc)
	if err != nil {
		return file, err
	}
	roster := record.Nodes()
	file.KeepPatch(record.Spec.Version, roster.Software[roster.Published].Version)
	return file, file.RestoreSecrets(record.Spec, placeholderKey(record))
}

// placeholderKey is a secret that every cluster has, and that is never rotated.
func placeholderKey(record state.Cluster) string { return record.Keys[etcdCA].Key }
