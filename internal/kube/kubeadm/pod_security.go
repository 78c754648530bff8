package kubeadm

import (
	"fmt"

	"example.com/kcl/internal/spec"
)

const (
	admissionFlag       = "admission-control-config-file"
	admissionConfigFile = apiServerConfigDir + "/admission.yaml"
	// admissionConfig takes the level to enforce, and the level to warn of and audit.
	admissionConfig = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: PodSecurity
  configuration:
    apiVersion: pod-security.admission.config.k8s.io/v1
    kind: PodSecurityConfiguration
    defaults: {enforce: %s, warn: %[2]s, audit: %[2]s}
    exemptions: {namespaces: [kube-system]}
`
)

func enforcesPodSecurity(cluster *spec.Cluster) bool {
	return cluster.Security.PodSecurity == spec.PodSecurityBaseline || cluster.Security.PodSecurity == spec.PodSecurityRestricted
}

// podSecurity sets the Pod Security Standard of the namespaces that have no label of their own.
func podSecurity(cluster *spec.Cluster) additions {
	switch level := cluster.Security.PodSecurity; {
	case userFlags(cluster).has(admissionFlag):
	case level == spec.PodSecurityWarn:
		return configFile(admissionFlag, admissionConfigFile, fmt.Sprintf(admissionConfig, "privileged", spec.PodSecurityBaseline))
	case enforcesPodSecurity(cluster):
		return configFile(admissionFlag, admissionConfigFile, fmt.Sprintf(admissionConfig, level, level))
	}
	return additions{}
}
