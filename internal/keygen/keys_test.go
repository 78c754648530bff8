package keygen

import (
	"testing"
	"time"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestANodesCertificatesEndWithTheirAuthority(t *testing.T) {
	ca, request := fixture.Must(pki.NewCA(state.EtcdCA)), pki.Request{Name: "node", Client: true}
	end, _ := ca.Expires()
	store := state.Home(t.TempDir()).Draft(state.Cluster{Name: "demo", ID: "0123456789abcdef", Keys: map[string]pki.Pair{state.EtcdCA: ca}})
	forAYear := fixture.Must(ca.Issue(request))
	fixture.Must(0, store.UpdateNode("node-0", func(n *state.Node) { n.Keys[state.FlannelCert], n.Keys[state.DockerServerCert] = forAYear, forAYear }))
	keys := &issuer{store: store, node: "node-0"}

	for _, name := range []string{state.FlannelCert, state.EtcdRootCert} {
		first := keys.issue(name, state.EtcdCA, request)
		if expires, _ := first.Expires(); !expires.Equal(end) || time.Until(expires) < 9*365*24*time.Hour {
			t.Errorf("%s ends at %s, and its authority at %s", name, expires, end)
		}
		if keys.issue(name, state.EtcdCA, request) != first {
			t.Errorf("%s was issued twice", name)
		}
	}
	if keys.issue(state.DockerServerCert, state.EtcdCA, request) != forAYear || keys.err != nil {
		t.Errorf("Docker's certificate was replaced, which restarts containers (%v)", keys.err)
	}
}
