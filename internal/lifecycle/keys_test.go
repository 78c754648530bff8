package lifecycle

import (
	"testing"
	"time"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/state"
)

func TestANodesCertificatesEndWithTheirAuthority(t *testing.T) {
	ca, request := must(pki.NewCA(etcdCA)), pki.Request{Name: "node", Client: true}
	end, _ := ca.Expires()
	store := state.Home(t.TempDir()).Draft(state.Cluster{Name: "demo", ID: "0123456789abcdef", Keys: map[string]pki.Pair{etcdCA: ca}})
	forAYear := must(ca.Issue(request))
	must(0, store.UpdateNode("node-0", func(n *state.Node) { n.Keys[flannelKey], n.Keys[dockerServerKey] = forAYear, forAYear }))
	keys := &issuer{store: store, node: "node-0"}

	for _, name := range []string{flannelKey, etcdRootKey} {
		first := keys.issue(name, etcdCA, request)
		if expires, _ := first.Expires(); !expires.Equal(end) || time.Until(expires) < 9*365*24*time.Hour {
			t.Errorf("%s ends at %s, and its authority at %s", name, expires, end)
		}
		if keys.issue(name, etcdCA, request) != first {
			t.Errorf("%s was issued twice", name)
		}
	}
	if keys.issue(dockerServerKey, etcdCA, request) != forAYear || keys.err != nil {
		t.Errorf("Docker's certificate was replaced, which restarts containers (%v)", keys.err)
	}
}
