package kubeadm

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/releases"
	"example.com/kcl/internal/spec"
)

func nodeRegistration(cluster *spec.Cluster, host Host) object {
	arguments := []any{
		argument("node-ip", host.Address.String()),
		argument("node-labels", kubeletLabels(host)),
		argument("provider-id", host.ProviderID()),
	}
	// The kubelet's config file is the same on all nodes, so a setting that depends on the node's OS must be a flag.
	if host.ReadOnlyUsr {
		arguments = append(arguments, argument("volume-plugin-dir", volumePluginDir))
	}
	// kubeadm adds this only if the host name differs at that moment, and a later change would cut the kubelet off.
	// A cluster that has none of the newer kubelet features is spared the restart.
	if KubeletTakesExtraArgs(cluster) {
		arguments = append(arguments, argument("hostname-override", host.Server))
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
		"apiVersion": kubeletAPI, "kind": "KubeletConfiguration",
		"cgroupDriver": "systemd",
		// A flavor may have swap. Pods are still kept out of it.
		"failSwapOn": false,
	}
	if cluster.Security.Harden {
		config["enableProfilingHandler"] = false
	}
	// Without this, one eviction threshold in the cluster file would set all the others to zero.
	if cluster.Reliability.ReserveResources && len(setting[object](cluster.Kubelet, "evictionHard")) > 0 {
		config["mergeDefaultEvictionSettings"] = true
	}
	maps.Copy(config, shutdownSettings(cluster))
	return cluster.Kubelet.Over(config)
}

// JoinConfig returns kubeadm's config for a worker. The worker finds the cluster through a file that holds
// the CA certificate, so it trusts nothing that it learns from the network.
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

// skipsSystemCheck is true if the kubelet is told to accept cgroup v1, which kubeadm's SystemVerification still refuses from 1.35 on.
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

// kubeletLabels returns the labels with which the kubelet registers its node.
func kubeletLabels(host Host) string {
	labels := []string{spec.PoolLabel + "=" + host.Pool}
	for _, key := range slices.Sorted(maps.Keys(host.Labels)) {
		if kubeletMaySet(key) {
			labels = append(labels, key+"="+host.Labels[key])
		}
	}
	return strings.Join(labels, ",")
}

// kubeletMaySet is false for most of Kubernetes' own labels. A kubelet that is given such a label does not start.
func kubeletMaySet(key string) bool {
	domain, _, qualified := strings.Cut(key, "/")
	under := func(parent string) bool { return qualified && strings.HasSuffix("."+domain, "."+parent) }
	return !under("kubernetes.io") && !under("k8s.io") || under("node.kubernetes.io") || under("kubelet.kubernetes.io") ||
		key == "topology.kubernetes.io/zone" || key == "topology.kubernetes.io/region"
}

// HasNoWorkers reports whether the control plane must run the user's pods too.
func HasNoWorkers(cluster *spec.Cluster) bool {
	return !slices.ContainsFunc(cluster.Workers, func(p spec.Pool) bool { return p.MaxSize() > 0 })
}

// registerTaints makes a node register with its taints already set.
func registerTaints(registration object, cluster *spec.Cluster, host Host) {
	// With no workers, pods have nowhere to run but on the control plane.
	alone := HasNoWorkers(cluster)
	if len(host.Taints) == 0 {
		if host.ControlPlane && alone {
			registration["taints"] = []any{}
		}
		return
	}
	texts := host.Taints
	isRole := func(text string) bool {
		t := spec.ParseTaint(text)
		return t.Key == spec.ControlPlaneRole && t.Effect == "NoSchedule"
	}
	if host.ControlPlane && !alone && !slices.ContainsFunc(texts, isRole) {
		// A list of taints replaces kubeadm's default taint, so that must be added.
		texts = append([]string{spec.ControlPlaneRole + ":NoSchedule"}, texts...)
	}
	var taints []any
	for _, text := range texts {
		t := spec.ParseTaint(text)
		taints = append(taints, object{"key": t.Key, "value": t.Value, "effect": t.Effect})
	}
	registration["taints"] = taints
	if host.ControlPlane {
		// kubeadm passes only a worker's taints to its kubelet, and would add a control-plane node's later.
		arguments, _ := registration["kubeletExtraArgs"].([]any)
		registration["kubeletExtraArgs"] = append(arguments, argument("register-with-taints", strings.Join(texts, ",")))
	}
}

const (
	// ShutdownDelayFile must sort last among logind's drop-ins. The one that the kubelet
	// writes for itself loses to that of unattended-upgrades, which allows 30 seconds.
	ShutdownDelayFile = "/etc/systemd/logind.conf.d/zz-kcl-kubelet.conf"

	// shutdownPeriod leaves the OS half of the minute after which Nova, by default, powers off a stopping server.
	shutdownPeriod         = 30 * time.Second
	criticalShutdownPeriod = 10 * time.Second
)

// shutdownSettings is empty if the user has shutdown settings of their own, since the kubelet refuses most combinations.
func shutdownSettings(cluster *spec.Cluster) object {
	gates := setting[object](cluster.Kubelet, "featureGates")
	if !cluster.Reliability.GracefulShutdown || gates["GracefulNodeShutdown"] == false ||
		setsAny(cluster.Kubelet, "shutdownGracePeriod", "shutdownGracePeriodByPodPriority") {
		return nil
	}
	return object{"shutdownGracePeriod": shutdownPeriod.String(), "shutdownGracePeriodCriticalPods": criticalShutdownPeriod.String()}
}

// ShutdownDelay lets the kubelet delay a shutdown for as long as its pods may take. The kubelet makes logind read the file.
func ShutdownDelay(cluster *spec.Cluster) bootstrap.Config {
	// A period that is not set counts as zero, and the file's validation refuses one that is malformed.
	own, _ := time.ParseDuration(setting[string](cluster.Kubelet, "shutdownGracePeriod"))
	var byPriority float64
	for _, entry := range setting[[]any](cluster.Kubelet, "shutdownGracePeriodByPodPriority") {
		group, _ := entry.(object)
		// The number's type depends on whether it was read from YAML or JSON.
		seconds, _ := strconv.ParseFloat(fmt.Sprint(group["shutdownGracePeriodSeconds"]), 64)
		byPriority += seconds
	}
	seconds := math.Ceil(max(shutdownPeriod.Seconds(), own.Seconds(), byPriority))
	return bootstrap.Config{Files: []bootstrap.File{bootstrap.Text(ShutdownDelayFile, fmt.Sprintf("[Login]\nInhibitDelayMaxSec=%.0f\n", seconds))}}
}
