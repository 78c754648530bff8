package kubeadm

import (
	_ "embed"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
)

//go:embed assets/kcl-pause-image.sh
var pauseImageScript string

const pauseConfigDir = "/run/kcl-pause"

// withKubeadmsPause has a node ask its own kubeadm for the pause image each time that containerd starts.
// The answer goes in a file that containerd's settings import.
func withKubeadmsPause(settings spec.Settings) (spec.Settings, bootstrap.Config) {
	// Since containerd requires the download, it restarts with each new kubeadm.
	const dropIn = "[Unit]\nRequires=kcl-download@kubeadm.service\nAfter=kcl-download@kubeadm.service\n\n" +
		"[Service]\nExecStartPre=" + bootstrap.BinDir + "/kcl-pause-image " + Binary + " " + pauseConfigDir + "\n"
	// A pattern may match nothing, as it does when the settings are checked before the first start.
	imports := append(slices.Clone(setting[[]any](settings, "imports")), pauseConfigDir+"/*.toml")
	return spec.Settings{"imports": imports}.Over(settings), bootstrap.Config{Files: []bootstrap.File{
		bootstrap.Script("kcl-pause-image", pauseImageScript),
		bootstrap.DropIn(RuntimeUnit, "kcl-pause.conf", dropIn),
	}}
}
