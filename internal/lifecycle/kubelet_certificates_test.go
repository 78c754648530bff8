package lifecycle

import (
	"testing"

	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
)

func TestAKubeletHasALastingCertificateForItsAddressWhileAnyAPIServerVerifiesIt(t *testing.T) {
	m := goldenMachines(t, "plain")[1]
	issued := func() pki.Pair {
		keys := &issuer{store: m.store, node: m.Name}
		files := must(m.kubeletCertificate(keys), keys.err).Files
		if len(files) == 0 {
			return pki.Pair{}
		}
		return pki.Pair{Key: files[0].Content, Cert: files[1].Content}
	}
	first := issued()
	if !first.LastsAsLongAs(m.store.Cluster().Keys[kubernetesCA]) || issued() != first {
		t.Error("the certificate expires before its CA, or differs each time")
	}
	must(0, m.store.UpdateNode(m.Name, func(n *state.Node) { n.Address = n.Address.Next() }))
	if err := must(issued().TLS()).Leaf.VerifyHostname(m.host().Address.String()); err != nil {
		t.Errorf("after a change of address: %v", err)
	}

	must(0, m.store.Update(func(c *state.Cluster) {
		off := *c.Spec
		off.Security = spec.Security{}
		c.Roster, c.Spec = c.Nodes(), &off
	}))
	if issued() == (pki.Pair{}) {
		t.Error("a new worker would get no certificate, though the API server still verifies it")
	}
	must(0, m.store.UpdateRoster(func(r *state.Roster) { r.Members[0].Software = r.KeepSoftware(spec.Software{}) }))
	if issued() != (pki.Pair{}) {
		t.Error("a cluster with verifyKubelets off gets new files")
	}
}
