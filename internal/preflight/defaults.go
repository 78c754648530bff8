package preflight

import (
	"slices"

	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/node"
	"example.com/kcl/internal/session"
	"example.com/kcl/internal/spec/clusterfile"
)

// ResolveNew checks the file of a cluster that does not exist yet, over today's
// defaults: kcl's, the user's SSH key, the site's if there is an entry, and the environment's.
func ResolveNew(e session.Env, file clusterfile.Document, entry *cloud.Entry) (*clusterfile.Resolved, []string, error) {
	var defaults []clusterfile.Document
	if entry != nil {
		defaults = append(defaults, entry.SiteDefaults...)
	}
	var notes []string
	if !file.SetsSSHKeys() && !slices.ContainsFunc(defaults, clusterfile.Document.SetsSSHKeys) {
		if key, found := node.DefaultPublicKey(e.Getenv); found {
			defaults = append(defaults, clusterfile.SSHKeySetting(key.Path, key.Line))
			if key.NeedsAgent {
				notes = append(notes, "The cluster gets the SSH key "+key.Path+", whose private key kcl cannot read from ~/.ssh. `kcl recover` will need that key in your SSH agent.")
			}
		}
	}
	resolved, flannelNotes, err := resolveWithFlannelVariables(e, defaults, file)
	return resolved, append(notes, flannelNotes...), err
}

func WarningsOf(file *clusterfile.Resolved) (warnings []string) {
	for _, warning := range file.Warnings {
		warnings = append(warnings, warning.String())
	}
	return append(warnings, kubeadm.SecurityWarnings(file.Cluster)...)
}
