package lifecycle

import (
	"example.com/kcl/internal/cloud"
	"example.com/kcl/internal/spec"
)

// resolveNew checks the file of a cluster that does not exist yet, over today's
// defaults: kcl's, the site's if there is an entry, and the environment's.
func (e Env) resolveNew(file spec.Document, entry *cloud.Entry) (*spec.Resolved, []string, error) {
	var defaults []spec.Document
	if entry != nil {
		defaults = append(defaults, entry.SiteDefaults...)
	}
	return e.resolveWithFlannelVariables(defaults, file)
}

func warningsOf(file *spec.Resolved) (warnings []string) {
	for _, warning := range file.Warnings {
		warnings = append(warnings, warning.String())
	}
	return warnings
}
