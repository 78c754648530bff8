// Package kube makes Kubernetes, with kubeadm, on nodes that have etcd and flannel.
package kube

import (
	_ "embed"
	"net/netip"
	"slices"

	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/netcfg"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

var (
	//go:embed assets/kubelet.service
	kubeletUnitFile string
	//go:embed assets/kubelet-failover.conf
	failoverDropIn string
	//go:embed assets/flanneld-cni.conf
	cniDropIn string
	//go:embed assets/flannel-cni.sh
	cniScript string
)

const (
	// APIName is the API server's name on nodes. It is in their hosts file, so
	// what stands behind it can change while every kubeconfig stays the same.
	APIName = "api.kcl.internal"
	// APIPort is the API server's port.
	APIPort = 6443
	// HealthPath answers 200, with no login, on an API server that is fit.
	HealthPath = "/readyz"
	// KubeletPort serves logs and exec.
	KubeletPort = 10250
	// FirstNodePort is the lowest port that a Service can have on nodes.
	FirstNodePort = 30000
	// LastNodePort is the highest.
	LastNodePort = 32767

	kubeadmPath = bootstrap.BinDir + "/kubeadm"
	kubeletUnit = "kubelet.service"
	configDir   = "/etc/kubernetes/"
	pkiDir      = configDir + "pki/"
	manifestDir = configDir + "manifests/"
	initConfig  = configDir + "kubeadm.yaml"
)

// Host is a node with what the cloud has said of it.
type Host struct {
	spec.Node
	Address netip.Addr
	// ServerID is empty until Nova has answered.
	ServerID string
	// ReadOnlyUsr is true where volume plugins cannot have their usual folder.
	ReadOnlyUsr bool
	// CloudController is true where one will finish the node's registration.
	CloudController bool
	// QuickControllers raises the controller manager's limit on requests, and QuickDNS has CoreDNS probed more often.
	QuickControllers, QuickDNS bool
}

// ProviderID ties a Kubernetes node to its server, whatever either is called.
func (h Host) ProviderID() string { return "openstack:///" + h.ServerID }

// Keys are what a control-plane node needs. kubeadm issues the rest from them.
type Keys struct {
	CA, FrontProxyCA, ServiceAccount pki.Pair
	EtcdCA                           string
	EtcdClient                       pki.Pair
	Encryption                       state.Encryption
}

// Bootstrap returns what every node needs to run pods.
func Bootstrap(cluster *spec.Cluster) (bootstrap.Config, error) {
	runtime, err := containerd(cluster)
	if cluster.ControlPlane.Count > 1 {
		runtime.Files = append(runtime.Files, bootstrap.DropIn(kubeletUnit, "failover.conf", failoverDropIn))
	}
	return bootstrap.Merge(runtime, bootstrap.Config{
		Files: []bootstrap.File{
			bootstrap.Script("flannel-cni", cniScript),
			bootstrap.DropIn(netcfg.Unit, "cni.conf", cniDropIn),
		},
	}, kubeletService(cluster)), err
}

// ControlPlane returns what only control-plane nodes hold. It all goes over SSH:
// kubeadm's config needs the server's ID, and users' settings may be private.
func ControlPlane(cluster *spec.Cluster, host Host, outside []netip.Addr, keys Keys) (bootstrap.Config, error) {
	config, err := kubeadmInit(cluster, host, outside, keys.Encryption)
	return bootstrap.Config{Files: slices.Concat([]bootstrap.File{
		bootstrap.Secret(pkiDir+"ca.crt", keys.CA.Cert),
		bootstrap.Secret(pkiDir+"ca.key", keys.CA.Key),
		bootstrap.Secret(pkiDir+"front-proxy-ca.crt", keys.FrontProxyCA.Cert),
		bootstrap.Secret(pkiDir+"front-proxy-ca.key", keys.FrontProxyCA.Key),
		bootstrap.Secret(pkiDir+"sa.pub", keys.ServiceAccount.Cert),
		bootstrap.Secret(pkiDir+"sa.key", keys.ServiceAccount.Key),
		bootstrap.Secret(etcdCAFile, keys.EtcdCA),
		bootstrap.Secret(etcdCertFile, keys.EtcdClient.Cert),
		bootstrap.Secret(etcdKeyFile, keys.EtcdClient.Key),
		bootstrap.Secret(initConfig, config),
	}, securityAdditions(cluster, keys.Encryption).files, patches(host))}, err
}
