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

// CertRenewal returns a control-plane node's timer. The file sync owns none of the files that it renews.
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

// CertificateFiles says, by name, where a node has those that kubeadm and the kubelet make.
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

// KubeletServingRequest describes a kubelet's serving certificate. It cannot be used to log in.
func KubeletServingRequest(host Host) pki.Request {
	return pki.Request{Name: "system:node:" + host.Server, Groups: []string{"system:nodes"}, Hosts: []string{host.Server, host.Address.String()}}
}

// KubeletServingFiles takes the place of the pair that a kubelet would sign itself. A running kubelet reloads it, so nothing restarts.
func KubeletServingFiles(pair pki.Pair) bootstrap.Config {
	return bootstrap.Config{Files: []bootstrap.File{bootstrap.Secret(kubeletKeyFile, pair.Key), bootstrap.Secret(spec.KubeletCertFile, pair.Cert)}}
}
