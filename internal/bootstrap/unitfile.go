package bootstrap

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// setting is one assignment in a unit or a drop-in.
type setting struct {
	section, name, value string
	// origin and lenient are copied from the setting's file.
	origin  string
	lenient bool
}

// parseUnit reads a unit as systemd does, and also returns the numbers of its invalid lines. go-systemd's parser is not used, because
// it refuses long lines that systemd accepts.
func parseUnit(f File) (settings []setting, invalid []int) {
	var section, joined string
	// The file reaches the node unchanged, so it is not decoded here: systemd skips the BOM of UTF-8, and cannot read UTF-16.
	for i, line := range strings.Split(strings.TrimPrefix(f.Content, "\ufeff")+"\n", "\n") {
		line = strings.TrimSuffix(line, "\r")
		if trimmed := strings.TrimSpace(line); strings.HasPrefix(trimmed, "#") || strings.HasPrefix(trimmed, ";") {
			continue
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			joined += line[:len(line)-1] + " "
			continue
		}
		line, joined = strings.TrimSpace(joined+line), ""
		switch name, value, assigns := strings.Cut(line, "="); {
		case line == "":
		case line[0] == '[' && line[len(line)-1] == ']':
			section = line[1 : len(line)-1]
		case line[0] == '[' || !assigns || section == "":
			invalid = append(invalid, i+1)
		default:
			settings = append(settings, setting{section, strings.TrimSpace(name), strings.TrimSpace(value), f.Origin, f.Lenient})
		}
	}
	return settings, invalid
}

func installs(s setting) bool {
	return s.section == "Install" && s.value != "" && slices.Contains([]string{"WantedBy", "RequiredBy", "UpheldBy", "Alias", "Also"}, s.name)
}

// Installable reports whether a unit's text says how to enable it.
func Installable(content string) bool {
	settings, _ := parseUnit(File{Content: content})
	return slices.ContainsFunc(settings, installs)
}

// UnitName names the unit that the file is, or is a drop-in of. It is "" for any other file.
func (f File) UnitName() (name string, dropIn bool) {
	dir, base := path.Split(f.Path)
	switch parent, isDropIn := strings.CutSuffix(dir, ".d/"); {
	case dir == unitDir+"/":
		return base, false
	case isDropIn && path.Dir(parent) == unitDir && path.Ext(base) == ".conf":
		return path.Base(parent), true
	}
	return "", false
}

// template is the name of the template that a unit is an instance of, or "".
func template(name string) (template, instance string) {
	prefix, rest, _ := strings.Cut(name, "@")
	if instance = strings.TrimSuffix(rest, path.Ext(name)); instance == "" {
		return "", ""
	}
	return prefix + "@" + path.Ext(name), instance
}

// unitFiles are the units and drop-ins of a config, by the unit's name.
type unitFiles struct {
	main     map[string]File
	settings map[string][]setting
}

func (c Config) unitFiles() unitFiles {
	units := unitFiles{main: map[string]File{}, settings: map[string][]setting{}}
	for _, f := range c.AllFiles() {
		// Secret units are skipped, because a finding would quote them.
		if name, dropIn := f.UnitName(); name != "" && !f.Secret {
			settings, _ := parseUnit(f)
			units.settings[name] = append(units.settings[name], settings...)
			if _, twice := units.main[name]; !dropIn && !twice {
				units.main[name] = f
			}
		}
	}
	return units
}

// file returns the unit's file or that of its template. It is empty for a unit of the image.
func (u unitFiles) file(name string) File {
	parent, _ := template(name)
	return cmp.Or(u.main[name], u.main[parent])
}

// of lists a unit's settings, with those of its template.
func (u unitFiles) of(name string) []setting {
	parent, instance := template(name)
	settings := slices.Concat(u.settings[parent], u.settings[name])
	for i := 0; instance != "" && i < len(settings); i++ {
		settings[i].value = strings.ReplaceAll(settings[i].value, "%i", instance)
	}
	return settings
}

// Owns reports whether kcl writes the unit, or its template.
func (c Config) Owns(name string) bool {
	parent, _ := template(name)
	return slices.ContainsFunc(c.Units, func(u Unit) bool { return u.Name == name || u.Name == parent })
}
