package kubeadm

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

//go:embed assets/containerd.service
var containerdUnitFile string

//go:embed assets/kcl-containerd-config.service
var awaitConfigUnitFile string

func containerd(cluster *spec.Cluster, logins map[string]state.RegistryLogin) (bootstrap.Config, error) {
	settings := cluster.Containerd.Over(containerdSettings(cluster, logins))
	var pause bootstrap.Config
	if cluster.Components.Pause.Version == "" && sandboxImage(cluster) == "" {
		settings, pause = withKubeadmsPause(settings)
	}
	text, err := toml.Marshal(settings)
	if err != nil {
		return bootstrap.Config{}, fmt.Errorf("write the containerd settings as TOML: %w", err)
	}
	return bootstrap.Merge(
		bootstrap.Config{Files: mirrorFiles(cluster), Units: []bootstrap.Unit{{Name: RuntimeUnit, Content: containerdUnitFile, Enable: true}}},
		containerdConfigFile(string(text), cluster.Containerd.HasCredentials() || len(logins) > 0),
		pause,
	), nil
}

// containerdConfigFile keeps a configuration with credentials out of user-data. It then arrives over SSH, and containerd waits for it.
func containerdConfigFile(text string, hasCredentials bool) bootstrap.Config {
	const awaitUnit = "kcl-containerd-config.service"
	if !hasCredentials {
		return bootstrap.Config{Files: []bootstrap.File{bootstrap.Text(RuntimeConfigFile, text).Restarts(RuntimeUnit)}}
	}
	return bootstrap.Config{
		Files: []bootstrap.File{
			bootstrap.Secret(RuntimeConfigFile, text).SentAtContact().Restarts(RuntimeUnit),
			bootstrap.DropIn(RuntimeUnit, "kcl-config.conf", "[Unit]\nWants="+awaitUnit+"\nAfter="+awaitUnit+"\n"),
		},
		Units: []bootstrap.Unit{{Name: awaitUnit, Content: awaitConfigUnitFile}},
	}
}

// containerdSettings returns kcl's defaults. Their layout depends on the release, because containerd 2 split the CRI plugin in two.
func containerdSettings(cluster *spec.Cluster, logins map[string]state.RegistryLogin) object {
	components, registry := cluster.Components, registrySettings(cluster, logins)
	pause := "registry.k8s.io/pause:" + components.Pause.Version
	runtimes := object{"runtimes": object{"runc": object{
		"runtime_type": "io.containerd.runc.v2",
		"options":      object{"SystemdCgroup": true},
	}}}
	if strings.HasPrefix(components.Containerd.Version, "1.") {
		return object{"version": 2, "plugins": object{
			"io.containerd.grpc.v1.cri": object{"sandbox_image": pause, "registry": registry, "containerd": runtimes},
		}}
	}
	images := object{"registry": registry}
	if components.Pause.Version != "" {
		images["pinned_images"] = object{"sandbox": pause}
	}
	return object{"version": 3, "plugins": object{
		"io.containerd.cri.v1.images":  images,
		"io.containerd.cri.v1.runtime": object{"containerd": runtimes},
	}}
}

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
