package kube

import "example.com/kcl/internal/bootstrap"

// patches has CoreDNS probed every second. Its first probe comes too soon, and the next would keep the cluster waiting for ten.
func patches(host Host) []bootstrap.File {
	if !host.QuickDNS {
		return nil
	}
	// It may fail for as long as with kubeadm's three probes.
	const probe = "spec: {template: {spec: {containers: [{name: coredns, readinessProbe: {periodSeconds: 1, failureThreshold: 30}}]}}}\n"
	return []bootstrap.File{bootstrap.Secret(patchDir+"/corednsdeployment+strategic.yaml", probe)}
}
