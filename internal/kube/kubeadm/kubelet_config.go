package kubeadm

import (
	"fmt"
	"maps"

	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

func nodeRegistration(cluster *spec.Cluster, host Host) object {
	arguments := []any{
		argument("node-ip", host.Address.String()),
		argument("node-labels", kubeletLabels(host)),
		argument("provider-id", host.ProviderID()),
	}
	// The kubelet's config is the whole cluster's, so what depends on a node's system is a flag.
	if host.ReadOnlyUsr {
		arguments = append(arguments, argument("volume-plugin-dir", volumePluginDir))
	}
	if host.CloudController {
		arguments = append(arguments, argument("cloud-provider", "external"))
	}
	registration := object{
		"name":             host.Server,
		"criSocket":        "unix:///run/containerd/containerd.sock",
		"imagePullSerial":  false,
		"kubeletExtraArgs": arguments,
	}
	if skipsSystemCheck(cluster) {
		registration["ignorePreflightErrors"] = []any{"SystemVerification"}
	}
	registerTaints(registration, cluster, host)
	return registration
}

func kubeletConfiguration(cluster *spec.Cluster) object {
	config := object{
		"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration",
		"cgroupDriver": "systemd",
		// A flavor may have swap. Pods are still kept out of it.
		"failSwapOn": false,
	}
	if cluster.Security.Harden {
		config["enableProfilingHandler"] = false
	}
	// Without this, one threshold of the user's would set all the others to zero.
	if cluster.Reliability.ReserveResources && len(setting[object](cluster.Kubelet, "evictionHard")) > 0 {
		config["mergeDefaultEvictionSettings"] = true
	}
	maps.Copy(config, shutdownSettings(cluster))
	return cluster.Kubelet.Over(config)
}

// JoinConfig is kubeadm's config for a worker. It finds the cluster through a file that holds its CA,
// so a worker trusts nothing that it hears on the network.
func JoinConfig(cluster *spec.Cluster, host Host) (string, error) {
	// An interrupted join leaves these behind.
	registration := extend(nodeRegistration(cluster, host), object{"ignorePreflightErrors": []any{
		"FileAvailable--etc-kubernetes-bootstrap-kubelet.conf", "FileAvailable--etc-kubernetes-pki-ca.crt", fmt.Sprintf("Port-%d", KubeletPort),
	}})
	return documents(object{
		"apiVersion": kubeadmAPI, "kind": "JoinConfiguration",
		"discovery":        object{"file": object{"kubeConfigPath": DiscoveryFile}},
		"nodeRegistration": registration,
	})
}

// skipsSystemCheck is true where the kubelet is told to accept cgroup v1, which kubeadm's SystemVerification refuses all the same from 1.35 on.
func skipsSystemCheck(cluster *spec.Cluster) bool {
	return releases.For(cluster.Version).NeedsCgroupV2 && cluster.Kubelet["failCgroupV1"] == false
}

// UpgradeNodeCommand returns the command with which a worker fetches the cluster's kubelet config.
func UpgradeNodeCommand(cluster *spec.Cluster) []string {
	command := []string{Binary, "upgrade", "node"}
	if skipsSystemCheck(cluster) {
		command = append(command, "--ignore-preflight-errors=SystemVerification")
	}
	return command
}

// RefusesCgroupV1 reports whether the cluster's kubelet would not start on a node with cgroup v1.
func RefusesCgroupV1(cluster *spec.Cluster) bool {
	if fails, set := cluster.Kubelet["failCgroupV1"].(bool); set {
		return fails
	}
	return releases.For(cluster.Version).NeedsCgroupV2
}
