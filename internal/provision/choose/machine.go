package choose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/failure"
	"example.com/kcl/internal/provision/glance"
	"example.com/kcl/internal/provision/resource"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// machineChooser settles each pool's image, flavor, boot volume and placement.
type machineChooser struct{ *draft }

func (c machineChooser) pools() {
	c.Images, c.Flavors, c.Pools = map[string]state.Image{}, map[string]state.Flavor{}, map[string]state.Pool{}
	for _, pool := range c.file.Pools() {
		if pool.MaxSize() > 0 {
			c.machine(pool)
		}
	}
	c.spreadOverZones()
	c.checkPinnedFiles()
	c.checkPackageMirror()
}

// kubeadm's minimum for a control-plane node. It requires 1700 MB after the kernel has taken its share, so the flavor needs a little more.
const (
	controlPlaneCPUs = 2
	controlPlaneRAM  = 1800
)

// defaultVolumeSize, in GB, leaves room for container images.
const defaultVolumeSize = 20

func imageNamed(i images.Image) state.Named { return state.Named{ID: i.ID, Name: i.Name} }

func flavorNamed(f flavors.Flavor) state.Named { return state.Named{ID: f.ID, Name: f.Name} }

func (c machineChooser) machine(pool spec.Pool) {
	c.flavor(pool, c.image(pool))
	for i, zone := range pool.Zones {
		// An unavailable zone matters only if a server must be created.
		if c.catalog.zones != nil && !slices.Contains(c.catalog.zones, zone) && c.lacksServers(pool) {
			c.report(fmt.Sprintf("%s[%d]", c.file.FieldOf(pool.Name, "zones"), i),
				failure.Refuse(spec.Suggest(zone, c.catalog.zones), "Nova has no available zone %q", zone))
		}
	}
}

func (c machineChooser) lacksServers(pool spec.Pool) bool {
	return slices.ContainsFunc(c.owned.NodesWithoutServer(c.file.Cluster), func(n spec.Node) bool { return n.Pool == pool.Name })
}

func (c machineChooser) image(pool spec.Pool) state.Image {
	field := c.file.FieldOf(pool.Name, "image")
	image, err := c.before.Images[pool.Image], error(nil)
	if image.ID == "" {
		image, err = c.findImage(pool)
	}
	if err != nil {
		c.report(field, err)
		return state.Image{}
	}
	c.Images[pool.Image] = image
	c.checkOS(pool, image)
	return image
}

func (c machineChooser) findImage(pool spec.Pool) (state.Image, error) {
	raw, err := resource.FindNamed("image", pool.Image, c.catalog.images, imageNamed)
	if err == nil {
		err = glance.Fault(raw)
	}
	if err != nil {
		return state.Image{}, err
	}
	if warning := glance.Warning(raw); warning != "" && !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
	image := readImage(raw)
	if image.Arch == "" && pool.Arch == "" {
		return image, failure.Refuse("Use an x86_64 or aarch64 image. If it is one, say which with `arch:`.",
			"image %q is for %s", raw.Name, distro.ArchitectureOfImage(raw.Properties, raw.Name))
	}
	if raw.Visibility == images.ImageVisibilityCommunity && pool.Image != raw.ID && raw.Owner != c.projectID {
		c.warn(c.file.FieldOf(pool.Name, "image"), failure.Refuse("If you trust that project, write the image's ID, "+raw.ID+".",
			"%q is a community image of project %s, and any project can publish one under that name", raw.Name, raw.Owner))
	}
	return image, c.checkRelease(pool, raw)
}

// checkRelease runs only for an image that is new to the cluster, so that a cluster can always replace its own nodes.
func (c machineChooser) checkRelease(pool spec.Pool, raw images.Image) error {
	os, version := releaseOf(raw, pool.OS)
	supported := fmt.Sprintf("%s %s to %s", os.Title, os.Releases.Name(os.Releases.Oldest), os.Releases.Name(os.Releases.Newest))
	switch {
	case os.Releases.IsTooOld(version):
		return failure.Refuse("Use an image of "+supported+". `kcl image import` uploads one.", "image %q holds %s %s, which is too old", raw.Name, os.Title, version)
	case os.Releases.IsNewer(version):
		c.warn(c.file.FieldOf(pool.Name, "image"), failure.Refuse("If its nodes fail, use an image of "+supported+".",
			"image %q holds %s %s, which is newer than this kcl", raw.Name, os.Title, version))
	}
	return nil
}

// releaseOf returns zero values for what it cannot tell. It takes the fallback for the OS of an image that names none.
func releaseOf(raw images.Image, fallback string) (distro.OS, string) {
	osDistro, _ := raw.Properties["os_distro"].(string)
	osVersion, _ := raw.Properties["os_version"].(string)
	os, _ := distro.Lookup(cmp.Or(distro.Detect(osDistro, raw.Name), fallback))
	return os, os.Version(osVersion, raw.Name)
}

// readImage leaves Arch empty if kcl does not support the image's architecture.
func readImage(raw images.Image) state.Image {
	osDistro, _ := raw.Properties["os_distro"].(string)
	return state.Image{
		Named: imageNamed(raw), OS: distro.Detect(osDistro, raw.Name),
		Arch:   distro.Architecture(cmp.Or(distro.ArchitectureOfImage(raw.Properties, raw.Name), distro.AMD64)),
		MinRAM: raw.MinRAMMegabytes, MinDisk: max(raw.MinDiskGigabytes, int((raw.VirtualSize+1<<30-1)>>30)),
	}
}

func (c machineChooser) flavor(pool spec.Pool, image state.Image) {
	field, before := c.file.FieldOf(pool.Name, "flavor"), c.before.Flavors[pool.Flavor]
	flavor, err := resource.FindNamed("flavor", cmp.Or(before.ID, pool.Flavor), c.catalog.flavors, flavorNamed)
	chosen := c.before.Pools[pool.Name]
	switch {
	case err != nil && before.ID != "":
		// A flavor that the cloud has retired does not affect the servers that already have it.
		c.Flavors[pool.Flavor], c.Pools[pool.Name] = before, chosen
		return
	case err != nil:
		c.report(field, err)
		return
	}
	if chosen.VolumeSize, chosen.RootDisk = volumeSize(pool, flavor.Disk, image), 0; pool.IsAutoscaled() {
		chosen.RootDisk = cmp.Or(chosen.VolumeSize, flavor.Disk)
	}
	c.Flavors[pool.Flavor], c.Pools[pool.Name] = state.Flavor{Named: flavorNamed(flavor), VCPUs: flavor.VCPUs, RAM: flavor.RAM}, chosen
	switch {
	case pool.Name == spec.ControlPlanePool && !c.file.Swarm() && !runsControlPlane(flavor.VCPUs, flavor.RAM):
		c.report(field, failure.Refuse("Set controlPlane.flavor to a larger one.", "flavor %q has %d vCPU and %d MB, and a control-plane node needs %d and %d",
			flavor.Name, flavor.VCPUs, flavor.RAM, controlPlaneCPUs, controlPlaneRAM))
	case flavor.RAM < image.MinRAM:
		c.report(field, failure.Refuse("Use a larger flavor.", "flavor %q has %d MB, and image %q needs %d", flavor.Name, flavor.RAM, image.Name, image.MinRAM))
	case chosen.VolumeSize == 0 && flavor.Disk < image.MinDisk:
		c.report(field, failure.Refuse("Use a larger flavor, or set bootVolume.size.", "flavor %q has a %d GB disk, and image %q needs %d", flavor.Name, flavor.Disk, image.Name, image.MinDisk))
	case chosen.VolumeSize > 0 && chosen.VolumeSize < image.MinDisk:
		c.report(c.file.FieldOf(pool.Name, "bootVolume.size"), failure.Refuse("Use a larger volume.", "image %q needs %d GB", image.Name, image.MinDisk))
	}
}

// volumeSize is 0 for a pool that boots from its flavor's disk.
func volumeSize(pool spec.Pool, flavorDisk int, image state.Image) int {
	if flavorDisk > 0 && pool.BootVolume.Type == "" || pool.BootVolume.Size > 0 {
		return pool.BootVolume.Size
	}
	return max(defaultVolumeSize, flavorDisk, image.MinDisk)
}

func runsControlPlane(cpus, ram int) bool { return cpus >= controlPlaneCPUs && ram >= controlPlaneRAM }

// checkOS checks that kcl supports the operating system of a pool's image, and that it can boot on the nodes' network.
func (c machineChooser) checkOS(pool spec.Pool, image state.Image) {
	field, osNames := c.file.FieldOf(pool.Name, "image"), strings.Join(distro.Names(), ", ")
	name := cmp.Or(pool.OS, image.OS)
	os, err := distro.Lookup(name)
	if warning := "SELinux is made permissive on " + name + ", and firewalld is turned off."; os.RedHat && !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
	switch {
	case name == "":
		c.report(field, failure.Refuse("Add `os:` with one of "+osNames+".", "image %q does not say which operating system it holds", image.Name))
	case err != nil:
		c.report(field, failure.Refuse("Use an image of "+osNames+"; if it is one of them, say which with `os:`.", "image %q: %w", image.Name, err))
	case cmp.Or(pool.Arch, image.Arch) == "":
		c.report(field, failure.Refuse("Restore `arch:`.", "image %q does not say that it is for amd64 or arm64", image.Name))
	case os.Ignition && c.Existing != nil && c.Existing.NoDHCP:
		c.report(field, failure.Refuse("Use an operating system with cloud-init, or a subnet with DHCP.",
			"%s learns its address only through DHCP, and network %s has none", name, c.Existing.Name))
	case image.OS != "" && image.OS != name && slices.Contains(distro.Names(), image.OS):
		// A pool that names only its own image inherits the cluster's os.
		c.warn(c.file.FieldOf(pool.Name, "os"), failure.Refuse("If that is a mistake, give each pool its own `os:`, or none.",
			"pool %s is set up as %s, and its image %q looks like %s", pool.Name, name, image.Name, image.OS))
	}
}

// checkPackageMirror refuses a single package repository for pools with different operating systems.
func (c machineChooser) checkPackageMirror() {
	var osNames []string
	for _, pool := range c.file.Pools() {
		os, _ := distro.Lookup(cmp.Or(pool.OS, c.Images[pool.Image].OS)) // An unknown OS installs no packages.
		if pool.MaxSize() > 0 && os.Packages.Manager != "" && !slices.Contains(osNames, os.Name) {
			osNames = append(osNames, os.Name)
		}
	}
	if mirror := c.file.Mirrors.Packages; len(osNames) > 1 && mirror != "" && !strings.Contains(mirror, "{os}") {
		c.report("mirrors.packages", failure.Refuse("Write {os} where the URL names the operating system, as in https://mirror.example.org/{os}.",
			"this is the package repository of one operating system, and the pools have %s", strings.Join(osNames, " and ")))
	}
}

// checkPinnedFiles refuses a single pinned file for pools with different architectures.
func (c machineChooser) checkPinnedFiles() {
	architectures := map[string]bool{}
	for _, pool := range c.file.Pools() {
		if image, used := c.Images[pool.Image]; used {
			architectures[cmp.Or(pool.Arch, image.Arch)] = true
		}
	}
	used := []string{"etcd", "flannel", "containerd", "runc", "cni", "kubeadm", "kubelet"}
	if c.file.Engine == spec.EngineSwarm {
		used = []string{"etcd", "flannel", "docker"}
	}
	for _, name := range used {
		if len(architectures) > 1 && c.file.Components.Sources()[name] != (spec.Source{}) {
			c.report("components."+name, failure.Refuse("Remove its url and sha256, or use images for one architecture.",
				"this pins one file, and the pools need one for amd64 and one for arm64"))
		}
	}
}
