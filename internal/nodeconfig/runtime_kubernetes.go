package nodeconfig

import (
	"net/netip"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

type kubernetesRuntime struct{}

func (kubernetesRuntime) CANames() []string {
	return []string{state.KubernetesCA, state.FrontProxyCA}
}

func (kubernetesRuntime) Images(c *spec.Cluster) []string {
	images := kubeadm.Images(c)
	for _, addon := range addons.Possible(c) {
		images = append(images, addon.Images(c)...)
	}
	return images
}

func (kubernetesRuntime) components(catalog install.Catalog, controlPlane bool) []install.Component {
	return append([]install.Component{catalog.Containerd(), catalog.Runc(), catalog.CNI()}, catalog.Kubernetes(controlPlane)...)
}

func (kubernetesRuntime) files(n inventory.Node) (bootstrap.Config, error) {
	c := n.State.Cluster()
	config, err := kubeadm.Bootstrap(n.Cluster)
	config = bootstrap.Merge(config, KubeletCertificateFiles(n))
	if err != nil || !n.ControlPlane {
		return config, err
	}
	controlPlane, err := kubeadm.ControlPlane(n.Cluster, KubeHost(n), n.Endpoints(), kubeadm.Keys{
		CA: c.Keys[state.KubernetesCA], FrontProxyCA: c.Keys[state.FrontProxyCA], ServiceAccount: c.Keys[state.ServiceAccountKey],
		EtcdCA: c.Keys[state.EtcdCA].Cert, EtcdClient: n.Record().Keys[state.EtcdRootCert], Encryption: c.Encryption,
	})
	return bootstrap.Merge(config, controlPlane, kubeadm.CertRenewal()), err
}

func (kubernetesRuntime) Unit() string { return kubeadm.RuntimeUnit }

func (kubernetesRuntime) hostNames(n inventory.Node) (names []install.HostsEntry) {
	for _, peer := range n.NearestFirst() {
		names = append(names, install.HostsEntry{Address: n.State.Node(peer.Name).Address, Name: kubeadm.APIName})
	}
	return names
}

func (kubernetesRuntime) noProxy(c *spec.Cluster) []string {
	return []string{kubeadm.APIName, ".svc", ".cluster.local", c.Flannel.Network.String(), c.Network.Services.String()}
}

func (kubernetesRuntime) API() API {
	own := kubeadm.ServerURL(netip.MustParseAddr("127.0.0.1")) + kubeadm.HealthPath
	return API{Port: kubeadm.APIPort, HealthPath: kubeadm.HealthPath, check: "/usr/bin/curl --fail --silent --insecure --output /dev/null " + own}
}

func (kubernetesRuntime) APIURL(address netip.Addr) string { return kubeadm.ServerURL(address) }

func (kubernetesRuntime) HasStarted(record state.Cluster) bool {
	return record.Reached(state.KubeadmStarted)
}

func (kubernetesRuntime) Services() []string { return kubeadm.Services() }

func (kubernetesRuntime) Advice(name, repairCommand string) Advice {
	return Advice{
		APIDown:  "Its log is in /var/log/pods on " + name + "; see also `kcl logs " + name + " -u kubelet`.",
		Missing:  repairCommand + " if it never joined. If it was deleted, run `kcl ssh " + name + " -- sudo systemctl restart kubelet`.",
		NotReady: "See `kcl logs " + name + " -u kubelet -u containerd`.",
	}
}

func (kubernetesRuntime) certificates(n inventory.Node) []Certificate {
	if !HasKubeletCertificate(n) {
		return nil
	}
	return []Certificate{{state.KubeletServingCert, state.KubernetesCA, kubeadm.KubeletServingRequest(KubeHost(n))}}
}

// KubeHost returns what kubeadm's config needs to know about the node.
func KubeHost(n inventory.Node) kubeadm.Host {
	cluster, record := n.State.Cluster(), n.Record()
	return kubeadm.Host{
		Node: n.Node, Address: record.Address, ServerID: record.ServerID, ReadOnlyUsr: n.Distro.ReadOnlyUsr,
		CloudController: cluster.Choices.Addons.CloudController,
	}
}

func (kubernetesRuntime) RestartEffect() string { return "containerd restarts, and pods keep running" }

func (kubernetesRuntime) HasSnapshots() bool { return true }

func (kubernetesRuntime) Ports() (onNodes, onControlPlane []Port) {
	return []Port{
		{"kubelet", "tcp", kubeadm.KubeletPort, 0},
		{"node ports", "tcp", kubeadm.FirstNodePort, kubeadm.LastNodePort},
		{"node ports", "udp", kubeadm.FirstNodePort, kubeadm.LastNodePort},
	}, []Port{{"the API", "tcp", kubeadm.APIPort, 0}}
}
