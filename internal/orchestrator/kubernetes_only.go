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

// kubernetesExtras implements kubernetesOnly.
type kubernetesExtras struct{ k *kubernetes }

func (e kubernetesExtras) APIOf(m inventory.Node) (*kubeapi.Client, error) { return e.k.connector(m)() }

func (e kubernetesExtras) EndpointAPI() (*kubeapi.Client, error) { return e.k.connectToEndpoint() }

func (e kubernetesExtras) UpdateCloudConfig(addons kubeaddons.Installer) {
	addons.API = e.k.connectToEndpoint
	addons.BuildCloudConfig()
}

func (e kubernetesExtras) StartControlPlane(graph *engine.Graph, members []Member) []*engine.Step {
	return e.k.builder(graph, members).BuildControlPlane()
}

func (e kubernetesExtras) Registered(m inventory.Node) engine.Check {
	return e.k.builder(nil, nil).Registered(e.k.kubeMachine(m))
}

func (e kubernetesExtras) NodesPruned(isFormer func(server string) bool) engine.Check {
	return e.k.connector(e.k.Nodes[0]).Check(func(ctx context.Context, api *kubeapi.Client) (engine.Verdict, error) {
		return api.NodesPruned(ctx, isFormer)
	})
}

func (e kubernetesExtras) NodeIsReady(via, m inventory.Node) engine.Check {
	return kube.NodeIsReady(e.k.connector(via), m.Server)
}

func (e kubernetesExtras) KubeletClientBound(m inventory.Node) engine.Check {
	return kube.KubeletClientBound(e.k.kubeMachine(m))
}

func (e kubernetesExtras) KubeletClientCertValid(m inventory.Node) engine.Check {
	return kube.KubeletClientCertValid(e.k.Connections.SSH(m.Name), m.Server, e.k.Store.Cluster().Keys[state.KubernetesCA])
}

func (e kubernetesExtras) KubeletServesCert(m inventory.Node) engine.Check {
	return kube.KubeletServesCert(e.k.kubeMachine(m), m.Cluster, func() string { return m.Record().Keys[state.KubeletServingCert].Cert })
}

func (e kubernetesExtras) CertificatesRenewed(m inventory.Node, round string) engine.Check {
	return kube.CertificatesRenewed(e.k.Connections.SSH(m.Name), round)
}

func (e kubernetesExtras) RewriteSecrets(ctx context.Context, names []string) error {
	api, err := e.APIOf(e.k.Nodes[0])
	if err != nil {
		return err
	}
	return api.RewriteSecrets(ctx, names)
}
