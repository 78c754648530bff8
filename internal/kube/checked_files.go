package kube

import (
	"slices"

	"example.com/kcl/internal/kube/kubeadm"
)

// Checks look for these files to tell how far a node's setup has come.
const (
	kubeletConf    = kubeadm.ConfigDir + "kubelet.conf"
	frontProxyCert = kubeadm.PKIDir + "front-proxy-client.crt"
	rootKubeconfig = "/root/.kube/config"
)

func certFiles() []string {
	return []string{kubeadm.PKIDir + "apiserver.crt", kubeadm.PKIDir + "apiserver-kubelet-client.crt", frontProxyCert}
}

func kubeconfigFiles() []string {
	return []string{kubeadm.ConfigDir + "admin.conf", kubeadm.ConfigDir + "super-admin.conf", kubeletConf, kubeadm.ConfigDir + "controller-manager.conf", kubeadm.ConfigDir + "scheduler.conf"}
}

func manifestFiles() (paths []string) {
	for _, c := range kubeadm.Components() {
		paths = append(paths, c.Manifest())
	}
	return paths
}

func kubeletFiles() []string {
	return []string{"/var/lib/kubelet/config.yaml", kubeletFlagsFile}
}

// phaseConfigCopy is a copy of the config with which a phase last ran.
func phaseConfigCopy(phase string) string { return "/var/lib/kcl/kubeadm-" + phase + ".yaml" }

// CheckedFiles lists the files that the checks of a node look for.
func CheckedFiles(controlPlane bool) []string {
	if !controlPlane {
		return []string{kubeletConf}
	}
	var security []string
	for _, file := range kubeadm.SecurityFiles() {
		security = append(security, file, lastGoodDir+file)
	}
	return slices.Concat(security, certFiles(), kubeconfigFiles(), manifestFiles(), kubeletFiles(),
		[]string{rootKubeconfig, kubeadm.KubeletClientCertFile, phaseConfigCopy("certs"), phaseConfigCopy("control-plane"), phaseConfigCopy("kubelet-start")})
}
