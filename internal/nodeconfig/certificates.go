package nodeconfig

import (
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/swarm/dockerd"
)

// Certificate is a certificate that a node's files contain.
type Certificate struct {
	// Name is its name in the node's record, and CA that of its signer in the cluster's.
	Name, CA string
	Request  pki.Request
}

// Certificates lists the certificates that must be in the state before the node's files are rendered.
func Certificates(n inventory.Node) []Certificate {
	wanted := RuntimeOf(n).certificates(n)
	if !n.State.Cluster().Spec.Flannel.HasExternalEtcd() {
		wanted = append(wanted, Certificate{state.FlannelCert, state.EtcdCA, etcd.UserRequest(n.Server)})
	}
	if member := n.EtcdMember(); n.RunsEtcd() {
		wanted = append(wanted,
			Certificate{state.EtcdServerCert, state.EtcdCA, member.ServerRequest()},
			Certificate{state.EtcdPeerCert, state.EtcdPeerCA, member.PeerRequest()},
			Certificate{state.EtcdRootCert, state.EtcdCA, etcd.UserRequest(etcd.RootUser)})
	}
	return wanted
}

// HasKubeletCertificate is true from when the file turns security.verifyKubelets on, until the last API server has turned it off.
// The certificate then stays on its node, where it does no harm.
func HasKubeletCertificate(n inventory.Node) bool {
	record := n.State.Cluster()
	if record.Spec.VerifiesKubelets() || record.Inventory == nil {
		return record.Spec.VerifiesKubelets()
	}
	return slices.ContainsFunc(record.Inventory.Members, func(member state.Member) bool {
		software := record.Inventory.Software[member.Software]
		return member.ControlPlane() && software.Security.VerifyKubelets && record.Spec.WithSoftware(software).VerifiesKubelets()
	})
}

// KubeletCertificateFiles returns the files of the kubelet's serving certificate, if the node has one.
func KubeletCertificateFiles(n inventory.Node) bootstrap.Config {
	if !HasKubeletCertificate(n) {
		return bootstrap.Config{}
	}
	return kubeadm.KubeletServingFiles(n.Record().Keys[state.KubeletServingCert])
}

// CertificateFiles returns, by name, the node's path of each certificate that the cluster's CAs have signed.
func CertificateFiles(n inventory.Node) map[string]string {
	file := n.State.Cluster().Spec
	files := map[string]string{state.DockerServerCert: dockerd.ServerCertFile}
	if !file.Swarm() {
		files = kubeadm.CertificateFiles(n.ControlPlane)
	}
	if HasKubeletCertificate(n) {
		files[state.KubeletServingCert] = spec.KubeletCertFile
	}
	if !file.Flannel.HasExternalEtcd() {
		files[state.FlannelCert] = netcfg.ClientCertFile
	}
	if n.RunsEtcd() {
		files[state.EtcdServerCert], files[state.EtcdPeerCert], files[state.EtcdRootCert] = etcd.ServerCertFile, etcd.PeerCertFile, kubeadm.EtcdClientFile
		if file.Swarm() {
			files[state.EtcdRootCert] = netcfg.RootCertFile
		}
	}
	return files
}

// FilesWithCertificates returns those of a node's files that hold the named certificates and their keys.
func FilesWithCertificates(n inventory.Node, names []string) (bootstrap.Config, error) {
	all, err := Files(n)
	if err == nil && n.ControlPlane {
		var seed bootstrap.Config
		seed, err = FlannelSeedFiles(n)
		all = bootstrap.Merge(all, seed)
	}
	keys := n.Record().Keys
	return bootstrap.Config{Files: slices.DeleteFunc(all.Files, func(f bootstrap.File) bool {
		return f.Content == "" || !slices.ContainsFunc(names, func(name string) bool { return f.Content == keys[name].Cert || f.Content == keys[name].Key })
	})}, err
}
