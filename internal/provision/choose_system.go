package provision

import (
	"cmp"
	"slices"
	"strings"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// system checks that kcl knows what a pool's image holds, and that it can boot here.
func (c *chooser) system(pool spec.Pool, image state.Image) {
	field, systems := c.file.FieldOf(pool.Name, "image"), strings.Join(distro.Names(), ", ")
	name := cmp.Or(pool.OS, image.OS)
	os, err := distro.Lookup(name)
	if warning := "SELinux is made permissive on " + name + ", and firewalld is turned off."; os.RedHat && !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
	switch {
	case name == "":
		c.report(field, refuse("Add `os:` with one of "+systems+".", "image %q does not say what system it holds", image.Name))
	case err != nil:
		c.report(field, refuse("Use an image of "+systems+"; if it is one of them, say which with `os:`.", "image %q: %w", image.Name, err))
	case os.Ignition && c.Existing != nil && c.Existing.NoDHCP:
		c.report(field, refuse("Use a system with cloud-init, or a subnet with DHCP.",
			"%s learns its address by DHCP alone, and network %s has none", name, c.Existing.Name))
	case image.OS != "" && image.OS != name && slices.Contains(distro.Names(), image.OS):
		// A pool that names only its own image inherits the cluster's os.
		c.warn(c.file.FieldOf(pool.Name, "os"), refuse("If that is a mistake, give each pool its own `os:`, or none.",
			"pool %s is set up as %s, and its image %q looks like %s", pool.Name, name, image.Name, image.OS))
	}
}

// packageMirror refuses one archive for two systems.
func (c *chooser) packageMirror() {
	var systems []string
	for _, pool := range c.file.Pools() {
		os, _ := distro.Lookup(cmp.Or(pool.OS, c.Images[pool.Image].OS)) // An unknown one installs nothing.
		if pool.Count > 0 && os.Packages.Manager != "" && !slices.Contains(systems, os.Name) {
			systems = append(systems, os.Name)
		}
	}
	if mirror := c.file.Mirrors.Packages; len(systems) > 1 && mirror != "" && !strings.Contains(mirror, "{os}") {
		c.report("mirrors.packages", refuse("Write {os} where the address names the system, as in https://mirror.example.org/{os}.",
			"this is the archive of one system, and the pools have %s", strings.Join(systems, " and ")))
	}
}

// pins refuses one file for two kinds of processor.
func (c *chooser) pins() {
	architectures := map[string]bool{}
	for _, image := range c.Images {
		architectures[image.Arch] = true
	}
	used := []string{"etcd", "flannel", "containerd", "runc", "cni", "kubeadm", "kubelet"}
	if c.file.Engine == spec.EngineSwarm {
		used = []string{"etcd", "flannel", "docker"}
	}
	for _, name := range used {
		if len(architectures) > 1 && c.file.Components.Sources()[name] != (spec.Source{}) {
			c.report("components."+name, refuse("Remove its url and sha256, or use images for one processor.",
				"this pins one file, and the pools need one for amd64 and one for arm64"))
		}
	}
}
