package orchestrator

import (
	"context"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/inventory"
	"example.com/kcl/internal/kube"
	"example.com/kcl/internal/kube/kubeaddons"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/state"
)

// kubernetesOnly implements Kubernetes.
type kubernetesOnly struct{ k *kubernetes }

func (e kubernetesOnly) APIOf(n inventory.Node) (*kubeapi.Client, error) { return e.k.connector(n)() }

func (e kubernetesOnly) EndpointAPI() (*kubeapi.Client, error) { return e.k.connectToEndpoint() }

func (e kubernetesOnly) UpdateCloudConfig(addons kubeaddons.Installer) {
	addons.API = e.k.connectToEndpoint
	addons.BuildCloudConfig()
}

func (e kubernetesOnly) StartControlPlane(graph *engine.Graph, members []Member) []*engine.Step {
	return e.k.builder(graph, members).BuildControlPlane()
}

func (e kubernetesOnly) Registered(n inventory.Node) engine.Check {
	return e.k.builder(nil, nil).Registered(e.k.kubeMachine(n))
}

func (e kubernetesOnly) NodesPruned(isFormer func(server string) bool) engine.Check {
	return e.k.connector(e.k.Nodes[0]).Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		return api.NodesPruned(ctx, isFormer)
	})
}

func (e kubernetesOnly) NodeIsReady(via, n inventory.Node) engine.Check {
	return kube.NodeIsReady(e.k.connector(via), n.Server)
}

func (e kubernetesOnly) KubeletClientBound(n inventory.Node) engine.Check {
	return kube.KubeletClientBound(e.k.kubeMachine(n))
}

func (e kubernetesOnly) KubeletClientCertValid(n inventory.Node) engine.Check {
	return kube.KubeletClientCertValid(e.k.Connections.SSH(n.Name), n.Server, e.k.Store.Cluster().Keys[state.KubernetesCA])
}

func (e kubernetesOnly) KubeletServesCert(n inventory.Node) engine.Check {
	return kube.KubeletServesCert(e.k.kubeMachine(n), n.Cluster, func() string { return n.Record().Keys[state.KubeletServingCert].Cert })
}

func (e kubernetesOnly) CertificatesRenewed(n inventory.Node, round string) engine.Check {
	return kube.CertificatesRenewed(e.k.Connections.SSH(n.Name), round)
}

func (e kubernetesOnly) RewriteSecrets(ctx context.Context, names []string) error {
	api, err := e.APIOf(e.k.Nodes[0])
	if err != nil {
		return err
	}
	return api.RewriteSecrets(ctx, names)
}
