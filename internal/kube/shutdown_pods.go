package kube

import (
	corev1 "k8s.io/api/core/v1"
)

// endedByShutdown is true of a pod that a kubelet stopped or refused while its node shut down.
// Its controller has replaced it, but the object stays until it is garbage-collected.
func endedByShutdown(pod corev1.Pod) bool {
	ended := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	return ended && (pod.Status.Reason == "Terminated" || pod.Status.Reason == "NodeShutdown")
}
