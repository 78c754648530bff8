package nodeconfig

import (
	"net/netip"

	"example.com/kcl/internal/addons"
	"example.com/kcl/internal/bootstrap"
	"example.com/kcl/internal/etcd"
	"example.com/kcl/internal/install"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube/kubeadm"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func kubernetesRuntime() Runtime {
	check := "/usr/bin/curl --fail --silent --insecure --output /dev/null " + kubeadm.ServerURL(netip.MustParseAddr("127.0.0.1")) + kubeadm.HealthPath
	return Runtime{
		CANames:       []string{state.KubernetesCA, state.FrontProxyCA, state.EtcdCA, state.EtcdPeerCA},
		Unit:          kubeadm.RuntimeUnit,
		RestartEffect: "containerd restarts, and pods keep running",
		Services:      kubeadm.Services(),
		NodePorts: []Port{
			{"kubelet", "tcp", kubeadm.KubeletPort, 0},
			{"node ports", "tcp", kubeadm.FirstNodePort, kubeadm.LastNodePort},
			{"node ports", "udp", kubeadm.FirstNodePort, kubeadm.LastNodePort},
		},
		ControlPlanePorts: []Port{{"the API", "tcp", kubeadm.APIPort, 0}},
		NodeMetricsPorts:  []Port{{"metrics", "tcp", kubeadm.ProxyMetricsPort, 0}},
		ControlPlaneMetricsPorts: []Port{
			{"metrics", "tcp", etcd.MetricsPort, 0},
			{"metrics", "tcp", kubeadm.Components()[1].Port(), 0},
			{"metrics", "tcp", kubeadm.Components()[2].Port(), 0},
		},
		HasSnapshots:  true,
		Started:       state.KubeadmStarted,
		API:           API{Port: kubeadm.APIPort, URL: kubeadm.ServerURL, HealthPath: kubeadm.HealthPath, check: check},
		Images:        kubernetesImages,
		Advice:        kubernetesAdvice,
		internalNames: []string{kubeadm.APIName, ".svc", ".cluster.local"},
		apiName:       kubeadm.APIName,
		certificates:  kubernetesCertificates,
		files:         kubernetesFiles,
		registryFiles: func(n inventory.Node) []bootstrap.File { return kubeadm.RegistryFiles(n.Cluster) },
		components: func(catalog install.Catalog, controlPlane bool) []install.Component {
			return append([]install.Component{catalog.Containerd(), catalog.Runc(), catalog.CNI()}, catalog.Kubernetes(controlPlane)...)
		},
	}
}

func kubernetesImages(c *spec.Cluster) []string {
	images := kubeadm.Images(c)
	for _, addon := range addons.Possible(c) {
		images = append(images, addon.Images(c)...)
	}
	return images
}

func kubernetesFiles(n inventory.Node) (bootstrap.Config, error) {
	c := n.State.Cluster()
	config, err := kubeadm.Bootstrap(n.Cluster, n.Pool, c.RegistryLogins)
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

func kubernetesAdvice(name, repairCommand string) Advice {
	return Advice{
		APIDown:  "See `kcl logs " + name + " -u kube-apiserver` and `kcl logs " + name + " -u kubelet`.",
		Missing:  repairCommand + " if it never joined. If it was deleted, run `kcl ssh " + name + " -- sudo systemctl restart kubelet`.",
		NotReady: "See `kcl logs " + name + " -u kubelet -u containerd`.",
	}
}

func kubernetesCertificates(n inventory.Node) []Certificate {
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
		CloudController: cluster.Choices.Addons.CloudController, CrossCertificates: cluster.Rotation.CrossCertificates,
	}
}
