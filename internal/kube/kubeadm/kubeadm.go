// Package kubeadm renders the files of a Kubernetes node: kubeadm's config, the kubelet's and containerd's units and
// settings, and the API server's security settings. Its functions are pure: they reach no node and no API server.
package kubeadm

import (
	"cmp"
	_ "embed"
	"fmt"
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
	// APIName is the API server's host name on nodes. It is in their hosts file, so
	// the addresses behind it can change while every kubeconfig stays the same.
	APIName = "api.kcl.internal"
	// APIPort is the API server's port.
	APIPort = 6443
	// HealthPath answers 200 on a ready API server, and needs no authentication.
	HealthPath = "/readyz"
	// KubeletPort serves logs and exec.
	KubeletPort = 10250
	// ProxyMetricsPort serves kube-proxy's metrics.
	ProxyMetricsPort = 10249
	// FirstNodePort is the lowest NodePort that a Service can have.
	FirstNodePort = 30000
	// LastNodePort is the highest NodePort.
	LastNodePort = 32767

	// RuntimeUnit is the systemd unit that runs containers and pulls their images.
	RuntimeUnit = "containerd.service"
	// KubeletUnit is the systemd unit of the kubelet.
	KubeletUnit = "kubelet.service"
)

// APIEndpoint is the host and port at which nodes reach the API server.
func APIEndpoint() string { return fmt.Sprintf("%s:%d", APIName, APIPort) }

// ServerURL is the address of the API server on a host.
func ServerURL(server netip.Addr) string {
	return "https://" + netip.AddrPortFrom(server, APIPort).String()
}

// Services lists the units that Kubernetes needs on every node, in the order in which they start.
func Services() []string { return []string{RuntimeUnit, KubeletUnit} }

// Host is a node, with the facts about its server that its files depend on.
type Host struct {
	spec.Node
	Address netip.Addr
	// ServerID is empty until Nova has answered.
	ServerID string
	// ReadOnlyUsr is set for an OS on which volume plugins cannot have their usual directory.
	ReadOnlyUsr bool
	// CloudController is set if the cloud controller manager will initialize the node.
	CloudController bool
	// CrossCertificates follow the API server's certificate. They are empty until the first rotation of the CA.
	CrossCertificates string
}

// ProviderID ties a Kubernetes node to its server, whatever their names are.
func (h Host) ProviderID() string { return "openstack:///" + h.ServerID }

// Keys holds the CAs and keys of a control-plane node. kubeadm issues its other certificates from them.
type Keys struct {
	CA, FrontProxyCA, ServiceAccount pki.Pair
	EtcdCA                           string
	EtcdClient                       pki.Pair
	Encryption                       state.Encryption
}

// Bootstrap returns what every node of a pool needs to run pods. logins holds those of the cluster's registries, by host.
func Bootstrap(cluster *spec.Cluster, pool string, logins map[string]state.RegistryLogin) (bootstrap.Config, error) {
	runtime, err := containerd(cluster.ForPool(pool), logins)
	kubelet, kubeletErr := kubeletService(cluster.ForPool(pool), cluster.SettingsByPool()[pool].Kubelet)
	if cluster.ControlPlane.Count > 1 {
		runtime.Files = append(runtime.Files, bootstrap.DropIn(KubeletUnit, "failover.conf", failoverDropIn))
	}
	return bootstrap.Merge(runtime, bootstrap.Config{
		Files: []bootstrap.File{
			bootstrap.Script("flannel-cni", cniScript),
			bootstrap.DropIn(netcfg.Unit, "cni.conf", cniDropIn),
		},
	}, kubelet), cmp.Or(err, kubeletErr)
}

// ControlPlane returns the files that only control-plane nodes have. All go over SSH and none in user-data, because
// kubeadm's config needs the server's ID, and the user's settings may be private.
func ControlPlane(cluster *spec.Cluster, host Host, endpoints []netip.Addr, keys Keys) (bootstrap.Config, error) {
	config, err := kubeadmInit(cluster, host, endpoints, keys.Encryption)
	return bootstrap.Config{Files: slices.Concat([]bootstrap.File{
		bootstrap.Secret(CAFile, keys.CA.Cert),
		bootstrap.Secret(PKIDir+"ca.key", keys.CA.Key),
		bootstrap.Secret(PKIDir+"front-proxy-ca.crt", keys.FrontProxyCA.Cert),
		bootstrap.Secret(PKIDir+"front-proxy-ca.key", keys.FrontProxyCA.Key),
		bootstrap.Secret(PKIDir+"sa.pub", keys.ServiceAccount.Cert),
		bootstrap.Secret(PKIDir+"sa.key", keys.ServiceAccount.Key),
		bootstrap.Secret(etcdCAFile, keys.EtcdCA),
		bootstrap.Secret(EtcdClientFile, keys.EtcdClient.Cert),
		bootstrap.Secret(etcdKeyFile, keys.EtcdClient.Key),
		bootstrap.Secret(InitConfigFile, config),
	}, securityAdditions(cluster, keys.Encryption).files, patches(cluster), rotationFiles(host, keys))}, err
}

// rotationFiles returns the files of a cluster whose CA has been replaced, or is being replaced.
func rotationFiles(host Host, keys Keys) []bootstrap.File {
	if host.CrossCertificates == "" {
		return nil
	}
	return []bootstrap.File{bootstrap.Secret(signingCAFile, keys.CA.First()), bootstrap.Secret(crossCertificatesFile, host.CrossCertificates)}
}

// These are the paths on a node that both its files and the steps that run on it refer to.
const (
	Binary      = bootstrap.BinDir + "/kubeadm"
	ConfigDir   = "/etc/kubernetes/"
	PKIDir      = ConfigDir + "pki/"
	ManifestDir = ConfigDir + "manifests/"
	// InitConfigFile is kubeadm's config on a control-plane node.
	InitConfigFile = ConfigDir + "kubeadm.yaml"
	// CAFile holds the CA certificates that a node trusts, and signingCAFile the one of them that signs.
	CAFile        = PKIDir + "ca.crt"
	signingCAFile = PKIDir + "ca-signing.crt"
	// crossCertificatesFile follows the API server's certificate in its file, so that the pods that trust only a former CA accept it.
	crossCertificatesFile = PKIDir + "ca-cross.crt"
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
