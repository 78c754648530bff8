package nodeconfig_test

import (
	"testing"

	"example.com/kcl/internal/keygen"
	"example.com/kcl/internal/nodeconfig"
	"example.com/kcl/internal/pki"
	"example.com/kcl/internal/spec"
	"example.com/kcl/internal/state"
	"example.com/kcl/internal/testkit/fixture"
)

func TestAKubeletHasALastingCertificateForItsAddressWhileAnyAPIServerVerifiesIt(t *testing.T) {
	n := fixture.GoldenMachines(t, "plain")[1]
	issued := func() pki.Pair {
		fixture.Must(0, keygen.IssueCertificates(fixture.Store(n), n))
		files := nodeconfig.KubeletCertificateFiles(n).Files
		if len(files) == 0 {
			return pki.Pair{}
		}
		return pki.Pair{Key: files[0].Content, Cert: files[1].Content}
	}
	first := issued()
	if !first.LastsAsLongAs(n.State.Cluster().Keys[state.KubernetesCA]) || issued() != first {
		t.Error("the certificate expires before its CA, or differs each time")
	}
	fixture.Must(0, fixture.Store(n).UpdateNode(n.Name, func(n *state.Node) { n.Address = n.Address.Next() }))
	if err := fixture.Must(issued().TLS()).Leaf.VerifyHostname(n.Record().Address.String()); err != nil {
		t.Errorf("after a change of address: %v", err)
	}

	fixture.Must(0, fixture.Store(n).Update(func(c *state.Cluster) {
		off := *c.Spec
		off.Security = spec.Security{}
		c.Inventory, c.Spec = c.Nodes(), &off
	}))
	if issued() == (pki.Pair{}) {
		t.Error("a new worker would get no certificate, though the API server still verifies it")
	}
	fixture.Must(0, fixture.Store(n).UpdateInventory(func(r *state.Inventory) { r.Members[0].Software = r.AddSoftware(spec.Software{}) }))
	if issued() != (pki.Pair{}) {
		t.Error("a cluster with verifyKubelets off gets new files")
	}
}
