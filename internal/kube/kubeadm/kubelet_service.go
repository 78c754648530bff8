package kubeadm

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
)

var (
	//go:embed assets/kubelet-extra-args.conf
	extraArgsSettings string
	//go:embed assets/kubelet-modes.conf
	fileModeSettings string
	//go:embed assets/kubelet-pool.conf
	poolSettings string
	//go:embed assets/kubelet-reserve.conf
	reserveSettings string
	//go:embed assets/kubelet-reserve.sh
	reserveScript string
)

const (
	// configDirArgument has the kubelet merge drop-ins into the config that it shares with all nodes. Its unit fills the directory at each start.
	configDirArgument = " --config-dir=/run/kcl-kubelet"
	poolConfigFile    = "/etc/kcl/kubelet-pool.yaml"
)

// kubeletService returns the kubelet's unit. Optional settings are appended to the unit's
// own file, so that the file sync turns them on and off, and users' drop-ins override them.
// The cluster's settings must include those of the node's pool.
func kubeletService(cluster *spec.Cluster, ofPool spec.Settings) (config bootstrap.Config, _ error) {
	parts, arguments := []string{kubeletUnitFile}, ""
	if cluster.Security.Harden {
		parts = append(parts, fileModeSettings)
	}
	if reservesResources(cluster) {
		parts, arguments = append(parts, reserveSettings), configDirArgument
		config.Files = append(config.Files, bootstrap.Script("kubelet-reserve", reserveScript).SentAtContact())
	}
	if len(ofPool) > 0 {
		text, err := documents(ofPool.Over(object{"apiVersion": kubeletAPI, "kind": "KubeletConfiguration"}))
		if err != nil {
			return config, err
		}
		parts, arguments = append(parts, poolSettings), configDirArgument
		config.Files = append(config.Files, bootstrap.Secret(poolConfigFile, text).SentAtContact().Restarts(KubeletUnit))
	}
	if KubeletTakesExtraArgs(cluster) {
		parts, arguments = append(parts, extraArgsSettings), arguments+" $KUBELET_EXTRA_ARGS"
	}
	const lastArgument = "$KUBELET_KUBEADM_ARGS"
	content := strings.Replace(strings.Join(parts, "\n"), lastArgument, lastArgument+arguments, 1)
	config.Units = []bootstrap.Unit{{Name: KubeletUnit, Content: content, Enable: true, Private: cluster.Security.Harden}}
	return config, nil
}

// reservesResources is false if the user reserves resources. kcl's reservation would add to theirs, or break the sum that reservedMemory needs.
func reservesResources(cluster *spec.Cluster) bool {
	return cluster.Reliability.ReserveResources && !setsAny(cluster.Kubelet, "kubeReserved", "systemReserved", "reservedSystemCPUs", "reservedMemory")
}

// WorkerReservations returns the amounts, by resource, that the kubelet of a worker of that size keeps from pods.
// The cluster's settings must include those of the worker's pool. A test compares kcl's own amounts with kubelet-reserve.sh.
func WorkerReservations(cluster *spec.Cluster, cpus, memoryMiB int64) []map[string]any {
	if !reservesResources(cluster) {
		return []object{setting[object](cluster.Kubelet, "kubeReserved"), setting[object](cluster.Kubelet, "systemReserved")}
	}
	first := min(memoryMiB, 16384)
	memory := min(128+first*8/100+(memoryMiB-first)*2/100, memoryMiB/4)
	return []object{{"cpu": fmt.Sprintf("%dm", min(60+10*cpus, 400)), "memory": fmt.Sprintf("%dMi", memory)}}
}

func setsAny(settings spec.Settings, keys ...string) bool {
	return slices.ContainsFunc(keys, func(key string) bool { return settings[key] != nil })
}

// KubeletTakesExtraArgs reports whether the kubelet's unit passes KUBELET_EXTRA_ARGS on. A cluster with
// none of these features keeps the plain unit, so that no flag it has been ignoring takes effect unasked.
func KubeletTakesExtraArgs(cluster *spec.Cluster) bool {
	return cluster.Security.Harden || cluster.Reliability.ReserveResources || cluster.Reliability.GracefulShutdown || cluster.Components.Crictl.Version != ""
}

// IsKubeletArgsFile is true of the files in which kubeadm's packages look for KUBELET_EXTRA_ARGS.
func IsKubeletArgsFile(path string) bool {
	return path == "/etc/default/kubelet" || path == "/etc/sysconfig/kubelet"
}
