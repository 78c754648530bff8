package kubeapi

import (
	"testing"

	"k8s.io/client-go/rest"

	"example.com/kcl/internal/testkit/kubefake"
)

// store is a fake API server with a client of it.
type store struct {
	*kubefake.Server
	*Client
}

func newStore(t *testing.T, objects map[string]string) *store {
	server := kubefake.New(t, objects)
	return &store{server, connect(t, server.Config)}
}

func connect(t *testing.T, config *rest.Config) *Client {
	t.Helper()
	client, err := NewClient(config)
	if err != nil {
		t.Fatal(err)
	}
	return client
}
