package kubeadm

import (
	"fmt"
	"math"
	"time"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/spec"
)

const (
	// ShutdownDelayFile must sort last among logind's drop-ins. The one that the kubelet
	// writes for itself loses to that of unattended-upgrades, which allows 30 seconds.
	ShutdownDelayFile = "/etc/systemd/logind.conf.d/zz-kcl-kubelet.conf"

	// shutdownPeriod leaves the system half of the minute after which Nova, by default, cuts a stopping server's power.
	shutdownPeriod         = 30 * time.Second
	criticalShutdownPeriod = 10 * time.Second
)

// shutdownSettings is empty where the user has settings of their own, since the kubelet refuses most mixtures.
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
		switch seconds := group["shutdownGracePeriodSeconds"].(type) {
		case int:
			byPriority += float64(seconds)
		case int64:
			byPriority += float64(seconds)
		case float64:
			byPriority += seconds
		}
	}
	seconds := math.Ceil(max(shutdownPeriod.Seconds(), own.Seconds(), byPriority))
	return bootstrap.Config{Files: []bootstrap.File{bootstrap.Text(ShutdownDelayFile, fmt.Sprintf("[Login]\nInhibitDelayMaxSec=%.0f\n", seconds))}}
}
