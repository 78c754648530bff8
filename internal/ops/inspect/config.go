package inspect

import (
	"cmp"

	"example.com/kcl/internal/existing"
	"example.com/kcl/internal/preflight"
	"example.com/kcl/internal/redact"
	"example.com/kcl/internal/secrets"
	"example.com/kcl/internal/spec/clusterfile"
)

// ConfigFile returns the cluster's file from the state, and notes for the user.
func ConfigFile(c *existing.Cluster, showSecrets bool) (_ clusterfile.Document, notes []string) {
	record := c.Store.Cluster()
	file, hides := record.Spec, false
	if !showSecrets {
		var hidesCredentials bool
		file, hides = clusterfile.HideSecretFiles(file, record.Withheld)
		scrubber := redact.New(secrets.Known(c.Env, record)...)
		file, hidesCredentials = clusterfile.HideCredentials(file, scrubber, preflight.PlaceholderKey(record))
		hides = hides || hidesCredentials
	}
	if hides {
		notes = append(notes, "Secret files and text that seems to hold a credential are left out. `kcl apply` keeps them as they are, and --show-secrets prints them. "+
			"All other text is printed as it was written, so read it before you share it.")
	}
	if clusterfile.HasRelativePaths(record.Spec) {
		notes = append(notes, "The file has relative paths, so save it in "+cmp.Or(record.SpecDir, "the directory of the file that created the cluster")+".")
	}
	return clusterfile.Shortest(record.Defaults, file), notes
}
