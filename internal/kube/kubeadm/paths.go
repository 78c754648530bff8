package kubeadm

import (
	"example.com/kcl/internal/bootstrap"
)

// These are the paths on a node that both its files and the steps that run on it refer to.
const (
	Binary      = bootstrap.BinDir + "/kubeadm"
	ConfigDir   = "/etc/kubernetes/"
	PKIDir      = ConfigDir + "pki/"
	ManifestDir = ConfigDir + "manifests/"
	// InitConfigFile is kubeadm's config on a control-plane node.
	InitConfigFile = ConfigDir + "kubeadm.yaml"
	// RuntimeConfigFile is containerd's config.
	RuntimeConfigFile = "/etc/containerd/config.toml"
	// EtcdClientFile is the API server's copy of the client certificate of etcd's root user.
	EtcdClientFile = PKIDir + "apiserver-etcd-client.crt"
	// KubeletClientCertFile is the client certificate that a kubelet renews itself.
	KubeletClientCertFile = "/var/lib/kubelet/pki/kubelet-client-current.pem"
	// JoinDir is in memory, and exists only while a worker joins.
	JoinDir = "/run/kcl-join"
	// DiscoveryFile is the kubeconfig with which a worker joins.
	DiscoveryFile = JoinDir + "/discovery.conf"
)
