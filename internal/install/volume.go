package install

import (
	_ "embed"
	"strconv"
	"strings"

	"example.com/kcl/internal/bootstrap"
)

//go:embed assets/kcl-volume.sh
var volumeScript string

const (
	// VolumePackage has the programs with which a node creates and grows the file systems of its volumes.
	VolumePackage = "xfsprogs"
	// VolumeScript mounts a volume, or removes its mount.
	VolumeScript = bootstrap.BinDir + "/kcl-volume"
)

// Volume is a data volume as its node sees it.
type Volume struct {
	// Name has only lower-case letters, digits and dashes.
	Name string
	// ID is empty until the volume is attached. Size is in GB.
	ID   string
	Size int
	// Mount is empty for a raw disk.
	Mount string
	// Dependents are the units that must not start without it.
	Dependents []string
	// AtFirstBoot makes them require it from the start. Otherwise they do once it has been set up, so that a refused mount stops nothing.
	AtFirstBoot bool
}

// VolumeUnit names the unit that mounts a volume.
func VolumeUnit(name string) string { return "kcl-volume-" + name + ".service" }

// VolumeEnvFile exists on a node that has been told of a volume.
func VolumeEnvFile(name string) string { return "/etc/kcl/volumes/" + name + ".env" }

// Volumes returns the units that mount the volumes. A unit in user-data waits for its variables, which come over SSH.
func Volumes(volumes []Volume) (config bootstrap.Config) {
	for _, v := range volumes {
		dependents, requiredBy := strings.Join(v.Dependents, " "), ""
		if v.AtFirstBoot {
			requiredBy = "RequiredBy=" + dependents + "\n"
		}
		config.Units = append(config.Units, bootstrap.Unit{Name: VolumeUnit(v.Name), Enable: true, Content: "[Unit]\nDescription=The data volume " + v.Name +
			"\nWants=" + PackagesUnit + "\nAfter=" + PackagesUnit + "\nBefore=" + dependents +
			"\n\n[Service]\nType=oneshot\nRemainAfterExit=yes\nEnvironmentFile=/etc/kcl/host.env\nEnvironmentFile=-/etc/kcl/proxy.env" +
			"\nExecStart=" + VolumeScript + " attach " + v.Name + "\nExecReload=" + VolumeScript + " update " + v.Name + "\nTimeoutStartSec=1800" +
			"\n\n[Install]\nWantedBy=multi-user.target\n" + requiredBy})
		if v.ID != "" {
			variables := map[string]string{"KCL_VOLUME_ID": v.ID, "KCL_VOLUME_GB": strconv.Itoa(v.Size), "KCL_MOUNT": v.Mount, "KCL_DEPENDENTS": dependents}
			config.Files = append(config.Files, bootstrap.Env(VolumeEnvFile(v.Name), variables).SentAtContact())
		}
	}
	if len(volumes) > 0 {
		config.Files = append(config.Files, bootstrap.Script("kcl-volume", volumeScript))
	}
	return config
}
