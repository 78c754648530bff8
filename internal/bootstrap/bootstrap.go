// Package bootstrap models what is put on a node: files and systemd units.
// The same model is written as user-data and synced over SSH.
package bootstrap

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

const (
	// BinDir holds kcl's scripts and the binaries that it downloads. It is writable on every supported OS, so units can use a fixed
	// path.
	BinDir  = "/opt/kcl/bin"
	unitDir = "/etc/systemd/system"
)

// File is a file on a node, owned by root.
type File struct {
	Path    string
	Mode    fs.FileMode
	Content string
	// Secret files travel over SSH only.
	Secret bool
	// AtContact files also stay out of user-data. They are sent at first contact, as soon as the node's identity is verified, because
	// its downloads may need them.
	AtContact bool
	// Restart lists, separated by spaces, the units that are restarted when the file changes, if they are running.
	Restart string
	// Reload names a unit that is reloaded when the file changes.
	Reload string
	// Editable files are sent again only when their content in the config changes, so edits on the node are kept.
	Editable bool
	// SHA256, if set, is the content's hash. A file that has it and lacks the content can be checked, but not sent.
	SHA256 string
	// Origin is the field of the cluster file that a user's file comes from.
	Origin string
	// Lenient turns the lint errors in a unit file into warnings.
	Lenient bool
}

// Hash is the SHA-256 of the file's content.
func (f File) Hash() string {
	if f.SHA256 != "" {
		return f.SHA256
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(f.Content)))
}

// InUserData reports whether a server is given the file at its first boot.
func (f File) InUserData() bool { return !f.Secret && !f.AtContact }

// Unit is a systemd unit.
type Unit struct {
	Name    string
	Content string
	// Enable starts the unit at every boot, the first included.
	Enable bool
	// Private makes the unit's file readable by root alone.
	Private bool
	// RestartOnChange restarts the unit, if it is running, when its file changes.
	RestartOnChange bool
}

// File returns the unit's file.
func (u Unit) File() File {
	file := UnitFile(u.Name, u.Content)
	if u.Private {
		file.Mode = 0o600
	}
	if u.RestartOnChange {
		file.Restart = u.Name
	}
	return file
}

// Config is a node's bootstrap configuration, or one package's part of it.
type Config struct {
	Files []File
	Units []Unit
}

// Text is a file that anyone on the node may read.
func Text(path, content string) File { return File{Path: path, Mode: 0o644, Content: content} }

// Secret is a file that only root may read, and that stays out of user-data.
func Secret(path, content string) File {
	return File{Path: path, Mode: 0o600, Content: content, Secret: true}
}

// Script is an executable file in BinDir.
func Script(name, content string) File {
	return File{Path: BinDir + "/" + name, Mode: 0o755, Content: content}
}

// UnitFile is a unit's file. The unit is neither enabled nor started.
func UnitFile(name, content string) File { return Text(unitDir+"/"+name, content) }

// DropIn adds settings to a unit.
func DropIn(unit, name, content string) File {
	return Text(unitDir+"/"+unit+".d/"+name, content)
}

// Env is a file of variables that systemd and sh both read as plain text.
func Env(path string, variables map[string]string) File {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`, "`", "\\`")
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		text.WriteString(name + `="` + escape.Replace(variables[name]) + "\"\n")
	}
	return Text(path, text.String())
}

// Restarts returns f with Restart set.
func (f File) Restarts(units ...string) File {
	f.Restart = strings.Join(units, " ")
	return f
}

// Reloads returns f with Reload set.
func (f File) Reloads(unit string) File {
	f.Reload = unit
	return f
}

// SentAtContact returns f with AtContact set.
func (f File) SentAtContact() File {
	f.AtContact = true
	return f
}

// Merge joins the parts, in order.
func Merge(parts ...Config) Config {
	var merged Config
	files := 0
	for _, part := range parts {
		files += len(part.Files)
	}
	merged.Files = slices.Grow(merged.Files, files)
	for _, part := range parts {
		merged.Files = append(merged.Files, part.Files...)
		merged.Units = append(merged.Units, part.Units...)
	}
	return merged
}

// Public returns the part of c that may be in user-data.
func (c Config) Public() Config {
	return c.without(func(f File) bool { return !f.InUserData() })
}

// Early returns the part of c that a node holds from first contact on.
func (c Config) Early() Config {
	return c.without(func(f File) bool { return f.Secret && !f.AtContact })
}

// Except returns c without the file at a path.
func (c Config) Except(path string) Config {
	return c.without(func(f File) bool { return f.Path == path })
}

func (c Config) without(drop func(File) bool) Config {
	c.Files = slices.DeleteFunc(slices.Clone(c.Files), drop)
	return c
}

// AllFiles returns the files, and the units as files.
func (c Config) AllFiles() []File {
	files := append(make([]File, 0, len(c.Files)+len(c.Units)), c.Files...)
	for _, u := range c.Units {
		files = append(files, u.File())
	}
	return files
}

// Enabled names the units that start at boot.
func (c Config) Enabled() []string {
	var names []string
	for _, u := range c.Units {
		if u.Enable {
			names = append(names, u.Name)
		}
	}
	return names
}
