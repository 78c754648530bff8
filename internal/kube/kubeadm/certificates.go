package kubeadm

import (
	_ "embed"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
)

var (
	//go:embed assets/kcl-containers.sh
	containerFunctions string
	//go:embed assets/kcl-renew-certs.sh
	renewScript string
	//go:embed assets/kcl-renew-certs.service
	renewUnitFile string
	//go:embed assets/kcl-renew-certs.timer
	renewTimerFile string
)

const (
	// RenewTimer renews kubeadm's certificates on a control-plane node.
	RenewTimer = "kcl-renew-certs.timer"
	// RenewScript is the script that RenewTimer runs.
	RenewScript = bootstrap.BinDir + "/" + renewScriptName
	// KubeletCertificate is the name under which CertificateFiles lists the kubelet's client certificate.
	KubeletCertificate = "kubelet"

	renewScriptName = "kcl-renew-certs"
	kubeletKeyFile  = "/var/lib/kubelet/pki/kubelet.key"
)

// CertRenewal returns the timer that renews a control-plane node's certificates. The file sync manages none of those certificates.
func CertRenewal() bootstrap.Config {
	return bootstrap.Config{
		Files: []bootstrap.File{ContainerFunctionsFile(), bootstrap.Script(renewScriptName, renewScript).SentAtContact()},
		Units: []bootstrap.Unit{
			{Name: renewScriptName + ".service", Content: renewUnitFile},
			{Name: RenewTimer, Content: renewTimerFile, Enable: true},
		},
	}
}

// ContainerFunctionsFile holds the shell functions that find and stop the control plane's containers.
func ContainerFunctionsFile() bootstrap.File {
	return bootstrap.Script("kcl-containers", containerFunctions).SentAtContact()
}

// CertificateFiles returns, by name, the paths of the certificates that kubeadm and the kubelet create on a node.
func CertificateFiles(controlPlane bool) map[string]string {
	files := map[string]string{KubeletCertificate: KubeletClientCertFile}
	if !controlPlane {
		return files
	}
	for _, name := range []string{"apiserver", "apiserver-kubelet-client", "front-proxy-client"} {
		files[name] = PKIDir + name + ".crt"
	}
	for _, name := range []string{"admin.conf", "super-admin.conf", "controller-manager.conf", "scheduler.conf"} {
		files[name] = ConfigDir + name
	}
	return files
}

// KubeletServingRequest describes a kubelet's serving certificate. It cannot be used as a client certificate.
func KubeletServingRequest(host Host) pki.Request {
	return pki.Request{Name: "system:node:" + host.Server, Groups: []string{"system:nodes"}, Hosts: []string{host.Server, host.Address.String()}}
}

// KubeletServingFiles replaces a kubelet's self-signed certificate and its key. A running kubelet reloads them, so nothing restarts.
func KubeletServingFiles(pair pki.Pair) bootstrap.Config {
	return bootstrap.Config{Files: []bootstrap.File{bootstrap.Secret(kubeletKeyFile, pair.Key), bootstrap.Secret(spec.KubeletCertFile, pair.Cert)}}
}
