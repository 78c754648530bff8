package kube

import "slices"

// The files by which checks tell how far a node has come.
const (
	kubeletConf     = configDir + "kubelet.conf"
	frontProxyCert  = pkiDir + "front-proxy-client.crt"
	rootKubeconfig  = "/root/.kube/config"
	kubeletsOwnCert = "/var/lib/kubelet/pki/kubelet-client-current.pem"
)

func certFiles() []string {
	return []string{pkiDir + "apiserver.crt", pkiDir + "apiserver-kubelet-client.crt", frontProxyCert}
}

func kubeconfigFiles() []string {
	return []string{configDir + "admin.conf", configDir + "super-admin.conf", kubeletConf, configDir + "controller-manager.conf", configDir + "scheduler.conf"}
}

func manifestFiles() []string {
	return []string{manifestDir + "kube-apiserver.yaml", manifestDir + "kube-controller-manager.yaml", manifestDir + "kube-scheduler.yaml"}
}

func kubeletFiles() []string {
	return []string{"/var/lib/kubelet/config.yaml", "/var/lib/kubelet/kubeadm-flags.env"}
}

// phaseNote is a copy of the config with which a phase last ran.
func phaseNote(phase string) string { return "/var/lib/kcl/kubeadm-" + phase + ".yaml" }

// Traces lists the files that the checks of a node look for.
func Traces(controlPlane bool) []string {
	if !controlPlane {
		return []string{kubeletConf}
	}
	var security []string
	for _, file := range []string{encryptionConfigFile, auditPolicyFile, admissionConfigFile, authenticationConfigFile} {
		security = append(security, file, lastGoodDir+file)
	}
	return slices.Concat(security, certFiles(), kubeconfigFiles(), manifestFiles(), kubeletFiles(),
		[]string{rootKubeconfig, kubeletsOwnCert, phaseNote("certs"), phaseNote("control-plane"), phaseNote("kubelet-start")})
}
