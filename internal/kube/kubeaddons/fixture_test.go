package kubeaddons

import (
	"context"
	"testing"

	"k8s.io/client-go/rest"

	"example.com/kcl/internal/engine"
	"example.com/kcl/internal/kube/kubeapi"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/testkit/kubefake"
)

const (
	dnsDeploymentPath  = kubefake.SystemApps + "deployments/coredns"
	dnsConfigMapPath   = kubefake.SystemCore + "configmaps/coredns"
	dnsServicePath     = kubefake.SystemCore + "services/kube-dns"
	proxyDaemonSetPath = kubefake.SystemApps + "daemonsets/kube-proxy"
	proxyConfigMapPath = kubefake.SystemCore + "configmaps/kube-proxy"
)

// store is a fake API server with a client of it.
type store struct {
	*kubefake.Server
	*kubeapi.Client
}

func newStore(t *testing.T, objects map[string]string) *store {
	server := kubefake.New(t, objects)
	return &store{server, connect(t, server.Config)}
}

func connect(t *testing.T, config *rest.Config) *kubeapi.Client {
	t.Helper()
	client, err := kubeapi.NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func (s *store) check(check kubeapi.CheckFunc) engine.Check {
	return func(ctx context.Context) (engine.Verdict, error) { return check(ctx, s.Client) }
}

func (s *store) observer() Observer { return Observer{API: s.Client, Cluster: spec.Defaults()} }
