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

// Certificates lists those that must be in the state before the node's files are rendered.
func Certificates(m inventory.Node) []Certificate {
	wanted := RuntimeOf(m).certificates(m)
	if !m.State.Cluster().Spec.Flannel.HasExternalEtcd() {
		wanted = append(wanted, Certificate{state.FlannelCert, state.EtcdCA, etcd.UserRequest(m.Server)})
	}
	if member := m.EtcdMember(); m.RunsEtcd() {
		wanted = append(wanted,
			Certificate{state.EtcdServerCert, state.EtcdCA, member.ServerRequest()},
			Certificate{state.EtcdPeerCert, state.EtcdPeerCA, member.PeerRequest()},
			Certificate{state.EtcdRootCert, state.EtcdCA, etcd.UserRequest(etcd.RootUser)})
	}
	return wanted
}

// HasKubeletCertificate is true from when the file turns security.verifyKubelets on, until the last API server has turned it off.
// A certificate stays on its node after that, where it does no harm.
func HasKubeletCertificate(m inventory.Node) bool {
	record := m.State.Cluster()
	if record.Spec.VerifiesKubelets() || record.Roster == nil {
		return record.Spec.VerifiesKubelets()
	}
	return slices.ContainsFunc(record.Roster.Members, func(member state.Member) bool {
		if !member.ControlPlane() {
			return false
		}
		software := record.Roster.Software[member.Software]
		return software.Security.VerifyKubelets && record.Spec.WithSoftware(software).VerifiesKubelets()
	})
}

// KubeletCertificateFiles is that part of a node's files.
func KubeletCertificateFiles(m inventory.Node) bootstrap.Config {
	if !HasKubeletCertificate(m) {
		return bootstrap.Config{}
	}
	return kubeadm.KubeletServingFiles(m.Record().Keys[state.KubeletServingCert])
}

// CertificateFiles says, by name, where a node has the certificates that the cluster's authorities signed.
func CertificateFiles(m inventory.Node) map[string]string {
	file := m.State.Cluster().Spec
	files := map[string]string{state.DockerServerCert: dockerd.ServerCertFile}
	if !file.Swarm() {
		files = kubeadm.CertificateFiles(m.ControlPlane)
	}
	if HasKubeletCertificate(m) {
		files[state.KubeletServingCert] = spec.KubeletCertFile
	}
	if !file.Flannel.HasExternalEtcd() {
		files[state.FlannelCert] = netcfg.ClientCertFile
	}
	if m.RunsEtcd() {
		files[state.EtcdServerCert], files[state.EtcdPeerCert], files[state.EtcdRootCert] = etcd.ServerCertFile, etcd.PeerCertFile, kubeadm.EtcdClientFile
		if file.Swarm() {
			files[state.EtcdRootCert] = netcfg.RootCertFile
		}
	}
	return files
}

// FilesWithCertificates is the part of a node's files that holds those certificates and their keys.
func FilesWithCertificates(m inventory.Node, names []string) (bootstrap.Config, error) {
	all, err := Files(m)
	if err == nil && m.ControlPlane {
		var keeper bootstrap.Config
		keeper, err = FlannelSeedFiles(m)
		all = bootstrap.Merge(all, keeper)
	}
	keys := m.Record().Keys
	return bootstrap.Config{Files: slices.DeleteFunc(all.Files, func(f bootstrap.File) bool {
		return f.Content == "" || !slices.ContainsFunc(names, func(name string) bool { return f.Content == keys[name].Cert || f.Content == keys[name].Key })
	})}, err
}
