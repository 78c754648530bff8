package bootstrap

import (
	_ "embed"
	"slices"
	"strings"
)

var (
	//go:embed assets/kcl-files.service
	filesUnit string
	//go:embed assets/kcl-files.sh
	filesScript string
	//go:embed assets/kcl-hold.service
	holdUnit string
)

const (
	// FilesUnit finishes the installation of users' files, where that needs a booted OS.
	FilesUnit = "kcl-files.service"
	// DoneDir holds a marker file for each action that a server performs only once.
	DoneDir = "/var/lib/kcl/done"
	// HoldMarker is the name of the marker file that ends a Hold.
	HoldMarker = "hold"
	// StagingDir holds, under their final paths, the files that FilesUnit copies into place at each boot.
	StagingDir = "/var/lib/kcl/files"
)

// OSLayout describes the directories of an OS that affect how users' files are installed.
type OSLayout struct {
	// CADir holds extra CA certificates, and the command CAUpdate adds them to the trust store.
	CADir, CAUpdate string
	// Volatile lists the directories that are empty after each boot, besides those that are on every OS.
	Volatile []string
}

// Under reports whether a path is inside one of the directories.
func Under(path string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool {
		rest, found := strings.CutPrefix(path, dir)
		return found && strings.HasPrefix(rest, "/")
	})
}

// Target returns the file's final path, which differs from Path for a staged file.
func (f File) Target() string {
	if Under(f.Path, StagingDir) {
		return strings.TrimPrefix(f.Path, StagingDir)
	}
	return f.Path
}

// Place returns users' files in a form that works at every boot. Ignition runs before the OS has mounted /run or can rebuild its trust
// store, so a unit copies staged files into place and updates the trust store.
func (s OSLayout) Place(files []File) Config {
	config := Config{Files: slices.Clone(files)}
	volatile := append([]string{"/run", "/var/run", "/var/lock", "/dev/shm", "/tmp"}, s.Volatile...)
	var list, update string
	for i, f := range files {
		if Under(f.Path, volatile...) {
			config.Files[i].Path = StagingDir + f.Path
			list += f.Path + "\n"
		}
		if Under(f.Path, s.CADir) {
			update = s.CAUpdate
		}
	}
	if list == "" && update == "" {
		return config
	}
	return Merge(config, Config{
		Files: []File{
			Script("kcl-files", filesScript),
			Text(StagingDir+".list", list),
			Env(StagingDir+".env", map[string]string{"KCL_KEPT": StagingDir, "KCL_LIST": StagingDir + ".list", "KCL_CA_UPDATE": update}),
		},
		Units: []Unit{{Name: FilesUnit, Content: filesUnit, Enable: true}},
	})
}

// Hold keeps units from starting until the file HoldMarker exists in DoneDir.
func Hold(units ...string) Config {
	const name = "kcl-hold.service"
	config := Config{Units: []Unit{{Name: name, Content: holdUnit}}}
	for _, unit := range units {
		config.Files = append(config.Files, DropIn(unit, "kcl-hold.conf", "[Unit]\nRequires="+name+"\nAfter="+name+"\n"))
	}
	return config
}
