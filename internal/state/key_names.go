package state

// The names of the cluster's keys in its state.
const (
	KubernetesCA      = "kubernetes-ca"
	FrontProxyCA      = "front-proxy-ca"
	DockerCA          = "docker-ca"
	EtcdCA            = "etcd-ca"
	EtcdPeerCA        = "etcd-peer-ca"
	ServiceAccountKey = "service-account"
)

// The names of a node's certificates in its state.
const (
	EtcdServerCert   = "etcd-server"
	EtcdPeerCert     = "etcd-peer"
	EtcdRootCert     = "etcd-root"
	FlannelCert      = "flannel"
	DockerServerCert = "docker-server"
)

// The names, among the cluster's keys, of its login to an external etcd.
const (
	ExternalEtcdCA     = "outside-etcd-ca"
	ExternalEtcdClient = "outside-etcd-client"
)

// KubeletServingCert names a kubelet's serving certificate in its node's state.
const KubeletServingCert = "kubelet-serving"
