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
	// FilesUnit does for users' files what only a booted system can.
	FilesUnit = "kcl-files.service"
	// DoneDir holds a mark for each thing that a server does only once.
	DoneDir = "/var/lib/kcl/done"
	// HoldMarker is the mark that ends a Hold.
	HoldMarker = "hold"
	// StagingDir holds, under their own paths, the files that FilesUnit puts in place.
	StagingDir = "/var/lib/kcl/files"
)

// OSLayout is what users' files depend on in an operating system.
type OSLayout struct {
	// CADir holds extra trusted certificates, and the command CAUpdate takes them in.
	CADir, CAUpdate string
	// Volatile lists folders that a boot empties, beyond those of every system.
	Volatile []string
}

// Under reports whether a path is inside one of the folders.
func Under(path string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(path, folder+"/") })
}

// Target is where the node's programs find the file.
func (f File) Target() string {
	if Under(f.Path, StagingDir) {
		return strings.TrimPrefix(f.Path, StagingDir)
	}
	return f.Path
}

// Place returns users' files in a form that works at every boot. Ignition runs
// before the system has mounted /run or can rebuild its trust store, so a unit
// does both, from copies on the disk.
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

// Hold keeps units from starting until HoldMark is made.
func Hold(units ...string) Config {
	const name = "kcl-hold.service"
	config := Config{Units: []Unit{{Name: name, Content: holdUnit}}}
	for _, unit := range units {
		config.Files = append(config.Files, DropIn(unit, "kcl-hold.conf", "[Unit]\nRequires="+name+"\nAfter="+name+"\n"))
	}
	return config
}
