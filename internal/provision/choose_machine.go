package provision

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"

	"example.com/kcl/internal/distro"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

// What kubeadm demands of a control-plane node. Its 1700 MB are those that the
// kernel leaves, so the flavor needs a little more.
const (
	controlPlaneCPUs = 2
	controlPlaneRAM  = 1800
)

// defaultVolumeSize, in GB, leaves room for container images.
const defaultVolumeSize = 20

func imageNamed(i images.Image) state.Named { return state.Named{ID: i.ID, Name: i.Name} }

func flavorNamed(f flavors.Flavor) state.Named { return state.Named{ID: f.ID, Name: f.Name} }

func (c *chooser) machine(pool spec.Pool) {
	c.flavor(pool, c.image(pool))
	for i, zone := range pool.Zones {
		// A zone that is down does not trouble the servers that are in it.
		if c.stock.zones != nil && !slices.Contains(c.stock.zones, zone) && c.lacksServers(pool) {
			c.report(fmt.Sprintf("%s[%d]", c.file.FieldOf(pool.Name, "zones"), i),
				refuse(spec.Suggest(zone, c.stock.zones), "Nova has no available zone %q", zone))
		}
	}
}

func (c *chooser) lacksServers(pool spec.Pool) bool {
	return slices.ContainsFunc(c.made.unserved(c.file.Cluster), func(n spec.Node) bool { return n.Pool == pool.Name })
}

func (c *chooser) image(pool spec.Pool) state.Image {
	field := c.file.FieldOf(pool.Name, "image")
	image, err := c.before.Images[pool.Image], error(nil)
	if image.ID == "" {
		image, err = c.findImage(pool.Image)
	}
	if err != nil {
		c.report(field, err)
		return state.Image{}
	}
	c.Images[pool.Image] = image
	c.system(pool, image)
	return image
}

func (c *chooser) findImage(wanted string) (state.Image, error) {
	raw, err := pick("image", wanted, c.stock.images, imageNamed)
	if err == nil {
		err = imageFault(raw)
	}
	if err != nil {
		return state.Image{}, err
	}
	if warning := imageWarning(raw); warning != "" && !slices.Contains(c.Warnings, warning) {
		c.Warnings = append(c.Warnings, warning)
	}
	image := readImage(raw)
	if image.Arch == "" {
		return image, refuse("Use an x86_64 or aarch64 image.", "image %q is for %v", raw.Name, raw.Properties["architecture"])
	}
	return image, nil
}

// readImage leaves Arch empty if it is none that kcl supports.
func readImage(raw images.Image) state.Image {
	osDistro, _ := raw.Properties["os_distro"].(string)
	machine, _ := raw.Properties["architecture"].(string)
	return state.Image{
		Named: imageNamed(raw), OS: distro.Detect(osDistro, raw.Name),
		Arch:   map[string]string{"": "amd64", "x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}[strings.ToLower(machine)],
		MinRAM: raw.MinRAMMegabytes, MinDisk: max(raw.MinDiskGigabytes, int((raw.VirtualSize+1<<30-1)>>30)),
	}
}

func (c *chooser) flavor(pool spec.Pool, image state.Image) {
	field, before := c.file.FieldOf(pool.Name, "flavor"), c.before.Flavors[pool.Flavor]
	flavor, err := pick("flavor", cmp.Or(before.ID, pool.Flavor), c.stock.flavors, flavorNamed)
	chosen := c.before.Pools[pool.Name]
	switch {
	case err != nil && before.ID != "":
		// A retired flavor does not trouble the servers that have it.
		c.Flavors[pool.Flavor], c.Pools[pool.Name] = before, chosen
		return
	case err != nil:
		c.report(field, err)
		return
	}
	chosen.VolumeSize = volumeSize(pool, flavor.Disk, image)
	c.Flavors[pool.Flavor], c.Pools[pool.Name] = state.Flavor{Named: flavorNamed(flavor), VCPUs: flavor.VCPUs, RAM: flavor.RAM}, chosen
	switch {
	case pool.Name == spec.ControlPlanePool && !c.file.Swarm() && !runsControlPlane(flavor.VCPUs, flavor.RAM):
		c.report(field, refuse("Set controlPlane.flavor to a larger one.", "flavor %q has %d vCPU and %d MB, and a control-plane node needs %d and %d",
			flavor.Name, flavor.VCPUs, flavor.RAM, controlPlaneCPUs, controlPlaneRAM))
	case flavor.RAM < image.MinRAM:
		c.report(field, refuse("Use a larger one.", "flavor %q has %d MB, and image %q needs %d", flavor.Name, flavor.RAM, image.Name, image.MinRAM))
	case chosen.VolumeSize == 0 && flavor.Disk < image.MinDisk:
		c.report(field, refuse("Use a larger one, or set bootVolume.size.", "flavor %q has a %d GB disk, and image %q needs %d", flavor.Name, flavor.Disk, image.Name, image.MinDisk))
	case chosen.VolumeSize > 0 && chosen.VolumeSize < image.MinDisk:
		c.report(c.file.FieldOf(pool.Name, "bootVolume.size"), refuse("Use a larger volume.", "image %q needs %d GB", image.Name, image.MinDisk))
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
