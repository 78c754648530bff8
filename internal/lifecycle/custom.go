package lifecycle

import (
	"io/fs"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/engine"
)

// customBootstrap is the user's own part of a node's bootstrap.
func (m machine) customBootstrap() (config bootstrap.Config, err error) {
	for _, f := range m.Files {
		mode, _ := f.Permissions() // The file has been validated.
		config.Files = append(config.Files, bootstrap.File{Path: f.Path, Mode: fs.FileMode(mode), Content: f.Content, Secret: f.Secret, AtContact: f.Secret})
	}
	return bootstrap.System{CADir: m.os.CADir, CAUpdate: m.os.CAUpdate}.Place(config.Files), nil
}

// preBootstrap returns the step after which kcl may install its programs.
func (c creation) preBootstrap(_ machine, files *engine.Step) *engine.Step { return files }

// postBootstrap returns the step after which a node that is ready may be verified.
func (c creation) postBootstrap(_ machine, ready *engine.Step) *engine.Step { return ready }
