package install

import (
	_ "embed"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/distro"
)

var (
	//go:embed assets/kcl-download.service
	downloadUnit string
	//go:embed assets/kcl-download.sh
	downloadScript string
)

const downloadTemplate = "kcl-download@.service"

// Component is one download.
type Component struct {
	Name    string
	Version string
	// File is the publisher's name for the download.
	File string
	URL  string
	// SHA256 takes precedence over ChecksumURL. With neither, only HTTPS protects the download.
	SHA256      string
	ChecksumURL string
	// Binaries are the files to install, into Dest.
	Binaries []string
	Dest     string
	// Search lists the directories in which an image may already have the binaries. VersionArgs makes the first binary print its
	// version.
	Search      []string
	VersionArgs string
}

// Unit names the unit that installs the component.
func (c Component) Unit() string { return "kcl-download@" + c.Name + ".service" }

// EnvPath is the file that says which release a node installs.
func (c Component) EnvPath() string { return "/etc/kcl/components/" + c.Name + ".env" }

// Prefetch returns files, and a command that then fetches and verifies the component, and installs nothing.
func (c Component) Prefetch(os distro.OS) (files []bootstrap.File, command []string) {
	const run = `set -a; . "$0"; [ ! -e /etc/kcl/proxy.env ] || . /etc/kcl/proxy.env; STATE_DIRECTORY=/var/lib/kcl/components; exec "$@"`
	script, env := bootstrap.Script("kcl-download", downloadScript), bootstrap.Env("/run/kcl-ahead/"+c.Name+".env", c.env(os))
	return []bootstrap.File{script, env}, []string{"/bin/sh", "-c", run, env.Path, script.Path, c.Name, "ahead"}
}

// HashPath is the file in which a node records the hash of its download.
func (c Component) HashPath() string { return "/var/lib/kcl/components/" + c.Name + ".sha256" }

// Unverified reports whether there is no checksum to verify the download with.
func (c Component) Unverified() bool { return c.SHA256 == "" && c.ChecksumURL == "" }

// Downloads returns a unit for each component. The units run in parallel from the first boot on, and a failure of one does not stop
// the others.
func Downloads(os distro.OS, components []Component) bootstrap.Config {
	config := bootstrap.Config{
		Files: []bootstrap.File{bootstrap.Script("kcl-download", downloadScript)},
		Units: []bootstrap.Unit{{Name: downloadTemplate, Content: downloadUnit}},
	}
	var units []string
	for _, c := range components {
		units = append(units, c.Unit())
		config.Files = append(config.Files, bootstrap.Env(c.EnvPath(), c.env(os)).Restarts(c.Unit()))
	}
	config.Units = append(config.Units, bootstrap.Unit{
		Name:    "kcl-downloads.target",
		Content: "[Unit]\nDescription=The cluster's programs\nWants=" + strings.Join(units, " ") + "\n\n[Install]\nWantedBy=multi-user.target\n",
		Enable:  true,
	})
	return config
}

func (c Component) env(os distro.OS) map[string]string {
	linkDir := ""
	if c.Dest == bootstrap.BinDir {
		linkDir = os.LinkDir
	}
	return map[string]string{
		"KCL_VERSION":      c.Version,
		"KCL_FILE":         c.File,
		"KCL_URL":          c.URL,
		"KCL_SHA256":       c.SHA256,
		"KCL_CHECKSUM_URL": c.ChecksumURL,
		"KCL_PROGRAMS":     strings.Join(c.Binaries, " "),
		"KCL_DEST":         c.Dest,
		"KCL_LINK_DIR":     linkDir,
		"KCL_SEARCH":       strings.Join(c.Search, " "),
		"KCL_VERSION_ARGS": c.VersionArgs,
	}
}
