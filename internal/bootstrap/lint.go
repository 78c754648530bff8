package bootstrap

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Finding is a mistake that would otherwise show only on a booted node.
type Finding struct {
	// Origin is the Origin of the faulty file. It is empty if the fault is in one of kcl's own files.
	Origin string
	// InContent is false if the fault is in the file's path or name.
	InContent  bool
	Cause, Fix string
	Warning    bool
}

// Facts is what lint needs to know besides the config.
type Facts struct {
	// Enabled names the user's units that start at boot.
	Enabled []string
	// Scripted is set if one of the user's commands runs before those units start.
	Scripted bool
	// Commands holds the text of each of the user's commands.
	Commands []string
}

// Lint returns the errors that can be found without Facts. It leaves warnings out.
func (c Config) Lint() error {
	var errs []error
	for _, f := range c.Findings(Facts{Scripted: true}) {
		if !f.Warning {
			errs = append(errs, errors.New(f.Cause))
		}
	}
	return errors.Join(errs...)
}

// WithoutInvalidFiles returns the config without the user's files that Lint refuses.
func (c Config) WithoutInvalidFiles() Config {
	if !slices.ContainsFunc(c.Files, func(f File) bool { return f.Origin != "" }) {
		return c
	}
	faulty := map[string]bool{}
	for _, f := range c.Findings(Facts{Scripted: true}) {
		faulty[f.Origin] = faulty[f.Origin] || f.Origin != "" && !f.Warning
	}
	return c.without(func(f File) bool { return faulty[f.Origin] })
}

// Findings lists everything that is wrong with the config.
func (c Config) Findings(facts Facts) []Finding {
	files, units, enabled := c.AllFiles(), c.unitFiles(), slices.Concat(c.Enabled(), facts.Enabled)
	return slices.Concat(
		clashes(files), privateKeys(files), invalidLines(files), missingEnvironment(files, units, facts), c.mountedOver(units),
		units.neverStarted(enabled), units.cycles(enabled),
	)
}

func clashes(files []File) (found []Finding) {
	byPath := make(map[string]*File, len(files))
	for i, f := range files {
		if other, twice := byPath[f.Path]; twice {
			found = append(found, clash(f, *other, f.Target()+" would be written twice"))
		}
		byPath[f.Path] = &files[i]
	}
	for _, f := range files {
		for dir := path.Dir(f.Path); len(dir) > 1; dir = path.Dir(dir) {
			if other, taken := byPath[dir]; taken {
				found = append(found, clash(*other, f, fmt.Sprintf("%s would be both a file and the directory of %s", other.Target(), f.Target())))
				delete(byPath, dir)
			}
		}
	}
	return found
}

func clash(f, other File, cause string) Finding {
	fix := "Use paths that kcl does not write itself."
	if name, dropIn := f.UnitName(); f.Origin != "" && other.Origin != "" {
		fix = fmt.Sprintf("Keep one of %s and %s.", other.Origin, f.Origin)
	} else if name != "" && !dropIn {
		fix = "Use unit names that kcl does not use itself. To change one of kcl's units, give it dropIns and no content."
	}
	return Finding{Origin: cmp.Or(f.Origin, other.Origin), Cause: cause, Fix: fix}
}

func privateKeys(files []File) (found []Finding) {
	for _, f := range files {
		finding := Finding{Origin: f.Origin, InContent: true, Fix: "Keep the key in a file with `secret: true`."}
		switch {
		case f.Secret:
			continue
		case (f.InUserData() || f.Origin == "") && strings.Contains(f.Content, "PRIVATE KEY-----"):
			finding.Cause = f.Target() + " holds a private key, and would put it in user-data"
		// A script may contain those words, but not at the end of a line.
		case strings.Contains(f.Content, "PRIVATE KEY-----\n") || strings.Contains(f.Content, "PRIVATE KEY-----\r\n"):
			finding.Cause, finding.Warning = f.Target()+" holds a private key, and is not marked as a secret", true
		default:
			continue
		}
		found = append(found, finding)
	}
	return found
}

func invalidLines(files []File) (found []Finding) {
	for _, f := range files {
		if name, _ := f.UnitName(); name == "" || f.Secret {
			continue
		}
		if _, invalid := parseUnit(f); len(invalid) > 0 {
			found = append(found, Finding{
				Origin: f.Origin, InContent: true, Warning: f.Lenient,
				Cause: fmt.Sprintf("%s is not a valid unit: its line %d is neither a section nor a setting inside one", f.Path, invalid[0]),
				Fix:   `Start with a line such as [Service], write Name=value below it, and end a continued line with \.`,
			})
		}
	}
	return found
}

func (u unitFiles) neverStarted(enabled []string) (found []Finding) {
	for _, name := range enabled {
		if f := u.file(name); f.Content != "" && !slices.ContainsFunc(u.of(name), installs) {
			found = append(found, Finding{
				Origin: f.Origin, InContent: true,
				Cause: name + " is enabled but has no [Install] section that says what wants it, so no boot would start it",
				Fix:   "Add [Install] with WantedBy=multi-user.target, or remove `enabled`.",
			})
		}
	}
	return found
}

// providedEnvironment reports whether every image has the environment file, or a standard service writes it.
func providedEnvironment(file string) bool {
	return Under(file, "/run/metadata") || slices.Contains([]string{
		"/etc/os-release", "/usr/lib/os-release", "/etc/environment", "/run/flannel/subnet.env", "/var/run/flannel/subnet.env",
		"/var/lib/kubelet/kubeadm-flags.env",
	}, file)
}

// imageMayHave reports whether the file is in a place where an OS usually keeps environment files.
func imageMayHave(file string) bool {
	return Under(file, "/etc/default", "/etc/sysconfig", "/etc/flatcar", "/usr", "/lib", "/run", "/var/run") ||
		strings.HasSuffix(file, "-release") || slices.Contains([]string{"/etc/locale.conf", "/etc/vconsole.conf", "/etc/machine-info"}, file)
}

func missingEnvironment(files []File, units unitFiles, facts Facts) (found []Finding) {
	written, scripts := make(map[string]bool, len(files)), slices.Clone(facts.Commands)
	for _, f := range files {
		if written[f.Target()] = true; f.Origin != "" && f.Mode&0o111 != 0 {
			scripts = append(scripts, f.Content)
		}
	}
	var reads []setting
	for _, name := range slices.Sorted(maps.Keys(units.settings)) {
		for _, s := range units.of(name) {
			if s.name == "EnvironmentFile" && strings.HasPrefix(s.value, "/") && !strings.ContainsAny(s.value, "%*?[") {
				s.name = name
				reads = append(reads, s)
			} else if strings.HasPrefix(s.name, "Exec") && s.origin != "" {
				scripts = append(scripts, s.value)
			}
		}
	}
	for _, s := range reads {
		mentioned := slices.ContainsFunc(scripts, func(text string) bool { return strings.Contains(text, s.value) })
		if written[s.value] || s.origin != "" && (mentioned || providedEnvironment(s.value)) {
			continue
		}
		finding := Finding{
			Origin: s.origin, InContent: true, Cause: fmt.Sprintf("%s reads %s, which nothing writes", s.name, s.value),
			Fix: fmt.Sprintf("Add it to files. If it may be absent, or the image has it, write EnvironmentFile=-%s.", s.value),
		}
		if s.origin != "" && (s.lenient || facts.Scripted || imageMayHave(s.value)) {
			finding.Cause, finding.Warning = fmt.Sprintf("%s reads %s, and will not start unless the image has it or a command writes it", s.name, s.value), true
		}
		found = append(found, finding)
	}
	return found
}

// mountedOver finds files that a mount unit of the user's would hide.
func (c Config) mountedOver(units unitFiles) (found []Finding) {
	for _, name := range slices.Sorted(maps.Keys(units.settings)) {
		for _, s := range units.of(name) {
			if s.section != "Mount" || s.name != "Where" {
				continue
			}
			for _, f := range c.Files {
				if f.Origin != "" && Under(f.Target(), path.Clean(s.value)) {
					found = append(found, Finding{
						Origin: f.Origin, Warning: true, Cause: fmt.Sprintf("%s is written before %s is mounted over it", f.Target(), name),
						Fix: "Write it elsewhere, and copy it in a unit that comes after the mount.",
					})
				}
			}
		}
	}
	return found
}
